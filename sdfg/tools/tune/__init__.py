"""The `sdfg tune` command."""
