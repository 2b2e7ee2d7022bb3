"""The C front end, built on libclang."""
