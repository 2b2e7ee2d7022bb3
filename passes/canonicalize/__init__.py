"""Passes that bring scalars, expressions and loops into canonical form."""
