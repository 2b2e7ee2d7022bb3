/* The run time's interface to the instrumented code that verifies a region. */
#ifndef SDFG_CHECKS_H
#define SDFG_CHECKS_H

/* A store statement, or a scalar result. */
typedef struct {
  const char *location, *name;
  enum { SDFG_FLOATING, SDFG_SIGNED, SDFG_UNSIGNED, SDFG_POINTER } kind;
  int size, component_size, rank; /* A complex number has two components. */
  _Bool is_fortran, is_dead; /* The final contents of a dead array are not compared. */
  int index;
  double max_magnitude; /* Over all values stored by this site. */
} sdfg_access_site;

typedef struct {
  const char *location;
  long frame_bytes, result_count;
  _Bool allows_inexact;
  int (*lifted)(void *frame), (*compare_results)(void *frame), (*optimized)(void *frame);
} sdfg_checks;

int sdfg_verify_region(const sdfg_checks *checks, int (*enter)(sdfg_region *, void *), sdfg_region *region,
                       void *frame);
void sdfg_record_store(void *address, sdfg_access_site *site, const long *subscripts);
void *sdfg_record_access(void *address, const void *base, const sdfg_access_site *site, _Bool is_fixed);
void sdfg_record_result(long index, const void *value, sdfg_access_site *site);
void sdfg_compare_result(long index, const void *value, sdfg_access_site *site);
void sdfg_abort_check(void) __attribute__((noreturn));
char sdfg_register_array(const void *start, long bytes);
void sdfg_unregister_array(char *);

#endif
