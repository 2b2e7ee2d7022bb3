"""The `sdfg verify` command."""
