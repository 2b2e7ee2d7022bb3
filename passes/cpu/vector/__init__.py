"""Vectorization passes for the CPU."""
