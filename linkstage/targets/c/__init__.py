"""Prints the IR as C, for all back ends."""
