/* Comparison and formatting of values. verify.c or random_inputs.c follows this in one file. */
#define _GNU_SOURCE
#include <math.h>
#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "sdfg.h"

enum { MAX_RANK = 16, MAX_LOCAL_ARRAYS = 4096, MESSAGE_BYTES = 1024 };

/* The arrays that the instrumented code has allocated. They are freed when it returns, and are not compared. */
static struct {
  const char *start, *end;
} local_arrays[MAX_LOCAL_ARRAYS];
static long local_array_count;

char sdfg_register_array(const void *start, long bytes) {
  if (local_array_count == MAX_LOCAL_ARRAYS) sdfg_abort_check();
  local_arrays[local_array_count].start = start, local_arrays[local_array_count++].end = (const char *)start + bytes;
  return 0;
}

void sdfg_unregister_array(char *unused) { local_array_count--; }

static _Bool is_in_local_array(const char *address) {
  for (long index = local_array_count; index--;)
    if (local_arrays[index].start <= address && address < local_arrays[index].end) return 1;
  return 0;
}

static long double load_float(const char *bytes, int size) {
  union {
    float as_float;
    double as_double;
    long double as_long_double;
  } value;
  memcpy(&value, bytes, size);
  return size == 4 ? value.as_float : size == 8 ? value.as_double : value.as_long_double;
}

static void update_max_magnitude(sdfg_access_site *site, const char *value) {
  for (int offset = 0; site->kind == SDFG_FLOATING && offset < site->size; offset += site->component_size) {
    double magnitude = fabsl(load_float(value + offset, site->component_size));
    if (isfinite(magnitude) && magnitude > site->max_magnitude) site->max_magnitude = magnitude;
  }
}

/* Return whether `first` and `second` match as values of `site`. All NaNs are equal. With `allows_inexact`,
   the tolerance is relative to the site's largest magnitude, since a small value may result from
   cancellation. */
static _Bool are_values_close(const sdfg_access_site *site, const char *first, const char *second,
                              _Bool allows_inexact) {
  if (site->is_dead || !memcmp(first, second, site->size)) return 1;
  for (int offset = 0; site->kind == SDFG_FLOATING; offset += site->component_size) {
    if (offset == site->size) return 1;
    long double a = load_float(first + offset, site->component_size),
                b = load_float(second + offset, site->component_size);
    double tolerance = site->max_magnitude * (site->component_size == 4 ? 1e-3 : 1e-8);
    _Bool is_same = a == b && (allows_inexact || signbit(a) == signbit(b));
    if (!(is_same || (isnan(a) && isnan(b)) || (allows_inexact && fabsl(a - b) <= tolerance))) break;
  }
  return 0;
}

static void print_value(FILE *file, const sdfg_access_site *site, const char *value) {
  long integer = site->kind == SDFG_SIGNED && value[site->size - 1] < 0 ? -1 : 0;
  memcpy(&integer, value, site->size < 8 ? site->size : 8);
  if (site->kind != SDFG_FLOATING) fprintf(file, site->kind == SDFG_SIGNED ? "%ld" : "%lu", integer);
  for (int offset = 0; site->kind == SDFG_FLOATING && offset < site->size; offset += site->component_size)
    fprintf(file, offset ? "%+.*Lgi" : "%.*Lg", site->component_size == 4 ? 9 : 17,
            load_float(value + offset, site->component_size));
}

/* Print a mismatch at `site` to `file`, as in "heat.c:12: u[5][7] should be 1.25, but is 1.5". */
static void print_mismatch(FILE *file, const sdfg_access_site *site, const long *subscripts, const char *expected,
                           const char *actual) {
  const int rank = subscripts && site->rank <= MAX_RANK ? site->rank : 0;
  fprintf(file, "%s: %s", site->location, site->name);
  for (int index = 0; index < rank; index++)
    if (site->is_fortran)
      fprintf(file, "%s%ld", index ? ", " : "(", subscripts[rank - 1 - index] + 1);
    else
      fprintf(file, "[%ld]", subscripts[index]);
  fputs(site->is_fortran && rank ? "), counting from 1, should be " : " should be ", file);
  print_value(file, site, expected), fputs(", but is ", file), print_value(file, site, actual);
}
