/* Two time loops that print each step. Usage: stencils DIMENSIONS SIZE STEPS */
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

static void plane(int n, double (*a)[n], double (*b)[n]) {
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < n - 1; j++)
      b[i][j] = 0.2 * (a[i][j] + a[i - 1][j] + a[i + 1][j] + a[i][j - 1] + a[i][j + 1]);
}

static void cube(int n, double (*a)[n][n], double (*b)[n][n]) {
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < n - 1; j++)
      for (int k = 1; k < n - 1; k++)
        b[i][j][k] = 0.4 * a[i][j][k] + 0.1 * (a[i - 1][j][k] + a[i + 1][j][k] + a[i][j - 1][k] +
                                               a[i][j + 1][k] + a[i][j][k - 1] + a[i][j][k + 1]);
}

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return time.tv_sec + 1e-9 * time.tv_nsec;
}

int main(int argc, char **argv) {
  if (argc != 4) return 2;
  int dimensions = atoi(argv[1]), n = atoi(argv[2]), steps = atoi(argv[3]);
  long count = (long)n * n * (dimensions == 3 ? n : 1);
  double *a = malloc(count * sizeof *a), *b = calloc(count, sizeof *b), time;
  for (long at = 0; at < count; at++) a[at] = at % 17;
  for (int step = 0; step < steps; step++) {
    if (dimensions == 2) {
      plane(n, (void *)a, (void *)b);
      plane(n, (void *)b, (void *)a);
    } else {
      cube(n, (void *)a, (void *)b);
      cube(n, (void *)b, (void *)a);
    }
    time = now();
    printf("%.6f\n", time);
  }
  printf("%a\n", a[count / 2 + n / 2]);
}
