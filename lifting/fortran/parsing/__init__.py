"""Parsers for Fortran source text and for gfortran's parse tree dump."""
