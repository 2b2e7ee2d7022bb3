/* Prints the run time's thread count on a mock system with 64 CPUs. Its files are below the working
   directory, and the variable MASK_<pid> holds a process's CPUs as `first-last`; pid 0 is this one. */
#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "sdfg.h"

int __wrap_open(const char *path, int flags) { return openat(AT_FDCWD, path + 1, flags); }

pid_t __wrap_getppid(void) { return 100; }

long __real_sysconf(int name);
long __wrap_sysconf(int name) { return name == _SC_NPROCESSORS_ONLN ? 64 : __real_sysconf(name); }

int __wrap_sched_getaffinity(pid_t process, size_t bytes, cpu_set_t *mask) {
  char name[32];
  int first = 0, last = 63;
  sprintf(name, "MASK_%d", process);
  sscanf(getenv(name) ?: "", "%d-%d", &first, &last);
  CPU_ZERO_S(bytes, mask);
  while (first <= last) CPU_SET_S(first++, bytes, mask);
  return 0;
}

int main(int argument_count, char **arguments) {
  if (argument_count == 1) return printf("%ld", sdfg_threads()), 0;
  const sdfg_scratch *scratch = sdfg_reserve_scratch(atol(arguments[1]), atol(arguments[1]));
  printf("%ld", scratch ? scratch->thread_count : 0);
}
