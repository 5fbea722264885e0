"""Resolving "auto": by rules, and then by short trials."""
