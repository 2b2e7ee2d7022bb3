"""The code generation that the GPU and FPGA back ends share."""
