/* factor_model in one routine, to compare with. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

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
        for (int d = 0; d < days; d++)
          scores[f * days + d] += weights[f * assets + a] * returns[a * days + d];
    }
    for (int f = 0; f < factors; f++)
      for (int a = 0; a < assets; a++) {
        double sum = 0;
        for (int d = 0; d < days; d++) sum += returns[a * days + d] * scores[f * days + d];
        weights[f * assets + a] = sum;
      }
    double squares = 0;
    for (int a = 0; a < assets; a++) squares += weights[a] * weights[a];
    length = sqrt(squares);
    for (int i = 0; i < assets * factors; i++) weights[i] /= length;
  }
  printf("largest eigenvalue %.10e\nlast weight %.10e\n", length, weights[assets * factors - 1]);
  return 0;
}
