"""The command-line entry points: the compiler wrappers and `sdfg`."""
