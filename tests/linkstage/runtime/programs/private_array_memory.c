/* Each iteration has a scratch array of 80 MB, which must not be copied for each vector lane. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { CASE_COUNT = 8, WORK_LENGTH = 10000000 };

int main(void) {
  double results[CASE_COUNT];
  for (int index = 0; index < CASE_COUNT; index++) {
    double *work = malloc(WORK_LENGTH * sizeof *work), sum = 0;
    work[0] = index;
    for (int i = 1; i < WORK_LENGTH; i++) work[i] = 0.5 * work[i - 1] + 1.0 / (i + index);
    for (int i = WORK_LENGTH - 1; i >= 0; i--) sum += work[i];
    results[index] = sum;
    free(work);
  }
  struct rusage usage;
  getrusage(RUSAGE_SELF, &usage);
  printf("%.17g %.17g\n", results[0], results[CASE_COUNT - 1]);
  fprintf(stderr, "peak resident memory: %ld MB\n", usage.ru_maxrss / 1024);
  return 0;
}
