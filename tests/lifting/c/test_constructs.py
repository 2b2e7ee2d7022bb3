"""Common C constructs are lifted, and unsupported ones become opaque nodes."""

import pytest

from sdfg.ir.printer import format_sdfg
from tests.passes.harness import lift_source
from tests.support.c_kernels import I, J, assert_optimized, run_kernel

pytestmark = pytest.mark.usefixtures("working_directory")

PRELUDE = """
int rows;
static double table[133][133];
struct grid { int nx, ny; double *cells; };
typedef struct { double x, y; } point;
static point midpoint(point p, point q) { return (point){(p.x + q.x) / 2, (p.y + q.y) / 2}; }
static void scale(int n, double by, double *x) { while (n-- > 0) *x++ *= by; }
"""
CONSTRUCTS = {
    "imperfect nest": f"{I} {{ a[i] = 0; {J} a[i] += b[i * n + j]; a[i] /= n; }}",
    "while": "int i = n; while (i > 0) { i--; a[i] = b[i] + i; }",
    "do while": "int i = 0; do a[i] = b[i] + 1; while (++i < n);",
    "variable step": "int step = 1 + n % 3; for (int i = 0; i < n; i += step) a[i] = -b[i];",
    "unsigned counter": "for (size_t i = n; i-- > 0;) a[i] = b[i] / 3;",
    "branches": f"{I} {{ if (a[i] < 0) continue; c[i] = b[i] > 0.2 ? a[i] : b[i]; }}",
    "switch": f"{I} switch (p[i] % 3) {{ case 0: a[i] = 1; case 1: a[i]++; break; default:; }}",
    "narrow integers": f"uint8_t *u = (void *)c; int16_t *h = (void *)b; {I} u[i] = h[i] * 3 >> 2;",
    "wide integers": f"uint64_t *w = (void *)c; {I} w[i] = (p[i] * 0x9e3779b97f4a7c15u) >> 20;",
    "float": f"float *f = (void *)c; {I} f[i] = sqrtf(fabsf((float)a[i])) + 0.1f;",
    "complex": "double complex *z = (void *)c; int m = n / 2;"
    " for (int i = 0; i < m; i++) z[i] = z[i] * cexp(I * a[i]) + conj(z[i]);",
    "fixed array": f"{I} {J} table[i][j] = a[i] * b[j]; if (n) s = table[n - 1][n / 2];",
    "variable-length array": "double (*m)[n + 1] = (void *)a; int h = n / 2;"
    f" for (int i = 0; i < h; i++) {J} m[i][j] += j;",
    "row pointer": f"{I} {{ double *row = &a[i * n]; {J} row[j] *= b[i]; }}",
    "array of row pointers": f"double *m[n + 1]; {I} m[i] = a + (n - 1 - i) * n;\n"
    f" s = p[0]; {I} {J} m[i][j] = i - j;",
    "array of structs": "point *q = (void *)a; int m = n / 2;"
    " for (int i = 0; i < m; i++) q[i] = midpoint(q[i], (point){b[i], c[i]});",
    "bounds in a struct": "struct grid g = {n, n, a}, *volatile hidden = &g, *h = hidden;"
    " for (int i = 0; i < h->nx; i++) for (int j = 0; j < h->ny; j++) h->cells[i * h->ny + j]++;",
    "bound in a global": "rows = n; for (int i = 0; i < rows; i++) a[i] = b[i] * rows;",
    "pointer swap": "for (int t = 0; t < 1 + n / 9; t++) {"
    " for (int i = 1; i < n - 1; i++) a[i] = b[i - 1] + b[i + 1];"
    " double *old = a; a = b; b = old; }",
    "indirect": f"{I} a[i] = b[p[i]] + c[p[p[i]]];",
    "libm": f"{I} a[i] = pow(fabs(b[i]), 1.5) + atan2(b[i], c[i]) + floor(9 * c[i]);",
    "memcpy and memset": f"{I} {{ memcpy(a + i * n, b, n * sizeof *a);"
    " memset(c + i * n, 0, sizeof(double[n])); }",
    "call": f"{I} scale(n, b[i], a + i * n);",
}


@pytest.mark.parametrize("name", CONSTRUCTS)
def test_construct_is_lifted_and_threaded(name):
    assert_optimized(CONSTRUCTS[name], "threaded", prelude=PRELUDE)


def test_inner_loop_of_unliftable_loop_is_optimized():
    code = f'{I} {{\n  {J} a[i * n + j] = b[j];\n  printf("%d ", i);\n}}'
    result, report = run_kernel(code)
    assert result.max_threads > 1
    assert report["k.c:2"]["optimized"]
    outer_entry = report["k.c:1"]
    assert (outer_entry["lifted"], outer_entry["place"]) == (False, "k.c:3")
    assert outer_entry["reason"] == "it calls printf"


@pytest.mark.parametrize(
    ("statement", "reason"),
    [
        (
            "a[i] = *(volatile double *)b;",
            "it accesses the volatile or atomic object *(volatile double *)b",
        ),
        ('__asm__ volatile("");', "it contains inline assembly or another unsupported statement"),
        ("double (*f)(double) = 0; if (a[i] > 9) f(1);", "it calls through the function pointer f"),
    ],
)
def test_unsupported_construct_is_reported(statement, reason):
    _, report = run_kernel(f"{I} {{ {statement} }}")
    assert (report["k.c:1"]["lifted"], report["k.c:1"]["reason"]) == (False, reason)


def test_whole_function_is_stored_with_explicit_conversions():
    source = """void puts(char *);
        void f(int n, float *x) { puts("f"); for (int i = 0; i < n; i++) x[i] *= 0.1; }"""
    assert format_sdfg(lift_source(source).functions[0]).splitlines() == [
        "sdfg f(n: i32, x: ptr)  # k.c:2",
        "  opaque: it calls puts",
        "  hook 1(n, x)",
        "  i = 0",
        "  while i < n",
        "    x[i] = f32(f64(x[i]) * 0.1)",
        "    i = i + 1",
    ]
