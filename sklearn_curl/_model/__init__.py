"""What a fit leaves, its forward pass, and the file format. numpy and SciPy only."""
