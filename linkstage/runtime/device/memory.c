/* The device copies of the program's arrays.

   A mapping is a range of host addresses with a copy on the device. Mappings are disjoint. They last for one
   region, or until the end of its data scope. One thread at a time owns the device; the others run their CPU
   code.

   The table that sdfg_map_view_table takes:
     table = count, scratch bytes..., count, view...
     view  = base, flags, alignment, rank, (low, high, stride)..., first byte, end byte
   Scratch bytes are the size of an array that the region allocates, or UNKNOWN_SIZE. */
#include <errno.h>
#include <fenv.h>
#include <limits.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#ifndef MADV_POPULATE_READ
#define MADV_POPULATE_READ 22
#endif

#ifndef SDFG_IS_SIMULATED /* A simulation is for testing, so it skips the cost model. */
#define SDFG_IS_SIMULATED 0
#endif

enum { WRITTEN = 1, DENSE = 2, WRITE_ONLY = 4, UNKNOWN_SIZE = -1 };
enum { MAX_MAPPINGS = 1024, MAX_FREE_BLOCKS = 64, MAX_HOST_RANGES = 256, MAX_DIRTY_RANGES = 64 };
enum { STAGING_BYTES = 4 << 20, DRIVER_STACK_BYTES = 64 << 20, ALIGNMENT = 256 };
#define MIN_ADDRESS_SPACE (32UL << 30)
/* The cost model, in host cycles. An array that a data scope keeps is assumed to serve EXPECTED_REUSE_COUNT
   regions. */
#define INITIALIZATION_CYCLES 1e9
#define CYCLES_PER_BYTE 0.5
#define EXPECTED_REUSE_COUNT 20

typedef struct {
  long low, high;
} range;

typedef struct {
  range host;
  long flags, base; /* Used only while a view is being mapped. */
  sdfg_array copy; /* Its offset corresponds to host address 0. */
  _Bool is_dirty; /* The device may have stored to it. */
  _Bool is_discardable; /* Only the running region has made it dirty. */
  /* The host's contents before the device's stores; null if the region writes every byte. Only bytes that
     differ from it are copied back, since another thread or MPI may be using the rest. */
  char *snapshot;
  sdfg_region *last_region;
} device_mapping;

typedef struct {
  void *buffer;
  long bytes;
  _Bool is_free, is_reserved, outlives_call;
} device_block;

static device_mapping mappings[MAX_MAPPINGS];
static int mapping_count;
static device_block *blocks;
static long block_count;
static range host_dirty_ranges[MAX_DIRTY_RANGES]; /* The host has stored to these since the last upload. */
static int host_dirty_count;
static sdfg_array results;
static enum { UNOPENED, OPEN, UNUSABLE } state;
static int is_device_locked, last_error;

static _Bool is_direct; /* The arrays are in device memory, as in direct.c. */

static __thread _Bool owns_device;
/* The state of the running region. It overwrites the only copy if it stores to a mapping that was already
   dirty. */
static __thread _Bool is_uncommitted, has_launched, overwrites_only_copy;
static __thread sdfg_region *running_region;
static __thread range host_only_ranges[MAX_HOST_RANGES]; /* The host accesses these without a hook. */
static __thread long host_only_count;

static _Bool has_overlap(range lhs, range rhs) { return lhs.low < rhs.high && rhs.low < lhs.high; }
static range intersect_ranges(range lhs, range rhs) {
  return (range){lhs.low > rhs.low ? lhs.low : rhs.low, lhs.high < rhs.high ? lhs.high : rhs.high};
}

static const char OUT_OF_MEMORY[] = "the device is out of memory", DEVICE_FAILED[] = "a driver call failed";

/* Leave the running region after `error`, by longjmp. Return only if the state before the region cannot be
   restored. */
static void try_roll_back(int error, const char *cause);

static void abort_region(int error, const sdfg_region *region) {
  fprintf(stderr, "sdfg: the region at %s failed on the device: %s returned error %d\n", region->name, failed_call,
          error);
  abort();
}

static void check_status(int error, const sdfg_region *region) {
  if (error) try_roll_back(error, DEVICE_FAILED), abort_region(error, region);
}

/* Return whether `error` is set. The first error prints a warning that the program falls back to the CPU,
   with `cause`. */
static _Bool report_fallback(int error, const char *cause) {
  static _Bool has_warned;
  if (error && !has_warned && !is_direct)
    fprintf(stderr, "sdfg: running on the CPU, since %s (%s, error %d)\n", cause, failed_call, error);
  has_warned |= error != 0, last_error = error ?: last_error;
  return error;
}

/* The cache of device allocations. An allocation takes longer than many kernels, so blocks are reused. */

/* Take the smallest free block of `min_bytes` to `max_bytes`, and return whether there is one. */
static _Bool reuse_block(void **buffer, long min_bytes, long max_bytes) {
  device_block *best = 0;
  for (device_block *block = blocks; block < blocks + block_count; block++)
    if (block->is_free && min_bytes <= block->bytes && block->bytes <= max_bytes)
      best = block, max_bytes = block->bytes - 1;
  if (best) *buffer = best->buffer, best->is_free = 0;
  return best;
}

static void free_cached_blocks(void) {
  for (long index = block_count; index--;)
    if (blocks[index].is_free && !blocks[index].is_reserved)
      driver_free(blocks[index].buffer), blocks[index] = blocks[--block_count];
}

static int try_allocate(void **buffer, long bytes) {
  bytes = ((bytes < LONG_MAX / 4 ? bytes : LONG_MAX / 4) + ALIGNMENT) & -ALIGNMENT;
  if (reuse_block(buffer, bytes, 2 * bytes)) return 0;
  long free_count = 0;
  for (device_block *block = blocks; block < blocks + block_count; block++) free_count += block->is_free;
  if (free_count >= MAX_FREE_BLOCKS || driver_allocate(buffer, bytes)) {
    free_cached_blocks();
    int error = driver_allocate(buffer, bytes);
    if (error) return reuse_block(buffer, bytes, LONG_MAX) ? 0 : error;
  }
  device_block *resized_blocks = realloc(blocks, (block_count + 1) * sizeof *blocks);
  if (!resized_blocks) return driver_free(*buffer), failed_call = "realloc", -1;
  (blocks = resized_blocks)[block_count++] = (device_block){*buffer, bytes};
  return 0;
}

sdfg_array sdfg_device_allocate(long bytes) {
  sdfg_array array = {0};
  int error = try_allocate(&array.buffer, bytes > 0 ? bytes : 0);
  if (error) try_roll_back(error, OUT_OF_MEMORY), abort_region(error, running_region);
  return array;
}

/* Mark the block of `array` as free. Kernels run in order, so it can be reused while its last kernel is still
   queued. */
void sdfg_device_free(sdfg_array *array) {
  for (device_block *block = blocks; block < blocks + block_count; block++)
    block->is_free |= block->buffer == array->buffer;
}

/* Transfers. */

static int upload_range(device_mapping *mapping, range subrange) {
  long bytes = subrange.high - subrange.low, start_time = sdfg_get_nanoseconds();
  TRY(driver_upload(mapping->copy.buffer, mapping->copy.offset + subrange.low, (void *)subrange.low, bytes));
  if (mapping->snapshot) memcpy(mapping->snapshot + (subrange.low - mapping->host.low), (void *)subrange.low, bytes);
  mapping->last_region->bytes_to_device += bytes;
  sdfg_record_event(mapping->last_region, "to device", start_time, bytes);
  return 0;
}

/* Copy to `host` and `snapshot` those of `bytes` bytes in which `downloaded` differs from `snapshot`. */
static void merge_changed_bytes(char *host, char *snapshot, const char *downloaded, long bytes) {
  for (long offset = 0; offset < bytes;) {
    unsigned long old_word = 0, new_word = 0;
    if (offset + 8 <= bytes) memcpy(&old_word, snapshot + offset, 8), memcpy(&new_word, downloaded + offset, 8);
    unsigned long changed_bits = old_word ^ new_word,
                  has_equal_byte = (changed_bits - 0x0101010101010101) & ~changed_bits & 0x8080808080808080;
    if (offset + 8 <= bytes && (!changed_bits || !has_equal_byte)) {
      if (changed_bits) memcpy(host + offset, &new_word, 8), memcpy(snapshot + offset, &new_word, 8);
      offset += 8;
    } else {
      for (long end = offset + 8 < bytes ? offset + 8 : bytes; offset < end; offset++)
        if (snapshot[offset] != downloaded[offset]) host[offset] = snapshot[offset] = downloaded[offset];
    }
  }
}

static void download_range(device_mapping *mapping, range subrange) {
  static char staging[STAGING_BYTES];
  long start_time = sdfg_get_nanoseconds();
  for (long address = subrange.low, bytes; mapping->is_dirty && address < subrange.high; address += bytes) {
    bytes = mapping->snapshot && subrange.high - address > STAGING_BYTES ? STAGING_BYTES : subrange.high - address;
    check_status(driver_download(mapping->copy.buffer, mapping->copy.offset + address,
                                 mapping->snapshot ? staging : (char *)address, bytes),
                 mapping->last_region);
    if (mapping->snapshot)
      merge_changed_bytes((char *)address, mapping->snapshot + (address - mapping->host.low), staging, bytes);
    mapping->last_region->bytes_to_host += bytes;
  }
  if (mapping->is_dirty && subrange.low < subrange.high)
    sdfg_record_event(mapping->last_region, "to host", start_time, subrange.high - subrange.low);
}

/* Download `subrange` of `mapping` except for the first `count` host-dirty ranges, where the host's copy is
   newer. */
static void download_clean_ranges(device_mapping *mapping, range subrange, int count) {
  while (count && !has_overlap(subrange, host_dirty_ranges[count - 1])) count--;
  if (!count || subrange.low >= subrange.high) return download_range(mapping, subrange);
  download_clean_ranges(mapping, (range){subrange.low, host_dirty_ranges[count - 1].low}, count - 1);
  download_clean_ranges(mapping, (range){host_dirty_ranges[count - 1].high, subrange.high}, count - 1);
}

/* Upload the host-dirty ranges. If an upload fails, download all data and mark the device as unusable. */
static void upload_dirty_ranges(void) {
  for (; host_dirty_count; host_dirty_count--)
    for (device_mapping *mapping = mappings; mapping < mappings + mapping_count && state == OPEN; mapping++) {
      range dirty_range = host_dirty_ranges[host_dirty_count - 1];
      if (!has_overlap(mapping->host, dirty_range) ||
          !report_fallback(upload_range(mapping, intersect_ranges(mapping->host, dirty_range)), DEVICE_FAILED))
        continue;
      state = UNUSABLE;
      for (device_mapping *other = mappings; other < mappings + mapping_count; other++)
        download_clean_ranges(other, other->host, host_dirty_count), other->is_dirty = 0;
    }
}

static void write_back_mapping(device_mapping *mapping) {
  download_range(mapping, mapping->host);
  if (mapping->snapshot) sdfg_free(mapping->snapshot);
  mapping->is_dirty = 0, mapping->snapshot = 0;
}

static void evict_mapping(device_mapping *mapping) {
  write_back_mapping(mapping);
  sdfg_device_free(&mapping->copy);
  *mapping = mappings[--mapping_count];
}

/* The program's errno and floating-point state, which the driver must not change. */
typedef struct {
  int error;
  fenv_t environment;
} host_state;
static void restore_host_state(host_state *saved_state) {
  errno = saved_state->error, fesetenv(&saved_state->environment);
}
static __thread host_state entry_state; /* At the entry of the running region. */
#define PRESERVE_HOST_STATE                                                      \
  host_state saved_state __attribute__((cleanup(restore_host_state))) = {errno}; \
  fegetenv(&saved_state.environment)

/* Make the host's copy of `accessed_range` valid. If `is_store` is set, also mark that range as host-dirty. */
static void sync_range_to_host(range accessed_range, _Bool is_store) {
  for (device_mapping *mapping = mappings;
       owns_device && accessed_range.low < accessed_range.high && mapping < mappings + mapping_count; mapping++) {
    if (!has_overlap(mapping->host, accessed_range)) continue;
    PRESERVE_HOST_STATE;
    if (host_dirty_count == MAX_DIRTY_RANGES) return sdfg_device_release();
    range subrange = intersect_ranges(mapping->host, accessed_range);
    if (subrange.high - subrange.low == mapping->host.high - mapping->host.low)
      write_back_mapping(mapping);
    else
      download_range(mapping, subrange);
    if (is_store) host_dirty_ranges[host_dirty_count++] = subrange;
  }
}

void sdfg_device_sync_to_host(const void *address, long bytes, long is_store) {
  range accessed_range = {(long)address, (long)address + bytes};
  /* An earlier statement's store must be uploaded first, but a store of this statement has not run yet. */
  for (int index = 0; owns_device && index < host_dirty_count; index++)
    if (has_overlap(host_dirty_ranges[index], accessed_range)) return sdfg_device_release();
  sync_range_to_host(accessed_range, is_store);
}

void sdfg_device_sync_all(void) {
  if (!owns_device) return;
  PRESERVE_HOST_STATE;
  upload_dirty_ranges();
  for (device_mapping *mapping = mappings; mapping < mappings + mapping_count; mapping++) write_back_mapping(mapping);
}

void sdfg_device_release(void) {
  if (!owns_device) return;
  sdfg_device_sync_all();
  while (mapping_count) evict_mapping(mappings);
  for (device_block *block = blocks; block < blocks + block_count; block++)
    block->is_free = block->buffer != results.buffer; /* A rollback skips the cleanups. */
  owns_device = 0;
  __atomic_store_n(&is_device_locked, 0, __ATOMIC_RELEASE);
}

static void push_host_only_range(range host_range) {
  if (host_only_count < MAX_HOST_RANGES) host_only_ranges[host_only_count] = host_range;
  host_only_count += host_only_count <= MAX_HOST_RANGES; /* After an overflow, no array stays on the device. */
}

static void evict_host_only_mappings(void) {
  for (long index = mapping_count; index--;)
    for (long range_index = 0; range_index < host_only_count && range_index < MAX_HOST_RANGES && index < mapping_count;
         range_index++)
      if (has_overlap(mappings[index].host, host_only_ranges[range_index]))
        upload_dirty_ranges(), evict_mapping(&mappings[index]);
}

void sdfg_device_keep_on_host(const void *address, long bytes) {
  push_host_only_range((range){(long)address, (long)address + bytes});
  if (host_only_count > MAX_HOST_RANGES) sdfg_device_release();
  PRESERVE_HOST_STATE;
  if (owns_device) evict_host_only_mappings();
}

/* Open the data scope numbered `scope`: push a sentinel, an empty range that holds its negated number. */
void sdfg_device_open_scope(long scope) { push_host_only_range((range){-scope, -scope}); }

void sdfg_device_close_scope(long scope) {
  for (long index = host_only_count; host_only_count <= MAX_HOST_RANGES && index--;)
    if (host_only_ranges[index].high == -scope) return (void)(host_only_count = index);
}

/* Initialization. A driver compiles kernels on a deep stack, and its threads must not receive the program's
   signals. */

/* Return ENOMEM if RLIMIT_AS is below MIN_ADDRESS_SPACE. Drivers reserve gigabytes of address space; under a
   lower limit they abort, or leave none to the program. */
static int check_address_space(void) {
  struct rlimit limit;
  if (!getrlimit(RLIMIT_AS, &limit) && limit.rlim_cur < MIN_ADDRESS_SPACE)
    return failed_call = "RLIMIT_AS below 32 GiB", ENOMEM;
  return 0;
}

static void *initialize_and_load_module(void *argument) {
  sdfg_module *module = argument;
  if (state == UNOPENED) {
    int error = driver_open() ?: try_allocate(&results.buffer, SDFG_RESULT_BYTES);
    state = report_fallback(error, "there is no usable " SDFG_TARGET " device") ? UNUSABLE : OPEN;
  }
  int error = state == OPEN ? driver_load(module) : 0;
  module->state =
      state != OPEN || report_fallback(error, "the driver cannot load a kernel") ? SDFG_UNLOADABLE : SDFG_LOADED;
  return 0;
}

/* Mark the device as unusable in a forked child, which cannot use its parent's driver state. */
static void disable_device(void) { state = UNUSABLE; }

static _Bool try_load_module(sdfg_module *module) {
  if (state == UNOPENED) pthread_atfork(0, 0, disable_device);
  if (state == UNOPENED && report_fallback(check_address_space(), "the address-space limit is too low for a driver"))
    state = UNUSABLE;
  if (module->state == SDFG_UNLOADED && state != UNUSABLE) {
    pthread_t thread;
    pthread_attr_t attributes;
    sigset_t all_signals, previous_mask;
    struct sigaction actions[NSIG];
    for (int signal_number = 1; signal_number < NSIG; signal_number++)
      sigaction(signal_number, 0, &actions[signal_number]);
    sigfillset(&all_signals);
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, DRIVER_STACK_BYTES);
    pthread_sigmask(SIG_SETMASK, &all_signals, &previous_mask);
    if (!pthread_create(&thread, &attributes, initialize_and_load_module, module)) pthread_join(thread, 0);
    for (int signal_number = 1; signal_number < NSIG; signal_number++)
      sigaction(signal_number, &actions[signal_number], 0); /* LLVM installs its own handlers. */
    pthread_sigmask(SIG_SETMASK, &previous_mask, 0);
    pthread_attr_destroy(&attributes);
  }
  return module->state == SDFG_LOADED;
}

/* Mapping a region's arrays. */

static _Bool is_range_readable(range host_range) {
  long first_page = host_range.low & -SDFG_PAGE_BYTES;
  if (!madvise((void *)first_page, host_range.high - first_page, MADV_POPULATE_READ)) return 1;
  for (long page = first_page; page < host_range.high; page += SDFG_PAGE_BYTES)
    if (!sdfg_probe(page / SDFG_PAGE_BYTES)) return 0;
  return 1;
}

/* Parse one `view` from `table`, and advance `table`. Return 0 if its elements are misaligned, which a device
   cannot load. */
static _Bool parse_view(const long **table, device_mapping *view) {
  const long *descriptor = *table, *dimensions = descriptor + 4, *byte_bounds = dimensions + 3 * descriptor[3];
  long bytes = byte_bounds[1] - byte_bounds[0], accessed_bytes = bytes, low = descriptor[0] + byte_bounds[0],
       address_bits = descriptor[0];
  _Bool is_empty = 0;
  *table = byte_bounds + 2;
  for (const long *dimension = dimensions; dimension < byte_bounds; dimension += 3)
    is_empty |= dimension[0] > dimension[1];
  for (const long *dimension = dimensions; dimension < byte_bounds && !is_empty; dimension += 3) {
    low += dimension[dimension[2] < 0] * dimension[2], address_bits |= dimension[2];
    bytes += (dimension[1] - dimension[0]) * labs(dimension[2]), accessed_bytes *= dimension[1] - dimension[0] + 1;
  }
  long flags = accessed_bytes == bytes && descriptor[1] & DENSE ? descriptor[1] : descriptor[1] & WRITTEN;
  *view = (device_mapping){is_empty ? (range){0, 0} : (range){low, low + bytes}, flags, descriptor[0]};
  return is_empty || !(address_bits & (descriptor[2] - 1));
}

/* Make the host's copy of each view valid; `table` is a count followed by views. This must precede all other
   stores of the statement. */
void sdfg_sync_view_table(const long *table) {
  if (!owns_device) return;
  PRESERVE_HOST_STATE;
  upload_dirty_ranges();
  device_mapping view;
  for (long count = *table++; count--;) parse_view(&table, &view), sync_range_to_host(view.host, view.flags & WRITTEN);
}

static device_mapping *find_enclosing_mapping(range host_range) {
  for (device_mapping *mapping = mappings; mapping < mappings + mapping_count; mapping++)
    if (mapping->host.low <= host_range.low && host_range.high <= mapping->host.high) return mapping;
  return 0;
}

static void extend_mapping(device_mapping *target, const device_mapping *other) {
  target->flags = (target->flags | other->flags) & WRITTEN;
  if (other->host.low < target->host.low) target->host.low = other->host.low;
  if (other->host.high > target->host.high) target->host.high = other->host.high;
}

/* Merge the `views` that overlap one another or the same mapping, and return their new count. */
static long merge_views(device_mapping *views, long count) {
  for (long index = 0; index < count; index++) {
    range previous_range = views[index].host;
    long previous_count = count;
    for (device_mapping *mapping = mappings;
         mapping < mappings + mapping_count && !find_enclosing_mapping(views[index].host); mapping++)
      if (has_overlap(mapping->host, views[index].host))
        extend_mapping(&views[index], &(device_mapping){mapping->host});
    for (long other = count; --other > index;)
      if (has_overlap(views[index].host, views[other].host))
        extend_mapping(&views[index], &views[other]), views[other] = views[--count];
    if (count < previous_count || memcmp(&previous_range, &views[index].host, sizeof previous_range)) index = -1;
  }
  return count;
}

/* Return whether `device_cycles` plus the transfers of `views` are below `host_cycles`, by enough to
   initialize the device. */
static _Bool is_offload_profitable(const device_mapping *views, long count, double host_cycles, double device_cycles) {
  static double missed_savings; /* The cycles that the device would have saved so far. */
  if (host_cycles >= SDFG_FORCED_CYCLES || SDFG_IS_SIMULATED) return 1;
  double transfer_bytes = 0, host_speedup = 3.0 * sdfg_threads();
  host_cycles /= host_speedup < 24 ? host_speedup : 24;
  for (const device_mapping *view = views; view < views + count; view++) {
    double bytes = view->host.high - view->host.low;
    if (!find_enclosing_mapping(view->host))
      transfer_bytes += bytes * (!(view->flags & WRITE_ONLY) + (view->flags & WRITTEN));
  }
  for (device_mapping *mapping = mappings; mapping < mappings + mapping_count;
       mapping++) /* The CPU code would have to download them all. */
    host_cycles += CYCLES_PER_BYTE * (mapping->host.high - mapping->host.low) * (1 + mapping->is_dirty);
  double savings = host_cycles - device_cycles -
                   transfer_bytes * CYCLES_PER_BYTE / (running_region->keeps_arrays ? EXPECTED_REUSE_COUNT : 1);
  return savings > 0 && (state == OPEN || (missed_savings += savings) > INITIALIZATION_CYCLES);
}

static _Bool create_mapping(const device_mapping *view) {
  for (long index = mapping_count; index--;)
    if (has_overlap(mappings[index].host, view->host)) evict_mapping(&mappings[index]);
  if (mapping_count == MAX_MAPPINGS || !is_range_readable(view->host)) return 0;
  /* Give the array's base address the largest alignment that its elements allow. */
  long padding = (view->host.low - (view->base & -16)) & (ALIGNMENT - 1);
  device_mapping new_mapping = {view->host, .copy.offset = padding - view->host.low, .last_region = running_region};
  if (report_fallback(try_allocate(&new_mapping.copy.buffer, padding + view->host.high - view->host.low),
                      OUT_OF_MEMORY))
    return 0;
  if (!(view->flags & WRITE_ONLY)) check_status(upload_range(&new_mapping, new_mapping.host), running_region);
  return mappings[mapping_count++] = new_mapping, 1;
}

static _Bool take_snapshot(const device_mapping *view) {
  device_mapping *mapping = find_enclosing_mapping(view->host);
  long bytes = mapping->host.high - mapping->host.low;
  if (mapping->is_dirty || mapping->snapshot || (view->flags & DENSE && view->host.high - view->host.low == bytes))
    return 1;
  if ((mapping->snapshot = sdfg_try_allocate(bytes))) memcpy(mapping->snapshot, (void *)mapping->host.low, bytes);
  return mapping->snapshot;
}

/* Reserve a free block for each of `sizes`, so that the region's allocations cannot fail. */
static _Bool reserve_scratch(const long *sizes, long count) {
  sdfg_array arrays[count + 1];
  long index = 0;
  for (; index < count; index++)
    if (report_fallback(try_allocate(&arrays[index].buffer, sizes[index] > 0 ? sizes[index] : 0), OUT_OF_MEMORY)) break;
  for (device_block *block = blocks; block < blocks + block_count; block++)
    for (long other = 0; other < index; other++)
      if (block->buffer == arrays[other].buffer) block->is_free = block->is_reserved = 1;
  return index == count;
}

static _Bool has_default_fp_mode(void) {
#ifdef __x86_64__
  enum { MASKS = 0x1F80, FLAGS = 0x3F }; /* All exceptions are masked, and subnormals are not flushed. */
  if ((__builtin_ia32_stmxcsr() & ~FLAGS) != MASKS) return 0;
#endif
  return fegetround() == FE_TONEAREST;
}

_Bool sdfg_map_view_table(sdfg_module *module, sdfg_array *arrays, double host_cycles, double device_cycles,
                          const long *table) {
  const long scratch_count = *table++, *scratch_sizes = table;
  table += scratch_count;
  long count = *table++, merged_count = 0;
  device_mapping views[count + 1], merged_views[count + 1];
  if (state == UNUSABLE || module->state == SDFG_UNLOADABLE || !has_default_fp_mode()) return 0;
  if (!owns_device && __atomic_exchange_n(&is_device_locked, 1, __ATOMIC_ACQUIRE)) return 0;
  owns_device = 1;
  PRESERVE_HOST_STATE;
  for (long index = 0; index < count; index++) {
    if (!parse_view(&table, &views[index])) return 0;
    if (views[index].host.high) merged_views[merged_count++] = views[index];
  }
  merged_count = merge_views(merged_views, merged_count);
  if (!is_offload_profitable(merged_views, merged_count, host_cycles, device_cycles) || !try_load_module(module))
    return 0;
  upload_dirty_ranges();
  if (state == UNUSABLE) return 0;
  entry_state = saved_state, is_uncommitted = 1, has_launched = overwrites_only_copy = 0;
  for (device_block *block = blocks; block < blocks + block_count; block++) block->is_reserved = 0;
  /* An allocation that cannot be reserved may fail, so the host must have all data for a rollback. */
  for (long index = 0; index < scratch_count; index++)
    if (scratch_sizes[index] == UNKNOWN_SIZE) sdfg_device_sync_all();
  /* Create all mappings first, since creating one may evict another. */
  for (long index = 0; index < merged_count; index++)
    if (!find_enclosing_mapping(merged_views[index].host) && !create_mapping(&merged_views[index])) return 0;
  for (long index = 0; index < merged_count; index++)
    if (!find_enclosing_mapping(merged_views[index].host) ||
        (merged_views[index].flags & WRITTEN && !take_snapshot(&merged_views[index])))
      return 0;
  if (!reserve_scratch(scratch_sizes, scratch_count)) return 0;
  for (long index = 0; index < count; index++) {
    device_mapping *mapping = views[index].host.high ? find_enclosing_mapping(views[index].host) : 0;
    arrays[index] = mapping ? (sdfg_array){mapping->copy.buffer, mapping->copy.offset + views[index].base} : results;
    if (mapping) mapping->last_region = running_region;
    if (!mapping || !(views[index].flags & WRITTEN)) continue;
    if (!mapping->is_dirty) mapping->is_dirty = mapping->is_discardable = 1;
    overwrites_only_copy |= !mapping->is_discardable;
  }
  return 1;
}

void sdfg_device_download_results(void *slots, long bytes) {
  PRESERVE_HOST_STATE;
  if (is_direct)
    check_status(driver_finish(), running_region); /* Copies may not be ordered after the caller's stream. */
  check_status(driver_download(results.buffer, 0, slots, bytes), running_region);
  running_region->bytes_to_host += bytes;
}
