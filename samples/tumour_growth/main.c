/* Grows a tumour on a square of tissue. The model is in kernels.py, and the time loop is here.
   Usage: tumour_growth [size [steps]] */
#include <stdio.h>
#include <stdlib.h>

#include "kernels.h"

int main(int argc, char **argv) {
  int n = argc > 1 ? atoi(argv[1]) : 1500, steps = argc > 2 ? atoi(argv[2]) : 300;
  if (n < 3 || n > 40000) return fputs("the size must be from 3 to 40000\n", stderr), 2;
  double *cells = calloc((size_t)n * n, sizeof *cells), *rate = calloc((size_t)n * n, sizeof *rate);
  if (!cells || !rate) return fputs("out of memory\n", stderr), 1;
  for (int i = 1; i < n - 1; i++)
    for (int j = 1; j < n - 1; j++) cells[i * n + j] = (i * 31 + j * 17) % 997 ? 1e-6 : 0.5;

  for (int step = 0; step < steps; step++) {
    growth_rate(cells, rate, 1.0, 0.12, n, n);
    for (int i = 1; i < n - 1; i++)
      for (int j = 1; j < n - 1; j++) cells[i * n + j] += 0.2 * rate[i * n + j];
  }

  double mass = 0;
  for (int at = 0; at < n * n; at++) mass += cells[at];
  printf("mass %.17g, visible in %ld places\n", mass, (long)visible_cells(cells, 0.16, n, n));
  free(cells), free(rate);
  return 0;
}
