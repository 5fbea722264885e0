"""Devices, batches, augmentation, and running a module."""
