"""From the user's rows to batches that an encoder can take."""
