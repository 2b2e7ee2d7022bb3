"""Passes that map loop nests to GPU grids."""
