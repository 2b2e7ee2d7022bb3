/* The run-time alias check: subscripts stay within their dimensions, and written arrays overlap no other.

   Its argument is a table of longs:
     table = count, view...
     view  = base, flags, group, level count, level...
     level = rank, (low, high, stride)..., first byte, end byte
   Every level but the last is an array of pointers, whose `first byte` is the offset of the pointer.
   The views of one group have the same shape, and may be exact aliases. */
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "sdfg.h"

enum { WRITTEN = 1, NOALIAS = 2, MAX_RANK = 16 };
#define ADDRESS_LIMIT ((__int128)1 << 56)

/* The bytes from `low` to `high`. If `pitch` is not 0, only the first `width` of every `pitch` bytes. */
typedef struct {
  long low, high, pitch, width;
} byte_range;

typedef struct {
  long base, flags, group, level_count;
  const long *level;
  byte_range row; /* Relative to the pointer that the last level starts from. */
  byte_range hull;
  long row_count;
  int direction; /* 1 or -1 if the rows are disjoint and in address order; otherwise 2. */
} array_view;

typedef struct {
  long low, high, is_written;
} interval;

/* Return whether the page with the number `page` is readable. The kernel copies the new signal mask from it
   before it rejects the invalid first argument. */
_Bool sdfg_probe(unsigned long page) {
  int saved_errno = errno;
  _Bool is_unreadable = !page || (syscall(SYS_rt_sigprocmask, ~0, page * SDFG_PAGE_BYTES, 0, 8), errno != EINVAL);
  errno = saved_errno;
  return !is_unreadable;
}

static const long *get_next_level(const long *level) { return level + 3 + 3 * level[0]; }

static _Bool is_level_empty(const long *level) {
  for (int axis = 0; axis < level[0]; axis++)
    if (level[1 + 3 * axis] > level[2 + 3 * axis]) return 1;
  return 0;
}

/* Store in `result` the bytes that `level` covers. Return 0 on overflow, or if `must_be_injective` is set and
   two elements share a byte. */
static _Bool compute_footprint(const long *level, _Bool must_be_injective, byte_range *result) {
  long rank = level[0], strides[MAX_RANK], counts[MAX_RANK], axis_count = 0;
  if (rank > MAX_RANK) return 0;
  __int128 low = level[1 + 3 * rank], extent = level[2 + 3 * rank] - low;
  for (const long *dim = level + 1; dim < level + 1 + 3 * rank; dim += 3) {
    if (dim[2] < -ADDRESS_LIMIT || dim[2] > ADDRESS_LIMIT) return 0;
    low += (__int128)dim[dim[2] < 0] * dim[2];
    if (dim[0] == dim[1]) continue;
    long index = axis_count++;
    for (; index && strides[index - 1] > labs(dim[2]); index--)
      strides[index] = strides[index - 1], counts[index] = counts[index - 1];
    strides[index] = labs(dim[2]);
    if (__builtin_sub_overflow(dim[1], dim[0], &counts[index])) return 0;
  }
  result->pitch = result->width = 0;
  for (long index = 0; index < axis_count && extent < ADDRESS_LIMIT; index++) {
    if (must_be_injective && strides[index] < extent) return 0;
    result->pitch = strides[index] > extent ? strides[index] : 0, result->width = extent;
    extent += (__int128)counts[index] * strides[index];
  }
  result->low = low, result->high = low + extent;
  return -ADDRESS_LIMIT < low && low < ADDRESS_LIMIT && extent < ADDRESS_LIMIT;
}

static void add_row(array_view *view, long pointer, interval *intervals) {
  long low = pointer + view->row.low, high = pointer + view->row.high;
  if (intervals) {
    intervals[view->row_count++] = (interval){low, high, view->flags & WRITTEN};
    return;
  }
  if (view->row_count++) {
    int direction = low >= view->hull.high ? 1 : high <= view->hull.low ? -1 : 2;
    if (view->direction != 2) view->direction = direction;
    if (low < view->hull.low) view->hull.low = low;
    if (high > view->hull.high) view->hull.high = high;
  } else {
    view->hull = (byte_range){low, high, view->level_count == 1 ? view->row.pitch : 0, view->row.width};
  }
}

/* Add the rows below dimension `axis` of `level` to `view`. The subscript ranges are a bounding box of the
   accesses, so a pointer may be one that the loops never load, even past the end of its array. It is probed
   first, and a garbage value can only make the guard fail. */
__attribute__((no_sanitize_address)) static _Bool traverse_level(array_view *view, const long *level,
                                                                 long remaining_levels, long axis, long address,
                                                                 interval *intervals,
                                                                 unsigned long *sdfg_readable_pages) {
  if (remaining_levels == 1) {
    add_row(view, address, intervals);
    return 0 <= address && address < ADDRESS_LIMIT;
  }
  if (axis == level[0]) {
    const void *entry = (const char *)address + level[1 + 3 * axis];
    if (!intervals && !sdfg_readable(entry, sizeof address)) return 0;
    memcpy(&address, entry, sizeof address);
    return traverse_level(view, get_next_level(level), remaining_levels - 1, 0, address, intervals,
                          sdfg_readable_pages + SDFG_PAGE_CACHE_SIZE);
  }
  const long *dim = level + 1 + 3 * axis;
  for (long index = dim[0]; index <= dim[1]; index++)
    if (!traverse_level(view, level, remaining_levels, axis + 1, address + (unsigned long)index * dim[2], intervals,
                        sdfg_readable_pages))
      return 0;
  return 1;
}

static _Bool collect_rows(array_view *view, interval *intervals) {
  if (view->level_count > MAX_RANK) return 0;
  unsigned long known_pages[view->level_count * SDFG_PAGE_CACHE_SIZE];
  memset(known_pages, 0, sizeof known_pages);
  view->row_count = 0;
  return traverse_level(view, view->level, view->level_count, 0, view->base, intervals, known_pages);
}

static _Bool may_overlap(byte_range a, byte_range b) {
  if (a.high <= b.low || b.high <= a.low) return 0;
  /* Handle blocks of one matrix, and members of one array of structs. A single row matches any pitch. */
  if (!a.pitch) a.pitch = b.pitch, a.width = a.high - a.low;
  if (!b.pitch) b.pitch = a.pitch, b.width = b.high - b.low;
  if (!a.pitch || a.pitch != b.pitch) return 1;
  long shift = ((b.low - a.low) % a.pitch + a.pitch) % a.pitch;
  return shift < a.width || shift + b.width > a.pitch;
}

/* Sort `count` intervals by natural merge sort, since rows mostly form a few sorted runs. Return whichever of
   `source` and `destination` holds the result. */
static interval *sort_intervals(interval *source, interval *destination, long count) {
  for (;;) {
    long run_count = 0;
    for (long start = 0; start < count; run_count++) {
      long middle = start + 1;
      while (middle < count && source[middle - 1].low <= source[middle].low) middle++;
      long end = middle + (middle < count);
      while (end < count && source[end - 1].low <= source[end].low) end++;
      for (long left = start, right = middle; start < end; start++)
        destination[start] =
            right == end || (left < middle && source[left].low <= source[right].low) ? source[left++] : source[right++];
    }
    if (run_count <= 1) return destination;
    interval *swap = source;
    source = destination, destination = swap;
  }
}

static _Bool are_rows_disjoint(array_view *views, long count) {
  long total_count = 0, filled_count = 0;
  for (array_view *view = views; view < views + count; view++) total_count += view->row_count;
  interval *intervals = sdfg_try_allocate(2 * total_count * sizeof(interval));
  if (!intervals) return 0;
  for (array_view *view = views; view < views + count; filled_count += view++->row_count)
    collect_rows(view, intervals + filled_count);
  long end = 0, written_end = 0, index = 0;
  for (const interval *current = sort_intervals(intervals, intervals + total_count, total_count); index < total_count;
       index++, current++) {
    if (current->low < (current->is_written ? end : written_end)) break;
    if (current->high > end) end = current->high;
    if (current->is_written) written_end = current->high;
  }
  sdfg_free(intervals);
  return index == total_count;
}

_Bool sdfg_check_views(const long *table) {
  long remaining_count = *table++, count = 0;
  array_view views[remaining_count];
  _Bool needs_row_check = 0;
  while (remaining_count--) {
    array_view *view = &views[count];
    *view = (array_view){.base = table[0], .flags = table[1], .group = table[2], .level_count = table[3]};
    const long *last_level = view->level = table += 4;
    _Bool is_skipped = 0;
    for (long level = 0; level < view->level_count; level++, table = get_next_level(table))
      is_skipped |= is_level_empty(last_level = table);
    for (array_view *other = views; other < view; other++)
      is_skipped |= other->group == view->group && other->base == view->base;
    if (is_skipped) continue;
    if (!compute_footprint(last_level, view->flags & WRITTEN, &view->row)) return 0;
    if (view->flags & NOALIAS) continue;
    if (!collect_rows(view, 0)) return 0;
    needs_row_check |= view->flags & WRITTEN && view->direction == 2;
    for (array_view *other = views; other < view; other++) {
      if (!((view->flags | other->flags) & WRITTEN) || !may_overlap(view->hull, other->hull)) continue;
      if (view->level_count == 1 && other->level_count == 1) return 0;
      needs_row_check = 1;
    }
    count++;
  }
  return !needs_row_check || are_rows_disjoint(views, count);
}
