"""Analyses and pure SDFG-to-SDFG passes. `pipeline` lists them in order."""
