"""Rows in, plain arrays out. numpy and SciPy only."""
