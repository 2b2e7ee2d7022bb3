"""Passes that build the run-time checks in a region's prologue."""
