"""The `sdfg view` command, and its HTML page."""
