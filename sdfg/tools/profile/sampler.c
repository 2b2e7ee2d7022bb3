/* The sampling profiler that `sdfg profile` preloads. It samples the call stack by CPU time. At exit it
   writes a line for each sample: pairs of an object's index and an offset in that object, innermost frame
   first. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <execinfo.h>
#include <limits.h>
#include <link.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum { MAX_FRAMES = 14, HANDLER_FRAMES = 2, MAX_SAMPLES = 1 << 18, MAX_OBJECTS = 256, INTERVAL_NANOSECONDS = 4000000 };
static void *samples[MAX_SAMPLES][MAX_FRAMES];
static long count;
static timer_t timer;
static pid_t owner_pid;

static void record_sample(int signal_number) {
  int saved_errno = errno;
  long index = __atomic_fetch_add(&count, 1, __ATOMIC_RELAXED);
  if (index < MAX_SAMPLES) backtrace(samples[index], MAX_FRAMES);
  errno = saved_errno;
}

/* Start the sampling timer. Unlike an interval timer, a POSIX timer does not survive exec. */
__attribute__((constructor)) static void start_sampling(void) {
  void *warmup_frames[1];
  backtrace(warmup_frames, 1); /* The first call loads the unwinder, which is unsafe in a signal handler. */
  sigaction(SIGRTMAX - 3, &(struct sigaction){.sa_handler = record_sample, .sa_flags = SA_RESTART}, 0);
  if (timer_create(CLOCK_PROCESS_CPUTIME_ID, &(struct sigevent){.sigev_signo = SIGRTMAX - 3}, &timer)) return;
  owner_pid = getpid();
  timer_settime(timer, 0, &(struct itimerspec){{0, INTERVAL_NANOSECONDS}, {0, INTERVAL_NANOSECONDS}}, 0);
}

__attribute__((destructor)) static void write_samples(void) {
  char path[PATH_MAX + 32], program[PATH_MAX] = "";
  struct link_map *objects[MAX_OBJECTS], *map;
  int object_count = 0;
  Dl_info info;
  if (owner_pid != getpid()) return;
  timer_delete(timer);
  snprintf(path, sizeof path, "%s/%ld.samples", getenv("SDFG_PROFILING") ?: "/dev/null", (long)owner_pid);
  FILE *file = fopen(path, "w");
  if (!file || readlink("/proc/self/exe", program, sizeof program - 1) < 0) return;
  for (long index = 0; index < count && index < MAX_SAMPLES; index++, fputs("\n", file)) {
    for (int frame = HANDLER_FRAMES; frame < MAX_FRAMES && samples[index][frame]; frame++) {
      char *address = (char *)samples[index][frame] - (frame > HANDLER_FRAMES); /* Point into the call instruction. */
      if (!dladdr1(address, &info, (void **)&map, RTLD_DL_LINKMAP)) continue;
      int object_index = 0;
      while (object_index < object_count && objects[object_index] != map) object_index++;
      if (object_index == MAX_OBJECTS) continue;
      objects[object_index] = map, object_count += object_index == object_count;
      fprintf(file, "%d %ld ", object_index, (long)(address - map->l_addr));
    }
  }
  for (int object_index = 0; object_index < object_count; object_index++)
    fprintf(file, "%c%s", 0, *objects[object_index]->l_name ? objects[object_index]->l_name : program);
  fclose(file);
}
