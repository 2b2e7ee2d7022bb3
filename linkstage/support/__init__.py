"""Options, the cache, worker processes and other infrastructure of a link."""
