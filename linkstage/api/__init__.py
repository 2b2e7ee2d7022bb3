"""The public `SDFG` class, and the plugin interfaces."""
