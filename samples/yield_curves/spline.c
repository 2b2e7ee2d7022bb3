#include "spline.h"

#include <assert.h>

static double width[MAX_KNOTS], factor[MAX_KNOTS], curvature[MAX_KNOTS];

void spline_fit(int n, const double *x, const double *y) {
  assert(3 <= n && n <= MAX_KNOTS);
  for (int i = 0; i < n - 1; i++) width[i] = x[i + 1] - x[i];
  factor[0] = curvature[0] = curvature[n - 1] = 0;
  for (int i = 1; i < n - 1; i++) {
    double bend = 6 * ((y[i + 1] - y[i]) / width[i] - (y[i] - y[i - 1]) / width[i - 1]);
    double pivot = 2 * (width[i - 1] + width[i]) - width[i - 1] * factor[i - 1];
    factor[i] = width[i] / pivot;
    curvature[i] = (bend - width[i - 1] * curvature[i - 1]) / pivot;
  }
  for (int i = n - 2; i > 0; i--) curvature[i] -= factor[i] * curvature[i + 1];
}

double spline_integral(int n, const double *y) {
  double sum = 0;
  for (int i = 0; i < n - 1; i++) {
    double h = width[i];
    sum += h * (0.5 * (y[i] + y[i + 1]) - h * h * (curvature[i] + curvature[i + 1]) * (1 / 24.0));
  }
  return sum;
}
