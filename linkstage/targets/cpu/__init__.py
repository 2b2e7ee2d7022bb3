"""The CPU back end: threaded and vectorized C."""
