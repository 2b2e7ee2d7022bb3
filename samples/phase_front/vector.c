#include "vector.h"

#include <stdio.h>
#include <stdlib.h>

static void bad_length(int n, const char *routine) {
  fprintf(stderr, "%s: the length is %d\n", routine, n);
  exit(1);
}

void vec_sum(int n, double *z, const double *x, const double *y) {
  if (n < 0) bad_length(n, "vec_sum");
  for (int i = 0; i < n; i++) z[i] = x[i] + y[i];
}

void vec_product(int n, double *z, const double *x, const double *y) {
  if (n < 0) bad_length(n, "vec_product");
  for (int i = 0; i < n; i++) z[i] = x[i] * y[i];
}

void vec_combine(int n, double *z, double a, const double *x, double b, const double *y) {
  if (n < 0) bad_length(n, "vec_combine");
  for (int i = 0; i < n; i++) z[i] = a * x[i] + b * y[i];
}

double vec_mean(int n, const double *x) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += x[i];
  return sum / n;
}
