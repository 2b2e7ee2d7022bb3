"""Symbolic integer arithmetic: polynomials, affine sets and value ranges."""
