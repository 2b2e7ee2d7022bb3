"""Python's semantics in terms of the IR: expressions, statements, calls and loops."""
