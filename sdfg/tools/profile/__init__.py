"""The `sdfg profile` command."""
