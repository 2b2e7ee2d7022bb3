/* phase_front in one routine and without work arrays, to compare with. */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
  int n = argc > 1 ? atoi(argv[1]) : 1000000, steps = argc > 2 ? atoi(argv[2]) : 200;
  double *u = calloc(n + 2, sizeof *u), *half = calloc(n + 2, sizeof *half);
  if (n < 1 || !u || !half) return 1;
  for (int i = 1; i <= n; i++) u[i] = (i % 97 * 31 + i % 1009) % 101 / 500.0 - 0.1;

  for (int step = 1; step <= steps; step++) {
    for (int i = 1; i <= n; i++)
      half[i] = u[i] + 0.1 * (u[i - 1] + u[i + 1] - u[i] - u[i] * u[i] * u[i]);
    for (int i = 1; i <= n; i++)
      u[i] = u[i] + 0.2 * (half[i - 1] + half[i + 1] - half[i] - half[i] * half[i] * half[i]);
    if (step % 50 == 0 || step == steps) {
      double sum = 0;
      for (int i = 1; i <= n; i++) sum += u[i];
      printf("step %4d: mean %.10e\n", step, sum / n);
    }
  }
  return 0;
}
