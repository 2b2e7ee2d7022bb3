/* Flow past a cylinder, by the lattice Boltzmann method on cells of nine speeds.
   Usage: channel_flow [rows] [steps] */
#include <stdio.h>
#include <stdlib.h>

typedef struct { float speeds[9]; } Cell;

static const int east[9] = {0, 1, 0, -1, 0, 1, -1, -1, 1}, north[9] = {0, 0, 1, 0, -1, 1, 1, -1, -1};
static const int opposite[9] = {0, 3, 4, 1, 2, 7, 8, 5, 6};
static const float weight[9] = {4 / 9.f, 1 / 9.f, 1 / 9.f, 1 / 9.f, 1 / 9.f,
                                1 / 36.f, 1 / 36.f, 1 / 36.f, 1 / 36.f};

static void stream(int nx, int ny, const Cell *cells, Cell *moved) {
  for (int y = 0; y < ny; y++)
    for (int x = 0; x < nx; x++)
      for (int k = 0; k < 9; k++) {
        int from_x = (x - east[k] + nx) % nx, from_y = (y - north[k] + ny) % ny;
        moved[y * nx + x].speeds[k] = cells[from_y * nx + from_x].speeds[k];
      }
}

static void collide(int count, const char *solid, const Cell *moved, Cell *cells, float omega) {
  for (int i = 0; i < count; i++) {
    if (solid[i]) {
      for (int k = 0; k < 9; k++) cells[i].speeds[k] = moved[i].speeds[opposite[k]];
      continue;
    }
    float density = 0, u = 0, v = 0;
    for (int k = 0; k < 9; k++) {
      density += moved[i].speeds[k];
      u += east[k] * moved[i].speeds[k];
      v += north[k] * moved[i].speeds[k];
    }
    u = u / density + 1e-5f, v /= density;
    for (int k = 0; k < 9; k++) {
      float along = east[k] * u + north[k] * v;
      float rest = weight[k] * density * (1 + 3 * along + 4.5f * along * along - 1.5f * (u * u + v * v));
      cells[i].speeds[k] = moved[i].speeds[k] + omega * (rest - moved[i].speeds[k]);
    }
  }
}

int main(int argc, char **argv) {
  int ny = argc > 1 ? atoi(argv[1]) : 200, steps = argc > 2 ? atoi(argv[2]) : 500, nx = 3 * ny;
  Cell *cells = malloc(sizeof(Cell) * nx * ny), *moved = malloc(sizeof(Cell) * nx * ny);
  char *solid = malloc(nx * ny);
  if (!cells || !moved || !solid) return 1;
  for (int y = 0; y < ny; y++)
    for (int x = 0; x < nx; x++) {
      int dx = x - nx / 4, dy = y - ny / 2;
      solid[y * nx + x] = y == 0 || y == ny - 1 || 64 * (dx * dx + dy * dy) < ny * ny;
      for (int k = 0; k < 9; k++) cells[y * nx + x].speeds[k] = weight[k];
    }
  for (int step = 0; step < steps; step++) {
    stream(nx, ny, cells, moved);
    collide(nx * ny, solid, moved, cells, 1.7f);
  }
  double flux = 0;
  for (int i = 0; i < nx * ny; i++) flux += cells[i].speeds[1] - cells[i].speeds[3];
  printf("mean flux %.5f\n", flux / nx / ny);
  return 0;
}
