/* A made-up fluid with a liquid and a vapour branch, one state at a time. */
#include <math.h>

static struct { double stiffness, boiling_density, gamma; } fluid;

void set_fluid(double stiffness, double boiling_density, double gamma) {
  fluid.stiffness = stiffness, fluid.boiling_density = boiling_density, fluid.gamma = gamma;
}

double pressure(double density) {
  double ratio = density / fluid.boiling_density;
  if (ratio > 1) return 1 + fluid.stiffness * (ratio * ratio - 1) / (1 + 0.1 * ratio);
  return ratio * sqrt(ratio);
}

double sound_speed(double density) { return sqrt(fluid.gamma * pressure(density) / density); }
