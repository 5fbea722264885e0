"""The cache behind ``memory``: its keys and its files. It needs no torch."""
