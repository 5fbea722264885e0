"""Warnings, checks of parameters, and imports that may be missing."""
