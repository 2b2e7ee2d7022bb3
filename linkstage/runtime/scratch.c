/* The allocator for private arrays and packed operands.

   It uses mmap, so that the layout of the program's heap is unaffected. A bounded amount is cached, since
   page faults on a new mapping can cost as much as the loop that uses it. */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>

#include "sdfg.h"

enum { FREE_LIST_COUNT = 64, FREE_LIST_LENGTH = 16, HUGE_PAGE_BYTES = 2 << 20, MAX_CACHED_BLOCK_BYTES = 32 << 20 };
/* Up to these sizes, the physical memory limits are not checked, since reading them takes system calls. */
enum { UNCHECKED_CACHE_BYTES = 4 << 20, UNCHECKED_RESERVATION_BYTES = 8 << 20 };
enum { TOTAL_MEMORY_DIVISOR = 32 };

typedef struct {
  void *mapping;
  long length, capacity;
} block_header;

/* Each thread uses one free list, so that its blocks stay in its core's cache. */
static void *free_lists[FREE_LIST_COUNT][FREE_LIST_LENGTH] __attribute__((aligned(64)));
static long cached_bytes, address_space_limit; /* The limit is as of the last new mapping. */

static void **get_free_list(void) {
  static int next_index;
  static __thread void **free_list;
  if (!free_list)
    free_list = free_lists[(unsigned)__atomic_fetch_add(&next_index, 1, __ATOMIC_RELAXED) % FREE_LIST_COUNT];
  return free_list;
}

static block_header *get_header(void *memory) { return (block_header *)memory - 1; }

static void unmap_block(void *memory) { munmap(get_header(memory)->mapping, get_header(memory)->length); }

static void *map_block(long bytes) {
  static int color; /* Cache coloring: page-aligned buffers would conflict in the same cache sets. */
  long offset = 64 + 64 * (5 * (unsigned)__atomic_fetch_add(&color, 1, __ATOMIC_RELAXED) % 63);
  int saved_errno = errno;
  const long limit = sdfg_get_address_space_limit();
  __atomic_store_n(&address_space_limit, limit, __ATOMIC_RELAXED);
  const _Bool is_large = bytes >= HUGE_PAGE_BYTES / 4,
              can_pad = limit / SDFG_ADDRESS_SPACE_DIVISOR > 4 * HUGE_PAGE_BYTES;
  long page_bytes = is_large && can_pad ? HUGE_PAGE_BYTES : SDFG_PAGE_BYTES;
  long used_bytes = (bytes + offset + page_bytes - 1) / page_bytes * page_bytes,
       length = used_bytes + page_bytes - SDFG_PAGE_BYTES;
  int flags = MAP_PRIVATE | MAP_ANONYMOUS | (is_large ? 0 : MAP_POPULATE);
  char *mapping = mmap(0, length, PROT_READ | PROT_WRITE, flags, -1, 0);
  char *start = mapping + (-(unsigned long)mapping & (page_bytes - 1));
  if (mapping != MAP_FAILED && is_large) madvise(start, used_bytes, MADV_HUGEPAGE);
  errno = saved_errno;
  if (mapping == MAP_FAILED) return 0;
  *get_header(start + offset) = (block_header){mapping, length, used_bytes - offset};
  return start + offset;
}

/* Store `memory`, which may be null, in `slot` of a free list, and return the previous block. */
static void *exchange_cached_block(void **slot, void *memory) {
  const long added_bytes = memory ? get_header(memory)->length : 0;
  void *previous = __atomic_exchange_n(slot, memory, __ATOMIC_ACQ_REL);
  __atomic_fetch_add(&cached_bytes, added_bytes - (previous ? get_header(previous)->length : 0), __ATOMIC_RELAXED);
  return previous;
}

static _Bool can_cache_bytes(long bytes) {
  static long total_memory;
  if (bytes > __atomic_load_n(&address_space_limit, __ATOMIC_RELAXED) / SDFG_ADDRESS_SPACE_DIVISOR) return 0;
  if (bytes <= UNCHECKED_CACHE_BYTES) return 1;
  if (!__atomic_load_n(&total_memory, __ATOMIC_RELAXED))
    __atomic_store_n(&total_memory, sdfg_get_total_memory(), __ATOMIC_RELAXED);
  return bytes <= total_memory / TOTAL_MEMORY_DIVISOR && bytes <= (sdfg_threads() + 3) * MAX_CACHED_BLOCK_BYTES;
}

static void clear_free_lists(void) {
  for (int free_list = 0; free_list < FREE_LIST_COUNT; free_list++)
    for (void **slot = free_lists[free_list], *memory; slot < free_lists[free_list] + FREE_LIST_LENGTH; slot++)
      if (__atomic_load_n(slot, __ATOMIC_RELAXED) && (memory = exchange_cached_block(slot, 0))) unmap_block(memory);
}

/* Put `memory` on this thread's free list. Return the block that the caller must unmap, or null. */
static void *push_free_block(void *memory) {
  const long length = get_header(memory)->length;
  if (!can_cache_bytes(length)) return memory;
  if (!can_cache_bytes(__atomic_load_n(&cached_bytes, __ATOMIC_RELAXED) + length)) clear_free_lists();
  void **free_list = get_free_list();
  int slot = 0; /* If the list is full, evict the last block: `memory` is more likely to be reused. */
  while (slot < FREE_LIST_LENGTH - 1 && __atomic_load_n(&free_list[slot], __ATOMIC_RELAXED)) slot++;
  return exchange_cached_block(&free_list[slot], memory);
}

static void *pop_free_block(long bytes) {
  for (void **slot = get_free_list(), **end = slot + FREE_LIST_LENGTH, *memory; slot < end; slot++) {
    if (!__atomic_load_n(slot, __ATOMIC_RELAXED) || !(memory = exchange_cached_block(slot, 0))) continue;
    if (get_header(memory)->capacity >= bytes) return memory;
    if ((memory = exchange_cached_block(slot, memory))) unmap_block(memory);
  }
  return 0;
}

/* Python calls its kernels repeatedly, so the shared run time also caches a few larger blocks. The kernel may
   reclaim their pages at any time. */
#ifdef SDFG_SHARED
enum { LARGE_BLOCK_COUNT = 4 };
#else
enum { LARGE_BLOCK_COUNT = 0 };
#endif
static void *large_blocks[LARGE_BLOCK_COUNT + 1];

static void *pop_large_block(long bytes) {
  for (int slot = 0; slot < LARGE_BLOCK_COUNT; slot++) {
    void *memory = __atomic_exchange_n(&large_blocks[slot], 0, __ATOMIC_ACQUIRE);
    long capacity = memory ? get_header(memory)->capacity : 0;
    if (bytes <= capacity && capacity <= bytes + bytes / 4) return memory;
    if (memory && (memory = __atomic_exchange_n(&large_blocks[slot], memory, __ATOMIC_ACQ_REL))) unmap_block(memory);
  }
  return 0;
}

/* Put `memory` in the cache of large blocks. Return the block that the caller must unmap, normally the
   oldest, or null. */
static void *push_large_block(void *memory) {
  char *start = (char *)((unsigned long)memory + HUGE_PAGE_BYTES & -HUGE_PAGE_BYTES); /* Skip the page of the header. */
  if (__atomic_load_n(&address_space_limit, __ATOMIC_RELAXED) < LONG_MAX) return memory;
  madvise(start, (char *)memory + get_header(memory)->capacity - start, MADV_FREE);
  for (int slot = 0; slot < LARGE_BLOCK_COUNT && memory; slot++)
    memory = __atomic_exchange_n(&large_blocks[slot], memory, __ATOMIC_ACQ_REL);
  return memory;
}

static void *pop_cached_block(long bytes) {
  return LARGE_BLOCK_COUNT && bytes > MAX_CACHED_BLOCK_BYTES ? pop_large_block(bytes) : pop_free_block(bytes);
}

void *sdfg_try_allocate(long bytes) {
  if (bytes >= 1L << 60) return 0;
  void *memory = pop_cached_block(bytes) ?: map_block(bytes);
  if (memory) return memory;
  clear_free_lists();
  for (int slot = 0; slot < LARGE_BLOCK_COUNT; slot++)
    if ((memory = __atomic_exchange_n(&large_blocks[slot], 0, __ATOMIC_ACQUIRE))) unmap_block(memory);
  return map_block(bytes);
}

/* Allocate `bytes` or abort. This is only for --sdfg-verify and `sdfg verify`, whose code cannot fall back. */
void *sdfg_allocate(long bytes) {
  void *memory = sdfg_try_allocate(bytes);
  if (memory) return memory;
  fprintf(stderr, "sdfg: cannot allocate %ld bytes of scratch memory to verify a region\n", bytes);
  abort();
}

void sdfg_free(void *memory) {
  memory = LARGE_BLOCK_COUNT && get_header(memory)->capacity > MAX_CACHED_BLOCK_BYTES ? push_large_block(memory)
                                                                                      : push_free_block(memory);
  if (memory) unmap_block(memory);
}

__thread long sdfg_failed_allocation_bytes;
__thread sdfg_scratch *sdfg_active_scratch;
static sdfg_scratch empty_scratch = {.thread_count = SDFG_MAX_THREADS};

/* Return how many of `worker_count` workers can get `worker_bytes`, or -1 if not even `caller_bytes` are
   free. mmap overcommits physical memory, and the OOM killer would then end the process. */
static long limit_worker_count(long worker_count, long caller_bytes, long worker_bytes) {
  const long remaining_bytes = sdfg_get_free_memory() / 8 * 7 - caller_bytes;
  if (remaining_bytes < 0) return -1;
  long budget = sdfg_get_resident_memory() + caller_bytes;
  if (budget < SDFG_WORKER_MEMORY_BYTES) budget = SDFG_WORKER_MEMORY_BYTES;
  if (budget > remaining_bytes / 2) budget = remaining_bytes / 2;
  return worker_count * worker_bytes > budget ? budget / worker_bytes : worker_count;
}

void *sdfg_reserve_scratch(long caller_bytes, long worker_bytes) {
  if (!caller_bytes) return &empty_scratch;
  if (caller_bytes >= 1L << 48) return 0; /* It includes `worker_bytes`, so nothing below overflows. */
  caller_bytes += sizeof(sdfg_scratch);
  long worker_count = worker_bytes ? sdfg_threads() - 1 : 0;
  sdfg_scratch *scratch = pop_cached_block(caller_bytes + worker_count * worker_bytes);
  if (!scratch && caller_bytes + worker_count * worker_bytes > UNCHECKED_RESERVATION_BYTES)
    worker_count = limit_worker_count(worker_count, caller_bytes, worker_bytes);
  while (!scratch && worker_count >= 0 && !(scratch = sdfg_try_allocate(caller_bytes + worker_count * worker_bytes)))
    worker_count = worker_count ? worker_count / 2 : -1;
  if (!scratch) return 0;
  *scratch = (sdfg_scratch){sdfg_active_scratch, (char *)scratch + caller_bytes, worker_bytes,
                            worker_bytes ? worker_count + 1 : SDFG_MAX_THREADS};
  __atomic_signal_fence(__ATOMIC_RELEASE);
  return sdfg_active_scratch = scratch;
}

void sdfg_release_scratch(void *scratch) {
  if (scratch == &empty_scratch) return;
  sdfg_active_scratch = ((sdfg_scratch *)scratch)->outer;
  sdfg_free(scratch);
}

void *sdfg_as_new_object(void *memory) { return memory; }
