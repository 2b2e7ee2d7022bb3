"""Selects the regions of each function, and compiles them with a back end."""
