"""One step of training: its batch, its loss and its update."""
