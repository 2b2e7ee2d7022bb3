"""Implementations of the NumPy, `math` and built-in functions that a kernel may call."""
