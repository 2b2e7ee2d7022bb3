"""Parses and classifies the host compiler's command line."""
