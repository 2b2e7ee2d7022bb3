"""Region extraction, inlining and propagation across calls."""
