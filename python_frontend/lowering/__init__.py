"""Translates a whole Python function to an SDFG."""
