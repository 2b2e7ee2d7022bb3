"""A generator of random time loops that interleave device kernels with host statements."""

import random

KERNELS = """\
void smooth(int n, const double *from, double *to) {
  for (int i = 1; i < n - 1; i++) to[i] = 0.25 * (from[i - 1] + from[i + 1]) + 0.5 * from[i];
}
void scale(int n, double *a, double by) { for (int i = 0; i < n; i++) a[i] *= by; }
void every_other(int n, double *a) { for (int i = 0; i < n; i += 2) a[i] += 0.125; }
double total(int n, const double *a) {
  double sum = 0;
  for (int i = 0; i < n; i++) sum += a[i];
  return sum;
}
void poke(double *a, int at) { a[at] += 3; }
double table[300];
void age(void) { for (int i = 0; i < 300; i++) table[i] = table[i] * 0.5 + i; }
"""
_MAIN = """\
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
void smooth(int, const double *, double *), scale(int, double *, double);
void every_other(int, double *), poke(double *, int), age(void);
double total(int, const double *);
extern double table[300];
static void dump(const double *a) { printf("%a %a\\n", a[1], a[17]); }
static void tell(int step) { printf("step %d\\n", step); }
static __attribute__((noinline)) void advance(int n, double *a, double *b, int *limits) {
  double kept = 0, *other;
  for (int t = 0; t < STEPS; t++) {
BODY
  }
  printf("%a %a\\n", kept, a[3]);
}
int main(int argc, char **argv) {
  int n = 299 + argc, *limits = calloc(n, sizeof(int));
  double *a = calloc(n, sizeof *a), *b = calloc(n, sizeof *b);
  for (volatile int i = 0; i < n; i++) a[i] = i % 7, b[i] = i % 5, limits[i] = 7;
  advance(n, a, b, limits);
  for (int i = 0; i < n; i++) printf("%a %a %a %d\\n", a[i], b[i], table[i], limits[i]);
}
"""
_DEVICE_STATEMENTS = (
    "smooth(n, {x}, {y});",
    "scale(n, {x}, 0.75);",
    "scale(n / 2, {x} + {k}, 1.5);",
    "every_other(n, {x});",
    "age();",
    "for (int i = 0; i < n; i++) {x}[i] += {y}[i] * table[i] / 512;",
    "for (int i = 0; i < n; i++) limits[i] = 4 + (t + i) % 4;",
    "memcpy({x}, {y}, n * sizeof *a);",
)
_HOST_STATEMENTS = (
    'printf("%d\\n", t);',
    'printf("%a\\n", {x}[{k}]);',
    'printf("%a\\n", {x}[limits[{k}]] + table[t]);',
    'printf("%a\\n", t % 2 ? {x}[t] : 0.0);',
    "{x}[{k}] = t;",
    "{x}[t + 1] += {y}[{k}];",
    "{x}[2] = {y}[2] = {x}[3];",
    "kept += total(n, {x});",
    "({x}[5] = 1, kept += total(n, {x}));",
    "poke({x}, {k});",
    "dump({x});",
    "tell(t), clock();",
    "other = a; a = b; b = other;",
    "{{ double first = {x}[{k}]; kept += first; }}",
    "{{ double own[300]; memcpy(own, {x}, sizeof own); scale(300, own, 3); kept += own[9]; }}",
    "for (int i = 1; i < 9; i++) {x}[i] += {x}[i - 1] / 4;",
    "for (int i = {k}; i < n - 9; i++) {x}[i] += {x}[i - 1] / 4 - {y}[i + 9];",
    "for (int i = 1; i < n; i++) {y}[{k}] = {y}[{k}] / 2 + {x}[i];",
    "fwrite({x} + {k}, 8, t, stdout);",
    "if ({x}[{k}] > 40) break;",
    "if (t == 5) return;",
    "if (t == 2) continue;",
)
_CONTROL_TEMPLATES = (
    "if (t % 2) {{ {} }}",
    'if (limits[1] > 5) {{ {} }} else puts("no");',
    "for (int inner = 0; inner < 2; inner++) {{ {} fflush(stdout); }}",
)


def generate_program(seed):
    rng = random.Random(seed)

    def generate_statements(count, depth):
        for _ in range(count):
            x, y = rng.sample("ab", 2)
            if depth < 2 and rng.random() < 0.2:
                yield rng.choice(_CONTROL_TEMPLATES).format(
                    " ".join(generate_statements(rng.randint(1, 3), depth + 1))
                )
            else:
                templates = _DEVICE_STATEMENTS if rng.random() < 0.5 else _HOST_STATEMENTS
                yield rng.choice(templates).format(x=x, y=y, k=rng.randint(1, 20))

    body = ["smooth(n, a, b);", 'printf("%d\\n", t);', *generate_statements(rng.randint(3, 7), 0)]
    main = _MAIN.replace("STEPS", rng.choice(("7", "limits[0]"))).replace("BODY", "\n".join(body))
    return {"main.c": main, "kernels.c": KERNELS}
