/* The region entry point for Python kernels whose arrays are on an NVIDIA GPU. This follows memory.c in one
   file.

   Calls are serialized, and return once their kernels are queued on the caller's stream. */
#include <setjmp.h>

#define MAX_CACHED_BYTES (4L << 30)

static pthread_mutex_t device_mutex = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
static __thread void *requested_stream;
static jmp_buf error_context;

/* Unwind to sdfg_direct_run_region, which reports `error`: there is no CPU fallback for arrays on the GPU. */
static void try_roll_back(int error, const char *cause) { last_error = error, longjmp(error_context, 1); }

void sdfg_direct_set_stream(void *handle) { requested_stream = handle; }

void *sdfg_direct_allocate(long bytes) {
  void *memory;
  if (try_allocate(&memory, bytes)) return 0;
  for (device_block *block = blocks; block < blocks + block_count; block++)
    block->outlives_call |= block->buffer == memory;
  return memory;
}

void sdfg_direct_free(void *memory) {
  pthread_mutex_lock(&device_mutex);
  for (device_block *block = blocks; block < blocks + block_count; block++)
    if (block->buffer == memory) block->is_free = 1, block->outlives_call = 0;
  pthread_mutex_unlock(&device_mutex);
}

/* Free the cached blocks beyond MAX_CACHED_BYTES, since the caller's array library cannot use that memory. */
static void trim_block_cache(void) {
  long cached_bytes = 0;
  for (long index = block_count; index--;) {
    blocks[index].is_free |= !blocks[index].outlives_call; /* An error skips the cleanups. */
    if (blocks[index].is_free && (cached_bytes += blocks[index].bytes) > MAX_CACHED_BYTES)
      driver_finish(), driver_free(blocks[index].buffer), blocks[index] = blocks[--block_count];
  }
}

/* Run `region` on `frame`. Return null or an error message; `is_allocation_failure` then tells whether the
   allocator failed. */
const char *sdfg_direct_run_region(sdfg_region *region, void *frame, int *result, _Bool *is_allocation_failure) {
  static __thread char message[512];
  pthread_mutex_lock(&device_mutex);
  is_direct = 1, running_region = region, *message = 0;
  region->target = SDFG_TARGET;
  if (setjmp(error_context)) {
    snprintf(message, sizeof message, "the kernel at %s cannot run on the GPU: %s returned error %d", region->name,
             failed_call, last_error);
    *is_allocation_failure = !strcmp(failed_call, CUDA_ALLOCATOR);
  } else {
    if (state != OPEN) check_status(driver_open() ?: try_allocate(&results.buffer, SDFG_RESULT_BYTES), region);
    if (state != OPEN) blocks->outlives_call = 1, state = OPEN;
    if (stream != requested_stream) check_status(driver_finish(), region); /* Cached blocks may still be in use. */
    stream = requested_stream;
    *result = sdfg_enter_region(region, frame);
  }
  trim_block_cache();
  pthread_mutex_unlock(&device_mutex);
  return *message ? message : 0;
}
