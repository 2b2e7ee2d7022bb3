/* Gauss-Seidel sweeps, whose skewed copy of 256 MB exceeds an address-space limit that the baseline
   build satisfies. */
#include <stdio.h>

enum { GRID_SIZE = 4000, SWEEP_COUNT = 8 };
static double grid[GRID_SIZE][GRID_SIZE];

int main(void) {
  for (int i = 0; i < GRID_SIZE; i++)
    for (int j = 0; j < GRID_SIZE; j++) grid[i][j] = (i * 7 + j * 3) % 11;
  for (int sweep = 0; sweep < SWEEP_COUNT; sweep++)
    for (int i = 1; i < GRID_SIZE - 1; i++)
      for (int j = 1; j < GRID_SIZE - 1; j++)
        grid[i][j] = 0.25 * (grid[i - 1][j] + grid[i + 1][j] + grid[i][j - 1] + grid[i][j + 1]);
  printf("%.17g\n", grid[GRID_SIZE / 2][GRID_SIZE / 2]);
  return 0;
}
