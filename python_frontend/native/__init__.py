"""Compilation of kernels to C functions in an object file, for programs that run without Python."""
