"""A generator of randomly mutated factorizations and in-place sweeps, many of which are illegal to
reorder.
"""

import random
import re

# In `<a|b>`, the first alternative is the unmutated one.
NEST_TEMPLATES = (
    """F(i, 1, n) { F(j, 1, <i|i + 1>) { F(k, 1, <j|j + 1|i|PART(j)>) A(i, j) -= A(i, k) *
           <A(k, j)|A(j, k)|B(k, j)>;
                      A(i, j) /= <A(j, j)|A(i, i)|A(j + 1, j)>; }
         F(j, <i|i + 1|i - 1>, n) F(k, 1, <i|i + 1>) A(i, j) -= A(i, k) * <A(k, j)|A(k - 1, j)>;
           }""",
    """F(k, 1, n) { F(i, <k + 1|k>, n) A(i, k) /= <A(k, k)|A(k, k + 1)|A(i, i)>;
         F(j, <k + 1|k|1>, n) F(i, <k + 1|k + 2|j>, <n|n - PART(k)>)
           A(i, j) -= A(i, k) * <A(k, j)|A(j, k)>; }""",
    """F(k, 1, n) F(i, <k + 1|k|1>, n) { double f = A(i, k) / <A(k, k)|B(k, k)>;
         F(j, <k|k + 1|1>, n) A(i, j) -= f * <A(k, j)|B(k, j)>; B(i, 0) -= f *
           <B(k, 0)|B(i - 1, 0)>; }""",
    """F(i, 1, n) F(j, 1, <n|i>) { double t = <B(i, j)|B(i - 1, j)|B(i, j - 1)|0>;
         F(k, 1, <i|i + 1|j>) t -= A(i, k) * <B(k, j)|B(j, k)>; B(i, j) = <t|t + B(i, j)> /
           A(i, i); }""",
    """F(i, 1, n) { double t = B(0, i); F(k, <1|i / 2|PART(i)>, <i|i + 1|i + 2>)
           t -= A(i, k) * B(0, <k|k - 1|k + 1>);
         B(0, <i|i + 1>) = t / A(i, i); }""",
    """<|F(t, 0, 5)|F(t, 0, 5)> F(i, 2, n - 1) F(j, <2|i|2 + PART(i)>, <n - 1|i|PART(i)>)
         A(i, j) = (A(i - 1, j + <0|1|2>) + A(i, j - <1|2>) + A(i + 1, j - <0|1|2>)
           + <B(i, j)|B(j, i)|A(j, i)>) / 4.1;""",
    """<F(t, 0, 4)|> for (int i = n - 1; i > 1; i--) F(j, <2|i + 1|2 + PART(i)>, n) {
         A(i, j) = A(i, j - 1) / 3 + <A(i + 1, j)|A(i + 1, j + 1)> / 2;
         F(k, <i|i + 1|0>, <j|4>) A(i, j) += <A(i, k) * A(k + 1, j)|B(i, k)> / 64; }""",
)
PROGRAM_TEMPLATE = """\
#include <stdio.h>
#include <stdlib.h>
#define A(i, j) a[(i) * (n + 3) + (j)]
#define B(i, j) b[(i) * (n + 3) + (j)]
#define PART(i) ((i) / (n % 2 + 2))
#define F(i, start, stop) for (int i = start; i < stop; i++)
{kernels}
#line 1 "check.h"
int main(void) {{
  static void (*volatile kernels[])(int, double *, double *) = {{{names}}};
  F(at, 0, {count}) for (int n = 0; n < {size_limit}; n = 3 * n + 2) {{
    int cells = (n + 3) * (n + 3);
    double *a = malloc(16 * cells), *b = a + cells;
    F(i, 0, 2 * cells) a[i] = rand() % 999 / 9999.0 + (i % cells % (n + 4) == 0);
    kernels[at](n, a, b);
    F(i, 0, 2 * cells) printf("%a\\n", a[i] == a[i] ? a[i] : 0);
  }}
}}
"""


def generate_program(seed, kernel_count=3, size_limit=60):
    rng = random.Random(seed)

    def choose_alternative(match):
        alternatives = match[1].split("|")
        return rng.choice(alternatives) if rng.random() < 0.35 else alternatives[0]

    nests = (
        re.sub(r"<([^<>]*\|[^<>]*)>", choose_alternative, nest)
        for nest in rng.sample(NEST_TEMPLATES, kernel_count)
    )
    kernels = (
        f"void k{index}(int n, double *a, double *b) {{ {nest} }}"
        for index, nest in enumerate(nests)
    )
    names = ", ".join(f"k{index}" for index in range(kernel_count))
    return PROGRAM_TEMPLATE.format(
        kernels="\n".join(kernels), names=names, count=kernel_count, size_limit=size_limit
    )
