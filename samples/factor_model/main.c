/* Power steps towards the main factors of a table of returns.
   Style: C loops around Fortran's axpy and dot, on the columns of flat matrices.
   Usage: factor_model [assets] [steps] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

void axpy_(int *n, double *a, double *x, int *incx, double *y, int *incy);
double dot_(int *n, double *x, int *incx, double *y, int *incy);

static void axpy(int n, double a, double *x, double *y) {
  int one = 1;
  axpy_(&n, &a, x, &one, y, &one);
}

static double dot(int n, double *x, double *y) {
  int one = 1;
  return dot_(&n, x, &one, y, &one);
}

int main(int argc, char **argv) {
  int assets = argc > 1 ? atoi(argv[1]) : 900, steps = argc > 2 ? atoi(argv[2]) : 8;
  int days = 2 * assets, factors = assets / 3;
  double *returns = malloc(sizeof(double) * days * assets);
  double *weights = malloc(sizeof(double) * assets * factors);
  double *scores = malloc(sizeof(double) * days * factors), length = 0;
  if (assets < 3 || !returns || !weights || !scores) return 1;
  for (int i = 0; i < days * assets; i++) returns[i] = (i % 1013 * 37 + i % 89) % 211 / 105.0 - 1;
  for (int i = 0; i < assets * factors; i++) weights[i] = i % 17 / 16.0;

  for (int step = 0; step < steps; step++) {
    for (int f = 0; f < factors; f++) {
      for (int d = 0; d < days; d++) scores[f * days + d] = 0;
      for (int a = 0; a < assets; a++)
        axpy(days, weights[f * assets + a], returns + a * days, scores + f * days);
    }
    for (int f = 0; f < factors; f++)
      for (int a = 0; a < assets; a++)
        weights[f * assets + a] = dot(days, returns + a * days, scores + f * days);
    length = sqrt(dot(assets, weights, weights));
    for (int i = 0; i < assets * factors; i++) weights[i] /= length;
  }
  printf("largest eigenvalue %.10e\nlast weight %.10e\n", length, weights[assets * factors - 1]);
  return 0;
}
