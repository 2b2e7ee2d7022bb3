"""NumPy's semantics in terms of the IR: values, shapes, type promotion, indexing and assignment."""
