"""Python and NumPy kernels: compiled on their first call, or into objects for native programs."""
