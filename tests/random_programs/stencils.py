"""A generator of random time loops over stencil sweeps that are defined in another file."""

import random

INDICES = "ijk"
ARRAYS = ("a", "b", "c")
SIZES = {1: (0, 5, 700), 2: (0, 5, 61), 3: (0, 5, 23)}
MAIN = """\
{declarations}
static void fill(int cells, double *a, double *b, double *c) {{
  for (int i = 0; i < cells; i++) a[i] = i % 17, b[i] = i % 13 * 0.3, c[i] = 1.0 / (i + 1);
}}
int main(int argc, char **argv) {{
  int n = atoi(argv[1]), steps = n % 11 + 3, cells = {cells};
  double {arrays};
  fill(cells, a, b, c);
#line 1
  for (int t = 0; t < steps; t++) {{ {step} }}
#line 1 "check.h"
  fwrite(a, 8, cells, stdout), fwrite(b, 8, cells, stdout), fwrite(c, 8, cells, stdout);
  puts("");
}}
"""


class SweepGenerator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.rank = self.rng.choice((1, 2, 2, 3))

    def format_element(self, array, subscripts):
        offset = subscripts[0]
        for subscript in subscripts[1:]:
            offset = f"({offset}) * (n + 4) + {subscript}"
        return f"{array}[{offset}]"

    def generate_access(self, array, radius):
        offsets = (self.rng.randint(-radius, radius) for _ in range(self.rank))
        return self.format_element(
            array, [f"{i} + {offset}" for i, offset in zip(INDICES, offsets, strict=False)]
        )

    def generate_loop_headers(self, indices):
        return "".join(
            f"for (int {i} = {self.rng.choice((2, 2, 3))}; "
            f"{i} < n + {self.rng.choice((2, 2, 1))}; {i}++) "
            for i in indices
        )

    def generate_sweep(self):
        target, *other_arrays = self.rng.sample(ARRAYS, 3)
        kind = self.rng.choice(("stencil", "stencil", "stencil", "copy", "edge", "in place"))
        if kind == "edge":
            boundary_axis = self.rng.randrange(self.rank)
            indices = list(INDICES[: self.rank])
            boundary_element, interior_element = (
                self.format_element(
                    target, [*indices[:boundary_axis], subscript, *indices[boundary_axis + 1 :]]
                )
                for subscript in self.rng.choice((("1", "2"), ("n + 2", "n + 1"), ("1", "n + 1")))
            )
            headers = self.generate_loop_headers(
                indices[:boundary_axis] + indices[boundary_axis + 1 :]
            )
            return f"{headers}{boundary_element} = {interior_element} + t;"
        radius, term_count = (0, 1) if kind == "copy" else (self.rng.choice((1, 1, 2)), 3)
        sources = [*other_arrays, target, target] if kind == "in place" else other_arrays
        terms = [self.generate_access(self.rng.choice(sources), radius) for _ in range(term_count)]
        value = f"0.3 * ({' + '.join(terms)}) + 0.01 * t"
        headers = self.generate_loop_headers(INDICES[: self.rank])
        return f"{headers}{self.generate_access(target, 0)} = {value};"


def generate_program(seed):
    """Return the source files of the program for `seed`, and the problem sizes to run it at."""
    generator = SweepGenerator(seed)
    sweeps = [generator.generate_sweep() for _ in range(generator.rng.randint(1, 4))]
    signatures = [
        f"void sweep{index}(int n, int t, double *a, double *b, double *c)"
        for index in range(len(sweeps))
    ]
    step = "".join(f"sweep{index}(n, t, a, b, c); " for index in range(len(sweeps)))
    if generator.rng.random() < 0.3:
        step += "double *old = a; a = b; b = old;"
    main = MAIN.format(
        declarations="".join(f"{signature};\n" for signature in signatures),
        cells=" * ".join(["(n + 4)"] * generator.rank),
        arrays=", ".join(f"*{name} = malloc(8 * cells)" for name in ARRAYS),
        step=step,
    )
    routines = "\n".join(
        f"{signature} {{ {sweep} }}" for signature, sweep in zip(signatures, sweeps, strict=True)
    )
    return {"sweeps.c": routines, "main.c": main}, SIZES[generator.rank]
