"""A C test program that runs a kernel at several sizes and prints its results."""

from pathlib import Path
from textwrap import dedent

from tests.support.programs import FORCED_OPTIONS, compare_builds, read_report

I, J, K = (f"for (int {index} = 0; {index} < n; {index}++)" for index in "ijk")  # noqa: E741

# `a`, `b` and `c` each hold an n by n matrix, and `p` as many indices below n. Line 1 of k.c is the
# kernel's first line. It may leave a result in `s`.
KERNEL_TEMPLATE = """\
{prelude}
double kernel(int n, double *a, double *b, double *c, int *p) {{
  double s = 0;
# 1 "k.c"
{code}
  return s;
}}
"""
PROGRAM_TEMPLATE = r"""
#include <complex.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
KERNEL
# 1 "check.h"
int main(void) {
  static const int sizes[] = {SIZES};
  double (*volatile call)(int, double *, double *, double *, int *) = kernel;
  for (unsigned at = 0; at < sizeof sizes / sizeof *sizes; at++) {
    int n = sizes[at], length = n * n + 8;
    double *a = malloc(3 * length * sizeof *a), *b = a + length, *c = b + length;
    int *p = malloc(length * sizeof *p);
    for (int i = 0; i < 3 * length; i++) a[i] = rand() / (double)RAND_MAX - 0.3;
    for (int i = 0; i < length; i++) p[i] = rand() % (n + !n);
    printf("%a\n", call(n, ARGUMENTS));
    fwrite(a, sizeof *a, 3 * length, stdout);
    fwrite(p, sizeof *p, length, stdout);
  }
}
"""


def run_kernel(
    code,
    prelude="",
    sizes="0, 1, 2, 7, 40, 133",
    arguments="a, b, c, p",
    flags=(),
    options=FORCED_OPTIONS,
):
    """Compare the results of the kernel `code` with the baseline build's. Return the last run and
    the report.
    """
    kernel = KERNEL_TEMPLATE.format(prelude=prelude, code=dedent(code).strip())
    text = PROGRAM_TEMPLATE.replace("SIZES", sizes).replace("ARGUMENTS", arguments)
    Path("main.c").write_text(text.replace("KERNEL", kernel))
    return compare_builds("-O2", *flags, "main.c", options=options), read_report("optimized")


def assert_optimized(code, *expected_remarks, **options):
    """Assert that generated code gives the baseline's results for `code` at every size, and that
    the report has `expected_remarks`.
    """
    assert_generated_code_ran(*run_kernel(code, **options), *expected_remarks)


def assert_generated_code_ran(result, report, *expected_remarks):
    assert result.sum_counter("runs") > 0
    assert max(region["fallbacks"] for region in result.regions) <= 3, (
        "only tiny sizes may fall back"
    )
    texts = [
        text for loop, entry in report.items() if loop.startswith("k.") for text in entry["done"]
    ]
    for expected in expected_remarks:
        assert any(text.startswith(expected) for text in texts), (expected, texts)
    assert "threaded" not in expected_remarks or result.max_threads > 1
