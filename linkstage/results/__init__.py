"""The results of planning: generated regions and the report."""
