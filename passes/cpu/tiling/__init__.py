"""Cache, register and time tiling for the CPU."""
