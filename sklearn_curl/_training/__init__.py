"""From features and links to a trained encoder."""
