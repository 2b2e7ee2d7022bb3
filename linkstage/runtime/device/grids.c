/* Kernel launches on a GPU, within the limits of the device and of each kernel. */

/* MAX_GROUPS is CUDA's limit along y and z. MAX_GROUPS_X keeps HIP below 2^32 threads along x. */
enum { MAX_GROUPS = 65535, MAX_GROUPS_X = 1 << 22, MAX_PRIVATE_BYTES = 1 << 28 };

static long get_minimum(long lhs, long rhs) { return lhs < rhs ? lhs : rhs; }

/* Return the least power of two that is at least `extent`, or the greatest that is at most `limit`. */
static long round_to_power_of_two(long extent, long limit) {
  long size = 1;
  while (size < extent && 2 * size <= limit) size *= 2;
  return size;
}

static void choose_block_shape(long *block, const long *extents, long max_threads) {
  for (long axis = 0, remaining = max_threads; axis < 3; remaining /= block[axis++]) {
    long limit = axis || extents[1] <= 1 ? remaining : remaining / 2;
    block[axis] = round_to_power_of_two(extents[axis], get_minimum(limit, max_block_extents[axis]));
  }
}

/* Halve the outermost extent above 1, of `groups` before `block`. Return 0 if only one thread is left. */
static _Bool halve_grid(long *groups, long *block) {
  for (int index = 5; index >= 0; index--) {
    long *size = index >= 3 ? &groups[index - 3] : &block[index];
    if (*size > 1) return *size = (*size + 1) / 2, 1;
  }
  return 0;
}

/* Allocate `thread_bytes` for each thread. Kernels use grid-stride loops, so the grid shrinks until the
   allocation succeeds. */
static sdfg_array allocate_private_arrays(long *groups, long *block, long thread_bytes) {
  sdfg_array array = {0};
  do {
    double bytes = (double)thread_bytes * groups[0] * groups[1] * groups[2] * block[0] * block[1] * block[2];
    if (bytes > thread_bytes && bytes <= MAX_PRIVATE_BYTES && !try_allocate(&array.buffer, bytes)) return array;
  } while (halve_grid(groups, block));
  return sdfg_device_allocate(thread_bytes);
}

void sdfg_device_launch_grid(sdfg_module *module, int kernel, const long *extents, long tile, long private_bytes,
                             int count, sdfg_argument *arguments) {
  PRESERVE_HOST_STATE;
  if (module->state != SDFG_LOADED && !try_load_module(module)) check_status(last_error ?: -1, running_region);
  long block[3] = {SDFG_TILE_SIDE, SDFG_TILE_SIDE, 1}, groups[3];
  if (module->is_untiled) tile = 0;
  if (!tile) choose_block_shape(block, extents, get_minimum(module->kernels[kernel].max_threads, SDFG_BLOCK_THREADS));
  for (int axis = 0; axis < 3; axis++) {
    long group_extent = tile && axis < 2 ? tile : block[axis];
    long group_count = extents[axis] < 1 ? 1 : (extents[axis] - 1) / group_extent + 1;
    groups[axis] = get_minimum(group_count, axis ? MAX_GROUPS : MAX_GROUPS_X);
  }
  sdfg_array private_arrays = private_bytes > 0 ? allocate_private_arrays(groups, block, private_bytes) : results;
  arguments[count - 2] = (sdfg_argument){&results.buffer, sizeof(void *)};
  arguments[count - 1] = (sdfg_argument){&private_arrays.buffer, sizeof(void *)};
  void *handle = module->kernels[kernel].handle;
  int error = driver_launch(handle, groups, block, count, arguments);
  if (error == LAUNCH_OUT_OF_MEMORY) /* The driver allocates a kernel's stack when it is launched. */
    free_cached_blocks(), error = driver_launch(handle, groups, block, count, arguments);
  check_status(error, running_region);
  has_launched = 1;
  if (private_bytes > 0) sdfg_device_free(&private_arrays);
}
