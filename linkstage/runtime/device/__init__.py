"""The run time of the GPU targets."""
