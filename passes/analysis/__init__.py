"""Analyses of accesses, dependences, liveness and cost."""
