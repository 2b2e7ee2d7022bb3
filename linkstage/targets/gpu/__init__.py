"""The GPU back ends: CUDA, HIP and OpenCL."""
