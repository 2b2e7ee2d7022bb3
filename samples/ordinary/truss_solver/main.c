/* Conjugate gradients with a diagonal preconditioner, on a sparse stiffness matrix.
   Usage: truss_solver [nodes per side] [iterations] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

typedef struct { int rows, *start, *column; double *value, *diagonal; } Matrix;

static void multiply(const Matrix *a, const double *x, double *y) {
  for (int row = 0; row < a->rows; row++) {
    double sum = 0;
    for (int at = a->start[row]; at < a->start[row + 1]; at++) sum += a->value[at] * x[a->column[at]];
    y[row] = sum;
  }
}

static double dot(int n, const double *x, const double *y) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += x[i] * y[i];
  return sum;
}

static Matrix assemble(int side) {
  int n = side * side * side, count = 0;
  Matrix a = {n, malloc(sizeof(int) * (n + 1)), malloc(sizeof(int) * 27 * n),
              malloc(sizeof(double) * 27 * n), malloc(sizeof(double) * n)};
  for (int row = 0; row < n; row++) {
    a.start[row] = count;
    a.diagonal[row] = 26.01 + row % 7 * 0.01;
    for (int near = 0; near < 27; near++) {
      int x = row % side + near % 3 - 1, y = row / side % side + near / 3 % 3 - 1;
      int z = row / side / side + near / 9 - 1;
      if (x < 0 || y < 0 || z < 0 || x >= side || y >= side || z >= side) continue;
      a.column[count] = (z * side + y) * side + x;
      a.value[count++] = near == 13 ? a.diagonal[row] : -1;
    }
  }
  a.start[n] = count;
  return a;
}

int main(int argc, char **argv) {
  int side = argc > 1 ? atoi(argv[1]) : 40, iterations = argc > 2 ? atoi(argv[2]) : 40;
  Matrix a = assemble(side);
  int n = a.rows;
  double *x = calloc(5 * n, sizeof *x), *r = x + n, *z = r + n, *p = z + n, *q = p + n;
  for (int load = 1; load <= 25; load++) {
    for (int i = 0; i < n; i++) x[i] = 0, r[i] = 1 + i % (load + 2), p[i] = z[i] = r[i] / a.diagonal[i];
    double rho = dot(n, r, z);
    for (int iteration = 0; iteration < iterations; iteration++) {
      multiply(&a, p, q);
      double alpha = rho / dot(n, p, q), before = rho;
      for (int i = 0; i < n; i++) x[i] += alpha * p[i];
      for (int i = 0; i < n; i++) r[i] -= alpha * q[i];
      for (int i = 0; i < n; i++) z[i] = r[i] / a.diagonal[i];
      rho = dot(n, r, z);
      if (rho < 1e-20) break;
      for (int i = 0; i < n; i++) p[i] = z[i] + rho / before * p[i];
    }
    if (load % 5 == 0) printf("load %2d: displacement %.8e\n", load, sqrt(dot(n, x, x)));
  }
  return 0;
}
