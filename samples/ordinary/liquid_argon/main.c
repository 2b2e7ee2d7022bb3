/* Lennard-Jones atoms in a periodic box, with each pair visited once.
   Usage: liquid_argon [atoms] [steps] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#define MAX_ATOMS 8000
static double position[MAX_ATOMS][3], velocity[MAX_ATOMS][3], force[MAX_ATOMS][3], box;
static int atoms;

static double compute_forces(double cutoff) {
  double energy = 0;
  for (int i = 0; i < atoms; i++) force[i][0] = force[i][1] = force[i][2] = 0;
  for (int i = 0; i < atoms - 1; i++)
    for (int j = i + 1; j < atoms; j++) {
      double apart[3], r2 = 0;
      for (int k = 0; k < 3; k++) {
        apart[k] = position[i][k] - position[j][k];
        apart[k] -= box * rint(apart[k] / box);
        r2 += apart[k] * apart[k];
      }
      if (r2 < cutoff * cutoff) {
        double s6 = 1 / (r2 * r2 * r2), push = 48 * s6 * (s6 - 0.5) / r2;
        energy += 4 * s6 * (s6 - 1);
        for (int k = 0; k < 3; k++) {
          force[i][k] += push * apart[k];
          force[j][k] -= push * apart[k];
        }
      }
    }
  return energy;
}

int main(int argc, char **argv) {
  atoms = argc > 1 ? atoi(argv[1]) : 2744;
  int steps = argc > 2 ? atoi(argv[2]) : 60, side = 1;
  if (atoms > MAX_ATOMS) return 1;
  while (side * side * side < atoms) side++;
  box = 1.1 * side;
  for (int i = 0; i < atoms; i++)
    for (int k = 0, rest = i; k < 3; k++, rest /= side) {
      position[i][k] = 1.1 * (rest % side);
      velocity[i][k] = (i * (31 + 6 * k) % 101) / 50.0 - 1;
    }
  for (int step = 1; step <= steps; step++) {
    double energy = compute_forces(2.5);
    for (int i = 0; i < atoms; i++)
      for (int k = 0; k < 3; k++) {
        velocity[i][k] += 0.004 * force[i][k];
        position[i][k] += 0.004 * velocity[i][k];
      }
    if (step % 20 == 0 || step == steps) printf("step %3d: potential %.8e\n", step, energy / atoms);
  }
  return 0;
}
