"""The FPGA back end: HLS C++ for Vitis."""
