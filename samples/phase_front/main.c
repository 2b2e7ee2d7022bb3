/* Fronts between two phases, by the Allen-Cahn equation and the midpoint rule.
   Style: every formula is a chain of calls to a vector library, through work arrays.
   Usage: phase_front [points] [steps] */
#include <stdio.h>
#include <stdlib.h>

#include "vector.h"

/* next = from + dt * (u'' + u - u^3). The fields have one boundary point at each end. */
static void advance(int n, double *next, const double *from, const double *u, double dt,
                    double *rate, double *cube) {
  vec_sum(n, rate, u, u + 2);
  vec_combine(n, rate, 1, rate, -1, u + 1);
  vec_product(n, cube, u + 1, u + 1);
  vec_product(n, cube, cube, u + 1);
  vec_combine(n, rate, 1, rate, -1, cube);
  vec_combine(n, next + 1, 1, from + 1, dt, rate);
}

int main(int argc, char **argv) {
  int n = argc > 1 ? atoi(argv[1]) : 1000000, steps = argc > 2 ? atoi(argv[2]) : 200;
  double *u = calloc(n + 2, sizeof *u), *half = calloc(n + 2, sizeof *half);
  double *rate = malloc(n * sizeof *rate), *cube = malloc(n * sizeof *cube);
  if (n < 1 || !u || !half || !rate || !cube) return 1;
  for (int i = 1; i <= n; i++) u[i] = (i % 97 * 31 + i % 1009) % 101 / 500.0 - 0.1;

  for (int step = 1; step <= steps; step++) {
    advance(n, half, u, u, 0.1, rate, cube);
    advance(n, u, u, half, 0.2, rate, cube);
    if (step % 50 == 0 || step == steps) printf("step %4d: mean %.10e\n", step, vec_mean(n, u + 1));
  }
  return 0;
}
