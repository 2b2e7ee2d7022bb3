/* Times common kernels at sizes from tiny to large, to find any size at which a build is slower. It prints
   the nanoseconds of one call. Usage: sizes [size ...] */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#define FOR_RANGE(i, start, stop) for (int i = start; i < stop; i++)
#define ELEMENT(a, i, j) a[(i) * n + (j)]
#define KERNEL(name) static void run_##name(int n, double *a, double *b, double *c)

KERNEL(axpy) {
  FOR_RANGE(i, 0, n) c[i] = 0.5 * c[i] + a[i];
}
KERNEL(times_vector) {
  FOR_RANGE(i, 0, n) {
    double s = 0;
    FOR_RANGE(j, 0, n) s += ELEMENT(a, i, j) * b[j];
    c[i] = s;
  }
}
KERNEL(product) {
  FOR_RANGE(i, 0, n)
    FOR_RANGE(k, 0, n)
      FOR_RANGE(j, 0, n) ELEMENT(c, i, j) += ELEMENT(a, i, k) * ELEMENT(b, k, j);
}
KERNEL(jacobi) {
  FOR_RANGE(t, 0, 4) {
    FOR_RANGE(i, 1, n - 1)
      FOR_RANGE(j, 1, n - 1)
        ELEMENT(c, i, j) =
            (ELEMENT(b, i - 1, j) + ELEMENT(b, i + 1, j) + ELEMENT(b, i, j - 1) + ELEMENT(b, i, j + 1)) / 4;
    FOR_RANGE(i, 1, n - 1)
      FOR_RANGE(j, 1, n - 1) ELEMENT(b, i, j) = ELEMENT(c, i, j);
  }
}
KERNEL(seidel) {
  FOR_RANGE(i, 1, n - 1)
    FOR_RANGE(j, 1, n - 1)
      ELEMENT(b, i, j) =
          (ELEMENT(b, i - 1, j) + ELEMENT(b, i + 1, j) + ELEMENT(b, i, j - 1) + ELEMENT(b, i, j + 1)) / 4;
}
KERNEL(factor) {
  FOR_RANGE(i, 0, n * n) c[i] = a[i];
  FOR_RANGE(k, 0, n)
    FOR_RANGE(i, k + 1, n) {
      ELEMENT(c, i, k) /= ELEMENT(c, k, k);
      FOR_RANGE(j, k + 1, n) ELEMENT(c, i, j) -= ELEMENT(c, i, k) * ELEMENT(c, k, j);
    }
}
KERNEL(solve) {
  FOR_RANGE(i, 0, n) {
    double s = b[i];
    FOR_RANGE(k, 0, i) s -= ELEMENT(a, i, k) * c[k];
    c[i] = s / ELEMENT(a, i, i);
  }
}
KERNEL(roots) {
  FOR_RANGE(i, 0, n) {
    double x = 9;
    while (fabs(x * x - b[i]) > 1e-9) x = (x + b[i] / x) / 2;
    c[i] = x;
  }
}

static double get_nanoseconds(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return 1e9 * time.tv_sec + time.tv_nsec;
}

#define ENTRY(name) {#name, run_##name}
static volatile const struct {
  const char *name;
  void (*run)(int, double *, double *, double *);
} kernels[] = {ENTRY(axpy),   ENTRY(times_vector), ENTRY(product), ENTRY(jacobi),
               ENTRY(seidel), ENTRY(factor),       ENTRY(solve),   ENTRY(roots)};

int main(int argc, char **argv) {
  FOR_RANGE(argument_index, 1, argc)
    FOR_RANGE(k, 0, (int)(sizeof kernels / sizeof *kernels)) {
      int n = atoi(argv[argument_index]);
      double *a = calloc(3 * n * n, sizeof *a), *b = a + n * n, *c = b + n * n, best_time = HUGE_VAL;
      FOR_RANGE(i, 0, n * n) a[i] = i % 7 + 9.0 * n * (i % (n + 1) == 0), b[i] = 1 + i % 5;
      long call_count = 1;
      for (double first_start = get_nanoseconds(), start = first_start; start - first_start < 4e7 || isinf(best_time);
           start = get_nanoseconds()) {
        for (long call = 0; call < call_count; call++) kernels[k].run(n, a, b, c);
        double elapsed = get_nanoseconds() - start;
        if (elapsed < 2e6)
          call_count *= 2;
        else
          best_time = fmin(best_time, elapsed / call_count);
      }
      printf("%s %d %.1f\n", kernels[k].name, n, best_time);
      free(a);
    }
  return 0;
}
