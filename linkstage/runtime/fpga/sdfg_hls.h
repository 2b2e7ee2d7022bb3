/* The building blocks of the generated Vitis HLS kernels.

   Arrays stream through a kernel as packs of a few adjacent elements, in the row-major order of one grid.
   Memory is read and written in words of 512 bits; rows need not be aligned to them. */
#ifndef SDFG_HLS_H
#define SDFG_HLS_H
#include <math.h>
#ifdef SDFG_IS_SIMULATED
#include "simulation.h"
#else
#include <hls_burst_maxi.h>
#include <hls_stream.h>
#define SDFG_PROCESS(...) __VA_ARGS__
#define SDFG_JOIN
#endif

#define SDFG_HELPER static inline
#define sdfg_popcount(x) __builtin_popcountl((unsigned long)(x) & (~0uL >> (64 - 8 * sizeof(x))))
#undef _Bool
#define _Bool bool
#include "power.h"
#include "arithmetic.h"

namespace sdfg {

template <class T, int LANES> struct pack {
  T lanes[LANES];
};
template <class T> using word = pack<T, 64 / sizeof(T)>;
template <class T> using port = hls::burst_maxi<word<T>>;
template <class T> struct masked_word {
  word<T> data;
  unsigned long enabled_bytes;
};

struct grid {
  long planes, rows, packs;
};

struct span {
  long low, high; /* Inclusive and exclusive bounds. */
  long size() const { return high - low; }
  bool contains(long index) const { return low <= index && index < high; }
};

struct box {
  span planes, rows, columns;
  bool is_empty() const { return planes.size() <= 0 || rows.size() <= 0 || columns.size() <= 0; }
  bool has_row(long plane, long row) const {
    return planes.contains(plane) && rows.contains(row) && columns.size() > 0;
  }
};

/* A box of the grid and its memory layout, in elements. A stride of 0 broadcasts the data. */
struct section {
  box bounds;
  long origin, plane_stride, row_stride, column_stride;
  long get_row_start(long plane, long row) const {
    return origin + plane * plane_stride + row * row_stride + bounds.columns.low * column_stride;
  }
  long get_row_length() const { return (bounds.columns.size() - 1) * column_stride + 1; }
};

/* An iterator over a grid for one flattened loop, so that a pipeline never drains between rows. */
struct cursor {
  long plane, row, pack;
  void advance(long rows, long packs) {
#pragma HLS inline
    const bool ends_row = pack + 1 == packs, ends_plane = ends_row && row + 1 == rows;
    pack = ends_row ? 0 : pack + 1;
    row = ends_plane ? 0 : row + ends_row;
    plane += ends_plane;
  }
};

/* Read the words of `source` from `memory` into `output`. Each word is read once, and adjacent rows share a
   burst. */
template <class T> void read_words(port<T> memory, section source, hls::stream<word<T>> &output) {
  const long ELEMENTS_PER_WORD = 64 / sizeof(T);
  if (source.bounds.is_empty()) return;
  long length = source.get_row_length(), rows = source.bounds.rows.size(), planes = source.bounds.planes.size();
  if (length <= source.row_stride && source.row_stride < length + ELEMENTS_PER_WORD)
    length += (rows - 1) * source.row_stride, rows = 1;
  if (rows == 1 && length <= source.plane_stride && source.plane_stride < length + ELEMENTS_PER_WORD)
    length += (planes - 1) * source.plane_stride, planes = 1;
  long last = -1;
  for (long plane = 0; plane < planes; plane++) {
    for (long row = 0; row < rows; row++) {
      const unsigned long start = source.get_row_start(source.bounds.planes.low + plane, source.bounds.rows.low + row);
      const long first = start / ELEMENTS_PER_WORD + (long(start / ELEMENTS_PER_WORD) == last);
      last = (start + length - 1) / ELEMENTS_PER_WORD;
      if (first <= last) memory.read_request(first, last - first + 1);
      for (long index = first; index <= last; index++) {
#pragma HLS pipeline II = 1 style = flp
        output.write(memory.read());
      }
    }
  }
}

/* Realign the words of `source` from `input` into the packs of `domain`. Elements outside `source` are
   undefined. */
template <class T, int LANES>
void unpack_words(hls::stream<word<T>> &input, grid domain, section source, hls::stream<pack<T, LANES>> &output) {
  const unsigned long ELEMENTS_PER_WORD = 64 / sizeof(T);
  word<T> previous = {}, current = {};
  long current_word = -1;
  cursor position = {};
  for (long step = 0; step < domain.planes * domain.rows * (domain.packs + 1); step++) {
#pragma HLS pipeline II = 1 style = flp
    /* A row's first iteration only reads its first word. */
    const long column = (position.pack - 1) * LANES - source.bounds.columns.low,
               start = source.get_row_start(position.plane, position.row);
    const long last_column = sdfg_max_i64(0, sdfg_min_i64(column + LANES, source.bounds.columns.size()) - 1);
    const long required_word = (start + last_column * source.column_stride) / ELEMENTS_PER_WORD;
    if (source.bounds.has_row(position.plane, position.row) && required_word != current_word)
      previous = current, current = input.read(), current_word = required_word;
    pack<T, LANES> result;
    for (int lane = 0; lane < LANES; lane++) {
#pragma HLS unroll
      const unsigned long element = start + (source.column_stride ? column + lane : 0);
      result.lanes[lane] = long(element / ELEMENTS_PER_WORD) == current_word
                               ? current.lanes[element % ELEMENTS_PER_WORD]
                               : previous.lanes[element % ELEMENTS_PER_WORD];
    }
    if (position.pack) output.write(result);
    position.advance(domain.rows, domain.packs + 1);
  }
}

/* Realign the packs of `domain` from `input` into words. Only the bytes of `destination` are enabled. */
template <class T, int LANES>
void pack_words(hls::stream<pack<T, LANES>> &input, grid domain, section destination,
                hls::stream<masked_word<T>> &output) {
  const unsigned long ELEMENTS_PER_WORD = 64 / sizeof(T), ELEMENT_MASK = (1uL << sizeof(T)) - 1;
  masked_word<T> current = {};
  long current_word = 0;
  cursor position = {};
  for (long step = 0; step < domain.planes * domain.rows * (domain.packs + 1); step++) {
#pragma HLS pipeline II = 1 style = flp
    /* A row's last iteration only flushes its partial word. */
    const bool is_last = position.pack == domain.packs,
               is_inside = destination.bounds.has_row(position.plane, position.row);
    const long start = destination.get_row_start(position.plane, position.row),
               end = start + destination.get_row_length();
    const long first = start + position.pack * LANES - destination.bounds.columns.low;
    if (!position.pack) current_word = start / ELEMENTS_PER_WORD;
    pack<T, LANES> input_pack = {};
    if (!is_last) input_pack = input.read();
    masked_word<T> next = {};
    for (unsigned slot = 0; slot < ELEMENTS_PER_WORD; slot++) {
#pragma HLS unroll
      const long lane = (slot - first) % ELEMENTS_PER_WORD, element = first + lane;
      if (!is_inside || lane >= LANES || element < start || element >= end) continue;
      if (long(element / ELEMENTS_PER_WORD) == current_word)
        current.data.lanes[slot] = input_pack.lanes[lane % LANES],
        current.enabled_bytes |= ELEMENT_MASK << slot * sizeof(T);
      else
        next.data.lanes[slot] = input_pack.lanes[lane % LANES], next.enabled_bytes |= ELEMENT_MASK << slot * sizeof(T);
    }
    if (current.enabled_bytes && (is_last || first + LANES >= long((current_word + 1) * ELEMENTS_PER_WORD)))
      output.write(current), current = next, current_word++;
    position.advance(domain.rows, domain.packs + 1);
  }
}

/* Write the words of `destination` from `input` to `memory`, one burst for each row. A burst is acknowledged
   while the next is in flight. */
template <class T> void write_words(hls::stream<masked_word<T>> &input, section destination, port<T> memory) {
  const unsigned long ELEMENTS_PER_WORD = 64 / sizeof(T);
  if (destination.bounds.is_empty()) return;
  bool has_pending_response = false;
  for (long plane = destination.bounds.planes.low; plane < destination.bounds.planes.high; plane++) {
    for (long row = destination.bounds.rows.low; row < destination.bounds.rows.high; row++) {
      const long start = destination.get_row_start(plane, row), first = start / ELEMENTS_PER_WORD;
      const long count = (start + destination.get_row_length() - 1) / ELEMENTS_PER_WORD - first + 1;
      memory.write_request(first, count);
      for (long index = 0; index < count; index++) {
#pragma HLS pipeline II = 1 style = flp
        const masked_word<T> next = input.read();
        memory.write(next.data, (long long)next.enabled_bytes);
      }
      if (has_pending_response) memory.write_response();
      has_pending_response = true;
    }
  }
  memory.write_response();
}

/* Copy `input` to two streams, since a stream can have only one reader. */
template <class P>
void fork(hls::stream<P> &input, grid domain, hls::stream<P> &first_output, hls::stream<P> &second_output) {
  for (long step = 0; step < domain.planes * domain.rows * domain.packs; step++) {
#pragma HLS pipeline II = 1 style = flp
    const P next = input.read();
    first_output.write(next), second_output.write(next);
  }
}

/* Push `newest` into the line buffer `line`, and return the pack that was pushed `length` calls ago. */
template <class P, int CAPACITY> P shift_line_buffer(P newest, P (&line)[CAPACITY], int &index, int length) {
#pragma HLS inline
  const P oldest = line[index];
  line[index] = newest;
  index = index + 1 == length ? 0 : index + 1;
  return oldest;
}

/* Shift one row of a stencil's `window` by a pack, and append `newest`. */
template <class T, int SIZE, int LANES> void slide_window(T (&window)[SIZE], const pack<T, LANES> &newest) {
#pragma HLS inline
  for (int index = 0; index < SIZE; index++) {
#pragma HLS unroll
    window[index] = index < SIZE - LANES ? window[(index + LANES) % SIZE] : newest.lanes[index % LANES];
  }
}

/* Return the bits of `value`, as the host reads them from a slot of the result buffer. */
template <class T> unsigned long convert_to_bits(T value) {
#pragma HLS inline
  union {
    unsigned long bits;
    T scalar;
  } converter = {0};
  converter.scalar = value;
  return converter.bits;
}

} // namespace sdfg
#endif
