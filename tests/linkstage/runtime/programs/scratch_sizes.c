/* Scratch arrays whose sizes are constant, depend on the index, or come from memory. With an argument,
   the program first limits its address space, so that per-thread copies do not fit. */
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>

enum { ROW_COUNT = 24 };
static double results[ROW_COUNT];
static int lengths[ROW_COUNT];

static inline double sum_recurrence(double *work, int length, int row) {
  double sum = 0;
  work[0] = row;
  for (int i = 1; i < length; i++) work[i] = 0.5 * work[i - 1] + 1.0 / (i + row);
  for (int i = length - 1; i >= 0; i--) sum += work[i];
  return sum;
}

static void print_results(void) { fwrite(results, 1, sizeof results, stdout); }

int main(int argument_count, char **arguments) {
  volatile int opaque_length = 1 << 19;
  const int length = opaque_length;
  for (volatile int row = 0; row < ROW_COUNT; row++) lengths[row] = 1 + length / (1 + row * 7 % ROW_COUNT);
  print_results();
  if (argument_count > 1) {
    long page_count;
    fscanf(fopen("/proc/self/statm", "r"), "%ld", &page_count);
    const long limit = 4096 * page_count + atol(arguments[1]);
    setrlimit(RLIMIT_AS, &(struct rlimit){limit, limit});
  }
  for (int row = 0; row < ROW_COUNT; row++) {
    double work[length];
    results[row] = sum_recurrence(work, length, row);
  }
  print_results();
  for (int row = 0; row < ROW_COUNT; row++) {
    double work[1 + row * 20000];
    results[row] = sum_recurrence(work, 1 + row * 20000, row);
  }
  print_results();
  for (int row = 0; row < ROW_COUNT; row++) {
    const int row_length = lengths[row];
    double work[row_length];
    results[row] = sum_recurrence(work, row_length, row);
  }
  print_results();
  /* This size is known only once the iteration has begun. */
  for (int row = 0; row < ROW_COUNT; row++) {
    lengths[row] = lengths[row] / 2 + 1;
    const int row_length = lengths[row];
    double work[row_length];
    results[row] = sum_recurrence(work, row_length, row);
  }
  print_results();
}
