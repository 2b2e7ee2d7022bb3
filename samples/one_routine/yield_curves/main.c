/* yield_curves in one routine, to compare with. */
#include <stdio.h>
#include <stdlib.h>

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
      double width[256], factor[256], curvature[256];
      for (int i = 0; i < knots - 1; i++) width[i] = x[i + 1] - x[i];
      factor[0] = curvature[0] = curvature[knots - 1] = 0;
      for (int i = 1; i < knots - 1; i++) {
        double bend = 6 * ((y[i + 1] - y[i]) / width[i] - (y[i] - y[i - 1]) / width[i - 1]);
        double pivot = 2 * (width[i - 1] + width[i]) - width[i - 1] * factor[i - 1];
        factor[i] = width[i] / pivot;
        curvature[i] = (bend - width[i - 1] * curvature[i - 1]) / pivot;
      }
      for (int i = knots - 2; i > 0; i--) curvature[i] -= factor[i] * curvature[i + 1];
      double sum = 0;
      for (int i = 0; i < knots - 1; i++) {
        double h = width[i];
        sum += h * (0.5 * (y[i] + y[i + 1])
                    - h * h * (curvature[i] + curvature[i + 1]) * (1 / 24.0));
      }
      means[s] = sum / (x[knots - 1] - x[0]);
      for (int k = 0; k < knots; k++) y[k] += 0.002 * (means[s] - y[k]);
    }
    if (day % 100 == 0) printf("day %3d: %.10e\n", day, means[day % scenarios]);
  }
  double total = 0;
  for (int s = 0; s < scenarios; s++) total += means[s];
  printf("mean yield %.10e\n", total / scenarios);
  return 0;
}
