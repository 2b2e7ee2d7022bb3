/* Finds the closest of several recordings to a query, by dynamic time warping.
   Usage: signal_match [length] [recordings] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

static double least(double a, double b, double c) {
  double m = a < b ? a : b;
  return m < c ? m : c;
}

static double warp(int n, const double *x, const double *y, double **cost) {
  for (int i = 0; i <= n; i++) cost[i][0] = cost[0][i] = HUGE_VAL;
  cost[0][0] = 0;
  for (int i = 1; i <= n; i++)
    for (int j = 1; j <= n; j++) {
      double gap = x[i - 1] - y[j - 1];
      cost[i][j] = gap * gap + least(cost[i - 1][j], cost[i][j - 1], cost[i - 1][j - 1]);
    }
  return sqrt(cost[n][n]);
}

int main(int argc, char **argv) {
  int n = argc > 1 ? atoi(argv[1]) : 1200, recordings = argc > 2 ? atoi(argv[2]) : 400, best = 0;
  double *query = malloc(n * sizeof *query), *signal = malloc(n * sizeof *signal);
  double **cost = malloc((n + 1) * sizeof *cost), shortest = HUGE_VAL;
  for (int i = 0; i <= n; i++) cost[i] = malloc((n + 1) * sizeof **cost);
  for (int i = 0; i < n; i++) query[i] = sin(0.03 * i) + 0.3 * sin(0.11 * i);
  for (int r = 0; r < recordings; r++) {
    for (int i = 0; i < n; i++) signal[i] = sin(0.02 * i + 5e-5 * r * i) + 0.3 * sin(0.1 * i + r);
    double distance = warp(n, query, signal, cost);
    if (distance < shortest) shortest = distance, best = r;
  }
  printf("recording %d, at a distance of %.8e\n", best, shortest);
  return 0;
}
