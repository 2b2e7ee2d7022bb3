"""The headers of FPGA kernels, their simulator, and the board driver."""
