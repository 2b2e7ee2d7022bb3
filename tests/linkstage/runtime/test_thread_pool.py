"""The run time's thread pool in programs that have their own threads or MPI ranks."""

import os
from pathlib import Path

from tests.support.programs import FORCED_OPTIONS, compare_builds, run_command, run_with_stats

PTHREAD_PROGRAM = r"""
#include <pthread.h>
#include <stdio.h>
static void *work(void *array) {
  double *a = array;
  for (int round = 0; round < 300; round++) {
    for (int i = 0; i < 5000; i++) a[i] = a[i] * 0.5 + i;
    fflush(stdout);
  }
  return 0;
}
static double arrays[4][5000];
int main(void) {
  pthread_t threads[4];
  for (int t = 0; t < 4; t++) pthread_create(&threads[t], 0, work, arrays[t]);
  for (int t = 0; t < 4; t++) pthread_join(threads[t], 0);
  fwrite(arrays, 1, sizeof arrays, stdout);
  fflush(stdout);
  LAST;
}
"""


def test_user_threads_enter_region_concurrently(working_directory):
    Path("main.c").write_text(PTHREAD_PROGRAM.replace("LAST", ""))
    result = compare_builds("-O2", "-pthread", "main.c")
    assert (result.sum_counter("runs"), result.max_threads) == (1200, 5)


def test_process_exits_with_last_user_thread(working_directory):
    Path("main.c").write_text(PTHREAD_PROGRAM.replace("LAST", "pthread_exit(0)"))
    run_command("sdfg-cc", "-O2", *FORCED_OPTIONS, "-pthread", "main.c")
    assert run_with_stats("./a.out").max_threads == 2


def test_local_mpi_ranks_divide_cores(working_directory):
    Path("main.c").write_text(PTHREAD_PROGRAM.replace("LAST", ""))
    run_command("sdfg-cc", "-O2", *FORCED_OPTIONS, "-pthread", "main.c")
    assert (
        run_with_stats("./a.out", thread_count="", MPI_LOCALNRANKS=os.cpu_count()).max_threads == 1
    )
