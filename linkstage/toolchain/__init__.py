"""Queries the host compiler, and compiles generated sources."""
