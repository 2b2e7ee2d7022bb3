/* Region entry and per-region statistics. */
#define _GNU_SOURCE
#include <errno.h>
#include <limits.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "sdfg.h"

#define ATOMIC_ADD(counter, amount) __atomic_fetch_add(&(counter), amount, __ATOMIC_RELAXED)

enum { UNINITIALIZED, DISABLED, ENABLED, COUNTING };
static int mode;
static char stats_path[2 * PATH_MAX], trace_path[2 * PATH_MAX];
static pid_t owner_pid; /* Only this process writes the files, not its forked children. */
static __thread sdfg_region *current_region;
_Bool sdfg_is_profiling;

static void allocate_trace_events(void); /* results.c */

long sdfg_get_nanoseconds(void) {
  struct timespec now;
  clock_gettime(CLOCK_MONOTONIC, &now);
  return now.tv_sec * 1000000000L + now.tv_nsec;
}

void sdfg_domain_error(void) { errno = EDOM; }

/* Store in `path` the absolute path in the environment `variable`, since the program may call chdir before it
   exits. */
static void read_path(const char *variable, char *path) {
  const char *value = secure_getenv(variable);
  if (!value || !*value) return;
  if (*value != '/' && getcwd(path, PATH_MAX)) strcat(path, "/");
  strncat(path, value, PATH_MAX - 2);
  owner_pid = getpid();
}

static void read_environment(void) {
  int saved_errno = errno;
  const char *disable_value = getenv("SDFG_DISABLE");
  int is_disabled = (disable_value && *disable_value && strcmp(disable_value, "0")) || !sdfg_cpu_is_supported();
  read_path("SDFG_STATS", stats_path), read_path("SDFG_TRACE", trace_path);
  if (*trace_path) allocate_trace_events();
  sdfg_is_profiling = *stats_path && getenv("SDFG_PROFILING"); /* `sdfg profile` sets it. */
  for (int index = 0; is_disabled && index < sdfg_region_count; index++) *sdfg_regions[index].flag = 0;
  __atomic_store_n(&mode, is_disabled ? DISABLED : owner_pid ? COUNTING : ENABLED, __ATOMIC_RELEASE);
  errno = saved_errno;
}

/* Read the environment once. Region entry also calls this, since the program's constructors may reach a hook
   first. */
__attribute__((constructor)) static void initialize_runtime(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  pthread_once(&once, read_environment);
}

typedef struct {
  sdfg_protected_call call;
  sdfg_region *region;
  void *frame;
  sdfg_scratch *outer_scratch; /* Of a region that a signal handler has interrupted. */
  int statement_count;
} region_call;

static void run_region(sdfg_protected_call *call) {
  region_call *entry = (region_call *)call;
  entry->statement_count = entry->region->code(entry->frame);
}

static void release_region_scratch(sdfg_protected_call *call) {
  while (sdfg_active_scratch != ((region_call *)call)->outer_scratch) sdfg_release_scratch(sdfg_active_scratch);
}

static int call_region(sdfg_region *region, void *frame) {
  region_call entry = {{run_region, release_region_scratch}, region, frame, sdfg_active_scratch};
  sdfg_call_with_cleanup(&entry.call);
  return entry.statement_count;
}

static int enter_with_statistics(sdfg_region *region, void *frame) {
  initialize_runtime();
  if (mode != COUNTING) return mode == ENABLED ? call_region(region, frame) : 0;
  sdfg_region *outer_region = current_region;
  current_region = region;
  long start_time = sdfg_get_nanoseconds();
  int statement_count = call_region(region, frame);
  if (statement_count) {
    sdfg_record_thread_count(1);
    ATOMIC_ADD(region->run_count, 1);
    ATOMIC_ADD(region->nanoseconds, sdfg_get_nanoseconds() - start_time);
  } else {
    ATOMIC_ADD(region->fallback_count, 1);
  }
  sdfg_record_event(region, statement_count ? "region" : "fallback", start_time, 0);
  current_region = outer_region;
  return statement_count;
}

int sdfg_enter_region(sdfg_region *region, void *frame) {
  if (__atomic_load_n(&mode, __ATOMIC_ACQUIRE) == ENABLED) return call_region(region, frame);
  return enter_with_statistics(region, frame);
}

void sdfg_record_thread_count(long thread_count) {
  if (mode != COUNTING || !current_region) return;
  long maximum = __atomic_load_n(&current_region->thread_count, __ATOMIC_RELAXED);
  while (maximum < thread_count && !__atomic_compare_exchange_n(&current_region->thread_count, &maximum, thread_count,
                                                                0, __ATOMIC_RELAXED, __ATOMIC_RELAXED)) {}
}

void sdfg_add_work(double flops, double bytes) {
  if (current_region) ATOMIC_ADD(current_region->flops, (long)flops), ATOMIC_ADD(current_region->bytes, (long)bytes);
}

int sdfg_count_guard_failure(const char *guard) {
  if (!current_region) return 0;
  sdfg_guard_failure **link = &current_region->failures, *failure;
  while ((failure = __atomic_load_n(link, __ATOMIC_ACQUIRE)) && strcmp(failure->guard, guard)) link = &failure->next;
  if (failure) return ATOMIC_ADD(failure->count, 1), 0;
  sdfg_guard_failure *new_failure = calloc(1, sizeof *new_failure);
  if (!new_failure) return 0;
  new_failure->guard = guard;
  if (!__atomic_compare_exchange_n(link, &failure, new_failure, 0, __ATOMIC_RELEASE, __ATOMIC_RELAXED))
    free(new_failure);
  return sdfg_count_guard_failure(guard);
}
