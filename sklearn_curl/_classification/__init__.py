"""The arithmetic of classifying by class means. numpy and SciPy only."""
