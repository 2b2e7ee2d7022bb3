"""Lowers the statements and expressions of Fortran procedures to IR."""
