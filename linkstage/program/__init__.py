"""Reads a linked program, and merges its translation units."""
