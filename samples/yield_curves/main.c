/* The mean yield in each of many scenarios, from a spline through its quotes, day after day.
   Style: a library that keeps its work arrays, and its last result, in statics.
   Usage: yield_curves [scenarios] [days] */
#include <stdio.h>
#include <stdlib.h>

#include "spline.h"

int main(int argc, char **argv) {
  int scenarios = argc > 1 ? atoi(argv[1]) : 4000, days = argc > 2 ? atoi(argv[2]) : 400, knots = 60;
  double *terms = malloc(sizeof(double) * scenarios * knots);
  double *yields = malloc(sizeof(double) * scenarios * knots);
  double *means = calloc(scenarios, sizeof(double));
  if (scenarios < 1 || !terms || !yields || !means) return 1;
  for (int s = 0; s < scenarios; s++)
    for (int k = 0; k < knots; k++) {
      terms[s * knots + k] = 0.25 * k + 0.004 * k * k + 0.001 * (s % 90);
      yields[s * knots + k] = 0.02 + 0.0003 * k + 0.0001 * ((s * 7 + k * k) % 23);
    }

  for (int day = 0; day < days; day++) {
    for (int s = 0; s < scenarios; s++) {
      double *x = terms + s * knots, *y = yields + s * knots;
      spline_fit(knots, x, y);
      means[s] = spline_integral(knots, y) / (x[knots - 1] - x[0]);
      for (int k = 0; k < knots; k++) y[k] += 0.002 * (means[s] - y[k]);
    }
    if (day % 100 == 0) printf("day %3d: %.10e\n", day, means[day % scenarios]);
  }
  double total = 0;
  for (int s = 0; s < scenarios; s++) total += means[s];
  printf("mean yield %.10e\n", total / scenarios);
  return 0;
}
