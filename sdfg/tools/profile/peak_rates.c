/* Microbenchmarks of the machine's peak floating-point rate and memory bandwidth, for `sdfg profile`. */
#include <stdlib.h>

#include "sdfg.h"

enum { CHAIN_COUNT = 12, ROUND_COUNT = 1 << 22, ELEMENT_COUNT = 1 << 24, TRIAL_COUNT = 4 };
typedef double vector __attribute__((vector_size(VECTOR_BYTES)));

static volatile vector sink;

static void run_fma_chains(const void *context, long start, long stop, char *worker_scratch) {
  vector sums[CHAIN_COUNT], factor = (vector){0} + *(const double *)context;
  for (int index = 0; index < CHAIN_COUNT; index++) sums[index] = factor * index;
  for (long round = start * ROUND_COUNT; round < stop * ROUND_COUNT; round++)
    _Pragma("GCC unroll 12") for (int index = 0; index < CHAIN_COUNT; index++) sums[index] =
        sums[index] * factor + factor;
  for (int index = 0; index < CHAIN_COUNT; index++) sink = sums[index];
}

static void stream_arrays(const void *context, long start, long stop, char *worker_scratch) {
  double *restrict a = (double *)context, *restrict b = a + ELEMENT_COUNT;
  for (long index = start; index < stop; index++) a[index] += b[index] += 1;
}

static double measure_rate(double amount, sdfg_task *task, const void *context, long count) {
  double best_rate = 0;
  for (int trial = 0; trial < TRIAL_COUNT; trial++) {
    const long start_time = sdfg_get_nanoseconds();
    sdfg_split(task, context, 0, count, SDFG_FORCED_CYCLES, 0);
    const double rate = amount * 1e9 / (sdfg_get_nanoseconds() - start_time);
    best_rate = rate > best_rate ? rate : best_rate;
  }
  return best_rate;
}

double sdfg_measure_peak_flops(void) {
  const double factor = 0.5;
  return measure_rate(2.0 * CHAIN_COUNT * ROUND_COUNT * sizeof(vector) / 8 * sdfg_threads(), run_fma_chains, &factor,
                      sdfg_threads());
}

double sdfg_measure_peak_bandwidth(void) {
  double *arrays = calloc(2 * ELEMENT_COUNT, sizeof *arrays);
  const double rate =
      arrays ? measure_rate(4.0 * ELEMENT_COUNT * sizeof *arrays, stream_arrays, arrays, ELEMENT_COUNT) : 0;
  return free(arrays), rate;
}
