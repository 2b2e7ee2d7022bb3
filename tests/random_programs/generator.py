"""A generator of random C programs with defined results, for finding miscompilations in loop
optimizers.

`python -m tests.random_programs.generator SEED [K]` prints one program, or only its kernel K.
"""

import argparse
import random

from . import dependence_patterns, harness, statements
from .model import SIZES, TYPE_WEIGHTS, KernelBuilder, Lines, Scope, format_block

HAZARD_PROBABILITY = 0.4
NEST_WEIGHTS = {
    ("free nest", statements.generate_free_nest): 10,
    ("running nest", statements.generate_cursor_nest): 1.2,
    ("matrix product", dependence_patterns.generate_matmul): 2.5,
    ("factorization", dependence_patterns.generate_factorization): 1.5,
    ("shortest paths", dependence_patterns.generate_floyd_warshall): 0.5,
    ("time loop", dependence_patterns.generate_time_loop): 2.5,
    ("recurrence", dependence_patterns.generate_recurrence): 1.3,
    ("neighbours", dependence_patterns.generate_producer_consumer): 2,
}


def generate_program(seed: int, kernel_count: int = 6, only: int | None = None) -> str:
    """Return a program with `kernel_count` kernels, or with kernel `only`, that prints one line per
    kernel call.

    Each kernel depends only on `seed` and its number.
    """
    numbers = range(kernel_count) if only is None else [only]
    code = [line for number in numbers for line in (*_generate_kernel(seed, number), "")]
    lines = [f"/* Random program, seed {seed}. */", harness.PRELUDE]
    lines += [*harness.select_helpers("\n".join(code)), "", *code]
    lines += format_block(
        "int main(void)", [*(f"run_{number}();" for number in numbers), "return 0;"]
    )
    return "\n".join(lines) + "\n"


def _generate_kernel(seed: int, number: int) -> Lines:
    kernel = KernelBuilder(number, random.Random(f"{seed}/{number}"))
    kernel.main_element = kernel.pick_weighted(TYPE_WEIGHTS)
    kernel.size_texts = {
        size: kernel.pick_weighted({size: 6, f"s->{size}": 1, kernel.qualify_name(size): 1})
        for size in SIZES
    }
    nests = [
        line for _ in range(kernel.pick_option(1, 1, 2, 2, 3)) for line in _generate_nest(kernel)
    ]
    return [
        *harness.emit_declarations(kernel),
        *harness.emit_definition(kernel, nests),
        *harness.emit_driver(kernel),
    ]


def _generate_nest(kernel: KernelBuilder) -> Lines:
    kernel.read_arrays, kernel.written_arrays = set(), set()
    kernel.is_hazard_pending = is_hazard_requested = kernel.draw_bool(HAZARD_PROBABILITY)
    label, generate = kernel.pick_weighted(NEST_WEIGHTS)
    lines = generate(kernel, Scope())
    note = ", near miss" if is_hazard_requested and not kernel.is_hazard_pending else ""
    return [f"/* {label}{note} */", *lines]


def main() -> None:
    parser = argparse.ArgumentParser(description="Print a random C program.")
    parser.add_argument("seed", type=int)
    parser.add_argument("kernel", type=int, nargs="?", help="print only this kernel")
    arguments = parser.parse_args()
    print(generate_program(arguments.seed, only=arguments.kernel), end="")


if __name__ == "__main__":
    main()
