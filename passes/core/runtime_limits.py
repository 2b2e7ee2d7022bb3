"""Limits that the passes and the run time must agree on."""

# Dispatching a chunk to a waiting thread, and moving its data, costs a few microseconds.
MIN_THREAD_CYCLES = 16000

# A larger array goes to scratch memory, since the caller's stack may be small.
MAX_STACK_ARRAY_BYTES = 4096
MAX_STACK_FRAME_BYTES = 32 << 10  # The total of one thread's live stack arrays.

# The limit on one thread's per-lane copies of private arrays.
MAX_WIDENED_BYTES = 32 << 20

# The limit on one buffer that expands a scalar or holds an array in another layout.
MAX_COPY_BYTES = 1 << 28
