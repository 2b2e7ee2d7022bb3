"""The compile step for each source language."""
