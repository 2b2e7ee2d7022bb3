"""The Fortran front end, which reads the names and types that gfortran has resolved from its parse
tree dump.
"""
