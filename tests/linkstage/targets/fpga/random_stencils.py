"""A generator of random stencil sequences, with boundary updates, offset stores and mixed array
shapes.
"""

import random

_MAIN = """\
#include <stdio.h>
#include <stdlib.h>
void run(int, int, int, int, void *, void *, void *, void *, double *);
int main(int argc, char **argv) {
  int l = atoi(argv[1]), m = atoi(argv[2]), n = atoi(argv[3]), steps = atoi(argv[4]);
  long size = (l + 20L) * (m + 20) * (n + 20);
  double *line = malloc(size * sizeof *line);
  for (volatile long i = 0; i < size; i++) line[i] = i % 5 * 0.25;
DECLARATIONS
  run(l, m, n, steps, a, b, c, d, line);
OUTPUT
}
"""
_ARRAY = """\
  {type} *{name} = ({type} *)malloc((size + 9) * sizeof *{name}) + {skip};
  for (volatile long i = 0; i < size; i++) {name}[i] = (i * {factor} % 23) / 3.0;
"""


def generate_program(seed):
    """Return the source files and the command-line argument lists of the program for `seed`."""
    rng = random.Random(seed)
    rank = rng.choice((1, 2, 2, 2, 3, 3))
    indices, sizes = "ijk"[-rank:], "lmn"[-rank:]
    default_type = rng.choice(("double", "double", "float"))
    types = {
        name: rng.choice((default_type, default_type, default_type, "double", "short"))
        for name in "abcd"
    }
    shapes = {
        name: "".join(f"[{size} + {rng.choice((8, 8, 9, 13))}]" for size in sizes[1:])
        for name in types
    }

    def format_element(name, index_offsets, subscripts):
        return name + "".join(
            f"[{subscript} + {4 + offset}]"
            for subscript, offset in zip(subscripts, index_offsets, strict=True)
        )

    def generate_offsets(radius):
        return [rng.randint(-radius, radius) * (rng.random() < 0.6) for _ in indices]

    def generate_term(names, subscripts, target_element):
        match rng.randrange(12):
            case 0:
                return f"line[{rng.choice(subscripts)} + 4]"
            case 1:
                return rng.choice((*subscripts, "t", "weight"))
            case 2:
                return target_element
        return format_element(
            rng.choice(names), generate_offsets(rng.choice((1, 1, 1, 3))), subscripts
        )

    def generate_nest():
        subscripts, loops = list(indices), []
        for axis, (index, size) in enumerate(zip(indices, sizes, strict=True)):
            if rng.random() < 0.1:
                subscripts[axis] = rng.choice(("-1", size))
            else:
                low, high = rng.choice((0, 0, 0, 1, -1)), rng.choice((0, 0, 0, 1, -1))
                loops.append(f"for (int {index} = {low}; {index} < {size} + {high}; {index}++)")
        targets = rng.sample("abcd", rng.choice((1, 1, 1, 2)))
        input_names, lines = [array for array in "abcd" if array not in targets], []
        for name in targets:
            target_element = format_element(
                name, generate_offsets(rng.choice((0, 0, 1))), subscripts
            )
            value = " + ".join(
                generate_term(input_names, subscripts, target_element)
                for _ in range(rng.randint(1, 5))
            )
            guard_term = generate_term(input_names, subscripts, target_element)
            guard = f"if ({guard_term} > 2) " if rng.random() < 0.15 else ""
            lines.append(f"{guard}{target_element} = ({value}) * 0.1875f;")
        condition = "if (steps % 2) " if rng.random() < 0.1 else ""
        return f"    {condition}{' '.join(loops)} {{ {' '.join(lines)} }}"

    nests = [generate_nest() for _ in range(rng.randint(1, 5))]
    parameters = ", ".join(f"{types[name]} {name}[]{shapes[name]}" for name in types)
    kernel = [
        f"void run(int l, int m, int n, int steps, {parameters}, double *line) {{",
        "  for (int t = 0; t < steps; t++) {",
        "    double weight = 1.0 / (t + 2);",
        *nests,
        "  }",
        "}",
    ]
    declarations = (
        _ARRAY.format(name=name, type=types[name], skip=rng.randrange(9), factor=rng.randint(2, 22))
        for name in types
    )
    output_statements = (f"  fwrite({name}, sizeof *{name}, size, stdout);\n" for name in types)
    main = _MAIN.replace("DECLARATIONS", "".join(declarations)).replace(
        "OUTPUT", "".join(output_statements)
    )
    argument_lists = [
        [str(rng.randint(*bounds)) for bounds in ((1, 5), (1, 9), (1, max_size), (1, 7))]
        for max_size in (3, 20, 70, 400)
    ]
    return {"run.c": "\n".join(kernel), "main.c": main}, argument_lists
