"""Semantic analysis of the parsed dump: types, variables, signatures, linkage and jumps."""
