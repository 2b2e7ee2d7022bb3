"""The region, its settings, and the pass manager."""
