/* The area of a Julia set, from the escape time of each pixel.
   Usage: escape_times [pixels per side] [most iterations] */
#include <stdio.h>
#include <stdlib.h>

static int escape_time(double x, double y, int limit) {
  int count = 0;
  while (count < limit && x * x + y * y <= 4) {
    double next = x * x - y * y - 0.123;
    y = 2 * x * y + 0.745;
    x = next;
    count++;
  }
  return count;
}

int main(int argc, char **argv) {
  int side = argc > 1 ? atoi(argv[1]) : 1600, limit = argc > 2 ? atoi(argv[2]) : 1000;
  int *image = malloc(sizeof(int) * side * side);
  if (!image) return 1;
  for (int row = 0; row < side; row++)
    for (int column = 0; column < side; column++)
      image[row * side + column] = escape_time(3.0 * column / side - 1.5, 3.0 * row / side - 1.5, limit);
  long inside = 0;
  for (int i = 0; i < side * side; i++) inside += image[i] == limit;
  printf("area %.4f\n", 9.0 * inside / side / side);
  return 0;
}
