"""The modules behind samples/bench.py."""
