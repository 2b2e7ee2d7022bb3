"""The subcommands of `sdfg`: verify, profile, view and tune."""
