"""The C test harness around the generated nests: declarations, input data, call arguments and
output.
"""

import math
import re
from dataclasses import dataclass

from .model import (
    PAD,
    SIZES,
    VECTOR_ROWS,
    WORK_BUDGET,
    Array,
    ElementType,
    KernelBuilder,
    Lines,
    Lvalue,
    format_block,
)

PRELUDE = r"""#include <complex.h>
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MIN(a, b) ((a) < (b) ? (a) : (b))
#define MAX(a, b) ((a) > (b) ? (a) : (b))

struct point { double x, y, z; };

/* Optimizing the code that makes and checks the data would take longer than running it. */
#ifdef __clang__
#define UNOPTIMIZED
#else
#define UNOPTIMIZED __attribute__((optimize("O0")))
#endif

/* Volatile state keeps an optimizer out of the loops that judge it. */
enum kind { DOUBLES, FLOATS, INTS, LONGS, BYTES };
static volatile uint64_t state, checksum;
static volatile double zero;

static int hide(int x) { return x + (int)zero; }
static uint64_t draw(void) {
  uint64_t x = state * 6364136223846793005u + 1442695040888963407u;
  state = x;
  return x ^ x >> 29;
}
/* Mostly full mantissas, so that order shows; some ties and zeros of both signs. */
static double draw_real(void) {
  static const double plain[8] = {0.0, -0.0, 0.25, -0.25, 0.5, 1, 1, -1};
  uint64_t x = draw();
  return x >> 60 ? (double)(int64_t)(x << 11 >> 11) * 0x1p-52 - 1 : plain[x & 7];
}
#define FILL_WITH(type, value) \
  for (size_t i = 0; i < size; i += sizeof(type)) { \
    type x = value; \
    memcpy((char *)data + i, &x, sizeof x); \
  }
UNOPTIMIZED
static void fill(void *data, size_t size, enum kind kind) {
  if (kind == DOUBLES) FILL_WITH(double, draw_real())
  if (kind == FLOATS) FILL_WITH(float, (float)draw_real())
  if (kind == INTS) FILL_WITH(int, (int)(draw() % 1001) - 400)
  if (kind == LONGS) FILL_WITH(long, (long)(draw() % 100001) - 40000)
  if (kind == BYTES) FILL_WITH(unsigned char, (unsigned char)draw())
}
/* Subscripts below `bound`, with or without repeats, and rows of up to three entries. */
UNOPTIMIZED
static void fill_indices(int *idx, int *start, int count, int rows, int bound, int distinct) {
  for (int i = 0; i < count; i++) idx[i] = distinct ? i % bound : (int)(draw() % bound);
  for (int i = 1; i < bound; i++) {
    int j = (int)(draw() % (i + 1)), moved = idx[i];
    idx[i] = idx[j];
    idx[j] = moved;
  }
  start[0] = 0;
  for (int i = 1; i < rows; i++) start[i] = start[i - 1] + (int)(draw() % 4);
}
/* The sign and payload of a NaN are the compiler's choice, so all NaNs count as one. */
static double canonical(double x) { return x != x ? NAN : x; }
#define DIGEST_AS(type, is_nan) \
  for (size_t i = 0; i < size; i += sizeof(type)) { \
    type x; \
    memcpy(&x, (const char *)data + i, sizeof x); \
    uint64_t h = (checksum ^ (is_nan ? 1 : x)) * 0x9e3779b97f4a7c15u; \
    checksum = h ^ h >> 32; \
  }
UNOPTIMIZED
static void digest(const void *data, size_t size, enum kind kind) {
  if (kind == DOUBLES) DIGEST_AS(uint64_t, x << 1 > 0xffe0000000000000u)
  else if (kind == FLOATS) DIGEST_AS(uint32_t, x << 1 > 0xff000000u)
  else if (size % 4 == 0) DIGEST_AS(uint32_t, 0)
  else DIGEST_AS(unsigned char, 0)
}
"""
# Each helper may call only the helpers before it.
HELPERS = """\
static double clip(double x) {
  if (x > 0.8) return 0.8;
  if (x < -0.6) return -0.6;
  return x;
}
static double limiter(double a, double b) {
  if (a * b <= 0) return 0.01;
  return fabs(a) < fabs(b) ? a : b;
}
static double series(double x) {
  double sum = 0.1, small = clip(x);
  for (int i = 1; i < 4; i++) sum = sum * small + 0.3 / i;
  return sum;
}
static void split(double x, double *half, double *rest) {
  *half = 0.5 * x;
  if (x < 0.1) return;
  *rest = *half - 0.3;
}
static struct point make_point(double a, double b) {
  struct point p = {a, b, a * b};
  return p;
}
static struct point midpoint(struct point a, struct point b) {
  a.x = (a.x + b.x) / 2;
  a.y = (a.y + b.y) / 2;
  a.z = (a.z - b.z) / 2;
  return a;
}
static void row_axpy(int n, double a, const double *x, double *y) {
  for (int i = 0; i < n; i++) y[i] += a * x[i];
}
static double row_dot(int n, const double *x, const double *y) {
  double sum = 0;
  while (n-- > 0) sum += *x++ * *y++;
  return sum;
}
"""

ARGUMENT_STORAGES = ("pointer", "vla", "table")
POOLED_STORAGES = (*ARGUMENT_STORAGES, "field", "pool")
SCALAR_PARAMETERS = ("n", "m", "p", "w", "ld", "step", "steps")


@dataclass(frozen=True)
class Layout:
    """The memory layout of a kernel's arrays. Arrays accessed by pointer share one pool per element
    type, so that they can overlap.
    """

    kernel: KernelBuilder

    @property
    def max_size(self) -> int:
        return 20 if any(array.rank == 3 for array in self.kernel.arrays) else 70

    @property
    def extent(self) -> int:
        return self.max_size + PAD

    def count_elements(self, array: Array) -> int:
        return math.prod([self.extent] * array.rank) * (VECTOR_ROWS if array.rank == 1 else 1)

    def group_by_pool(self) -> dict[ElementType, list[Array]]:
        pools: dict[ElementType, list[Array]] = {}
        for array in self.kernel.arrays:
            if array.storage in POOLED_STORAGES:
                pools.setdefault(array.element, []).append(array)
        return {
            element: sorted(arrays, key=lambda array: array.storage != "pool")
            for element, arrays in pools.items()
        }

    def compute_pool_length(self, arrays: list[Array]) -> int:
        """Return a pool length that holds `arrays` contiguously, and lets any of them start inside
        the last.
        """
        lengths = [self.count_elements(array) for array in arrays]
        has_planes = any(array.rank == 3 for array in arrays)
        return sum(lengths) + max(lengths) + self.extent * (self.extent if has_planes else 1)

    def format_declarator(self, array: Array) -> str:
        rows = f"{VECTOR_ROWS} * " if array.rank == 1 else ""
        dimensions = f"[{rows}{self.kernel.extent}]" * array.rank
        return f"{array.element.c_type} {_strip_struct_prefix(array.name)}{dimensions}"


def select_helpers(code: str) -> Lines:
    """Return the definitions of the `HELPERS` that `code` calls, directly or transitively."""
    definitions: Lines = []
    for definition in reversed(re.split(r"(?m)^(?=static)", HELPERS)[1:]):
        name = definition.partition("(")[0].split()[-1]
        if re.search(rf"\b{name}\(", "".join((code, *definitions))):
            definitions.insert(0, definition.rstrip())
    return definitions


def _strip_struct_prefix(name: str) -> str:
    return name.removeprefix("s->")


def _filter_by_storage(kernel: KernelBuilder, *storages: str) -> list[Array]:
    return [array for array in kernel.arrays if array.storage in storages]


def _collect_results(kernel: KernelBuilder) -> list[tuple[str, bool]]:
    """Return each scalar expression that `kernel` returns, and whether it is floating-point."""
    parts = {"point": ["{}.x", "{}.y", "{}.z"], "complex": ["creal({})", "cimag({})"]}
    return [
        (part.format(lvalue.text), lvalue.element.kind not in ("signed", "wrapping"))
        for lvalue in kernel.results
        for part in parts.get(lvalue.element.kind, ["{}"])
    ]


def emit_declarations(kernel: KernelBuilder) -> Lines:
    layout, qualify = Layout(kernel), kernel.qualify_name
    fields = ["int n, m, p;"]
    fields += [
        f"{array.element.c_type} *{_strip_struct_prefix(array.name)};"
        for array in _filter_by_storage(kernel, "field")
    ]
    fields += [
        f"{layout.format_declarator(array)};" for array in _filter_by_storage(kernel, "member")
    ]
    fields += [f"{x.element.c_type} {_strip_struct_prefix(x.text)};" for x in kernel.fields]
    data = [
        f"int {qualify('idx')}[{VECTOR_ROWS} * {kernel.extent}], "
        f"{qualify('start')}[{kernel.extent}];"
    ]
    data += [f"int {qualify(size)};" for size in SIZES if kernel.size_texts[size] == qualify(size)]
    data += [
        f"{layout.format_declarator(array)};" for array in _filter_by_storage(kernel, "global")
    ]
    data += [f"{x.element.c_type} {x.text};" for x in kernel.globals]
    data += [
        f"{element.c_type} {kernel.get_pool_name(element)}[{layout.compute_pool_length(arrays)}];"
        for element, arrays in layout.group_by_pool().items()
    ]
    results = [
        f"{'double' if is_real else 'long'} r{i};"
        for i, (_, is_real) in enumerate(_collect_results(kernel))
    ]
    return [
        f"enum {{ {kernel.extent} = {layout.extent} }};",
        *format_block(f"struct {qualify('state')}", fields, ";"),
        *(format_block(f"struct {qualify('result')}", results, ";") if results else []),
        *[kernel.pick_option("static ", "static ", "") + line for line in data],
    ]


def _format_parameter(kernel: KernelBuilder, array: Array) -> str:
    c_type = array.element.c_type
    if array.storage == "vla":
        return f"{c_type} {array.name}[]" + "[w]" * (array.rank - 1)
    return f"{c_type} {'**' if array.storage == 'table' else '*'}{array.name}"


def emit_definition(kernel: KernelBuilder, nests: Lines) -> Lines:
    parameters = [f"int {name}" for name in SCALAR_PARAMETERS]
    parameters += [f"{kernel.pick_real_type().c_type} {name}" for name in ("alpha", "beta")]
    parameters += [f"struct {kernel.qualify_name('state')} *s"]
    parameters += [
        _format_parameter(kernel, array) for array in _filter_by_storage(kernel, *ARGUMENT_STORAGES)
    ]
    body, return_type = [*kernel.locals.values(), *nests], "void"
    if kernel.results:
        return_type = f"struct {kernel.qualify_name('result')}"
        body.append(
            f"return ({return_type}){{{', '.join(text for text, _ in _collect_results(kernel))}}};"
        )
    header = f"{return_type} kernel{kernel.number}({', '.join(parameters)})"
    return ["__attribute__((noinline))", *format_block(header, body)]


def _estimate_statement_count(kernel: KernelBuilder, sizes: dict[str, int]) -> int:
    return sum(
        weight * math.prod(sizes[size] + 1 for size in trip_bounds)
        for trip_bounds, weight in kernel.statement_counts
    )


def _choose_scalar_arguments(kernel: KernelBuilder, is_small: bool) -> dict[str, int]:
    max_size = Layout(kernel).max_size
    sizes = {size: kernel.rng.randint(max_size // 4, max_size) for size in SIZES}
    if kernel.draw_bool(0.25):
        sizes = dict.fromkeys(
            SIZES, kernel.pick_option(sizes["n"], max_size - 3, 64 if max_size > 64 else 16)
        )
    if is_small:
        sizes |= {
            size: kernel.pick_option(0, 0, 1, 1, 2, 3, 5)
            for size in kernel.rng.sample(SIZES, kernel.pick_option(1, 2, 3))
        }
    sizes["steps"] = (
        kernel.pick_option(0, 1, 2, 5) if is_small else kernel.pick_option(2, 3, 4, 7, 12)
    )
    while _estimate_statement_count(kernel, sizes) > WORK_BUDGET:
        size = max(sizes, key=lambda name: sizes[name])
        sizes[size] -= 1
    width = max(sizes[size] for size in SIZES)
    stride_weights = {width + PAD: 6, width + 1: 1, width: 1, max(width - 1, 0): 1, width // 2: 1}
    return sizes | {
        "w": width + PAD,
        "ld": kernel.pick_weighted(stride_weights),
        "step": kernel.pick_option(1, 2, 3),
    }


def _choose_pool_offsets(kernel: KernelBuilder, aliasing: str, width: int) -> dict[Array, int]:
    layout, offsets = Layout(kernel), {}
    pairs: list[tuple[Array, Array]] = []
    for arrays in layout.group_by_pool().values():
        for position, array in enumerate(arrays):
            offsets[array] = sum(map(layout.count_elements, arrays[:position]))
        pairs += [(a, b) for a in arrays for b in arrays if a != b and a.storage != "pool"]
    if aliasing == "disjoint" or not pairs:
        return offsets
    # Only a pair with a written array exercises a guard, and equal ranks overlap most often.
    weights = {
        (a, b): (1 + 20 * (a in kernel.outputs or b in kernel.outputs))
        * (1 + 3 * (a.rank == b.rank))
        for a, b in pairs
    }
    moved_array, anchor_array = kernel.pick_weighted(weights)
    shift = kernel.pick_option(1, 1, 2, 3, 7, width // 2, width - PAD - 1, width - PAD, width)
    if moved_array.storage == anchor_array.storage == "vla":
        # Arrays of rows overlap in whole rows.
        shift = width ** (min(moved_array.rank, anchor_array.rank) - 1)
    offsets[moved_array] = offsets[anchor_array] + (
        max(shift, 1) if aliasing == "overlapping" else 0
    )
    return offsets


def _emit_row_pointers(
    kernel: KernelBuilder, array: Array, base: str, width: int, aliasing: str
) -> Lines:
    row_weights = {"r": 3, f"({width - 1} - r)": 1}
    if aliasing != "disjoint":
        row_weights |= {"(r / 2)": 1, "(r % 5)": 1}
    return [
        f"{array.element.c_type} *{array.name}[{width}];",
        f"for (int r = 0; r < {width}; r++)",
        f"  {array.name}[r] = {base} + {kernel.pick_weighted(row_weights)} * {width};",
    ]


def _emit_array_setup(kernel: KernelBuilder, aliasing: str, width: int) -> tuple[Lines, list[str]]:
    """Return the statements that set up the pointer-accessed arrays under `aliasing`, and the array
    arguments of the call.
    """
    offsets, setup, arguments = _choose_pool_offsets(kernel, aliasing, width), [], []
    for array in _filter_by_storage(kernel, *ARGUMENT_STORAGES, "field"):
        base = f"{kernel.get_pool_name(array.element)} + {offsets[array]}"
        if array.storage == "field":
            setup.append(f"{array.name} = {base};")
        elif array.storage == "table":
            setup += _emit_row_pointers(kernel, array, base, width, aliasing)
            arguments.append(array.name)
        else:
            arguments.append(f"(void *)({base})" if array.storage == "vla" else base)
    return setup, arguments


def _emit_data_calls(kernel: KernelBuilder, function: str) -> Lines:
    lvalues = [
        Lvalue(kernel.get_pool_name(element), element) for element in Layout(kernel).group_by_pool()
    ]
    lvalues += [
        Lvalue(array.name, array.element)
        for array in _filter_by_storage(kernel, "global", "member")
    ]
    lvalues += kernel.globals + kernel.fields
    return [f"{function}(&{x.text}, sizeof {x.text}, {x.element.tag});" for x in lvalues]


def _emit_call(kernel: KernelBuilder, number: int, aliasing: str, is_small: bool) -> Lines:
    scalars, qualify = _choose_scalar_arguments(kernel, is_small), kernel.qualify_name
    # Literal sizes allow constant propagation; opaque sizes need the guards.
    format_size = kernel.pick_option("{}", "hide({})", "hide({})").format
    setup, arrays = _emit_array_setup(kernel, aliasing, scalars["w"])
    setup += [
        f"{kernel.size_texts[size]} = {format_size(scalars[size])};"
        for size in SIZES
        if kernel.size_texts[size] != size
    ]
    arguments = [format_size(scalars[name]) for name in SCALAR_PARAMETERS]
    arguments += [
        f"zero + {kernel.pick_option(0.3, -0.7, 0.9, 1)}",
        str(kernel.pick_option(0, 0.6, -0.45, 1)),
        "s",
    ]
    bound = max(scalars["w"] - PAD, 1)
    lengths = f"{VECTOR_ROWS} * {kernel.extent}, {kernel.extent}"
    indices = f"{qualify('idx')}, {qualify('start')}, {lengths}, {bound}"
    result_prefix = f"struct {qualify('result')} r = " if kernel.results else ""
    return [
        f"{qualify('refill')}(s, {kernel.rng.getrandbits(31)});",
        f"fill_indices({indices}, {kernel.pick_option(0, 1)});",
        *setup,
        f"{result_prefix}kernel{kernel.number}({', '.join(arguments + arrays)});",
        _emit_print(kernel, number),
    ]


def _emit_print(kernel: KernelBuilder, number: int) -> str:
    formats = f"kernel{kernel.number} call{number} %016llx"
    values = [f"{kernel.qualify_name('checksum')}(s)"]
    for i, (_, is_real) in enumerate(_collect_results(kernel)):
        formats += " %a" if is_real else " %ld"
        values.append(f"canonical(r.r{i})" if is_real else f"r.r{i}")
    return f'printf("{formats}\\n", {", ".join(values)});'


def emit_driver(kernel: KernelBuilder) -> Lines:
    """Return the definition of `run_<number>` for `kernel`. It always includes one large call with
    disjoint arrays, so that generated code runs.
    """
    qualify = kernel.qualify_name
    state = f"struct {qualify('state')}"
    aliasing_modes = kernel.rng.sample(["identical", "overlapping"], 2)
    plans = [("disjoint", False), (aliasing_modes[0], kernel.draw_bool(0.15))]
    plans += [
        (kernel.pick_option(aliasing_modes[1], "disjoint"), kernel.draw_bool(0.75))
    ] * kernel.pick_option(0, 1, 1, 1, 1)
    kernel.rng.shuffle(plans)
    calls = [
        line
        for i, plan in enumerate(plans)
        for line in format_block("", _emit_call(kernel, i, *plan))
    ]
    refill = ["state = seed;", *_emit_data_calls(kernel, "fill")]
    checksum = ["checksum = 0;", *_emit_data_calls(kernel, "digest"), "return checksum;"]
    return [
        *format_block(f"static void {qualify('refill')}({state} *s, unsigned seed)", refill),
        *format_block(f"static unsigned long long {qualify('checksum')}({state} *s)", checksum),
        *format_block(f"static void {qualify('run')}(void)", [f"static {state} s[1];", *calls]),
    ]
