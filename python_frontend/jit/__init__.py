"""Compiles, caches and calls the specializations of a kernel."""
