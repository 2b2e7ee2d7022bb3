/* Under an address-space limit, the workers' stacks must leave room for a later malloc. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { ELEMENT_COUNT = 4000000, BUFFER_BYTES = 200000000 };
static double values[ELEMENT_COUNT];

int main(void) {
  for (int i = 0; i < ELEMENT_COUNT; i++) values[i] = sin(i);
  printf("%.6f\n", values[ELEMENT_COUNT - 1]);
  char *volatile buffer = malloc(BUFFER_BYTES);
  puts(buffer ? "malloc succeeded" : "malloc failed");
  return buffer == NULL;
}
