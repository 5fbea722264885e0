"""Rows, ids, labels, and which rows are similar. numpy only."""
