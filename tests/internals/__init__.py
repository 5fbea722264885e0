"""Tests that need private names: a part against a reference, or with a constant made small.

A test that a public call can make as sharply and as quickly belongs in another folder.
"""
