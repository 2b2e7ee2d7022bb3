"""A seeded generator of random NumPy kernels and their arguments.

`python -m tests.python_frontend.random_kernels FIRST STOP` compares a range of seeds with NumPy.

Each statement is validated under NumPy when it is generated, so most kernels run to completion. A
second call with other sizes covers empty slices, broadcast axes and out-of-bounds indices.
"""

import contextlib
import io
import random
import sys
import tempfile
import warnings

import numpy as np

from tests.support.python_kernels import compare_calls, copy_arguments, create_array, import_source

DTYPES = ("f8", "f8", "f8", "f4", "i8", "i4", "u1", "?")
ARGUMENTS = "a, b, c, v, idx, n, x"
UNARY = ("-{}", "abs({})", "{}.T", "np.floor({})", "np.square({})", "{}.copy()", "np.sign({})")
UNARY += ("np.flip({})", "{}.ravel()", "np.roll({}, 1, 0)", "np.cumsum({}, -1)", "np.triu({})")
UNARY += ("{}.astype(np.float64)", "np.clip({}, 0, 2)", "({} / 4)", "np.diag({})", "{}[idx]")
BINARY = (*(f"({{}} {op} {{}})" for op in "+ + - - * * < >= == & // % @".split()),)  # noqa: SIM905
BINARY += ("np.maximum({}, {})", "np.where({0} > 0, {0}, {1})", "np.outer({}, {})")
REDUCTIONS = ("sum", "sum", "max", "min", "any", "argmax")
MAX_MAGNITUDE = 2**17  # Larger sums of quarters and sixteenths may round in float32.


class KernelGenerator:
    def __init__(self, seed):
        self.rng = random.Random(seed)
        self._dtypes = [self.rng.choice(DTYPES) for _ in range(4)]
        self._layouts = [self.rng.choice("CCCCFSR") for _ in range(4)]
        self._has_overlap = self.rng.random() < 0.15
        self._names, self._indices = list("abcv"), []

    def create_arguments(self, row_count, column_count):
        shapes = [
            (row_count, column_count),
            (row_count, column_count),
            (column_count, row_count),
            (column_count,),
        ]
        specs = zip(shapes, self._dtypes, self._layouts, strict=True)
        a, b, c, v = (_create_with_layout(*spec, seed) for seed, spec in enumerate(specs))
        return (
            a,
            a[::-1] if self._has_overlap else b,
            c,
            v,
            np.array([1, -1, 0, 1]),
            min(row_count, 3),
            0.5,
        )

    def _generate_index(self):
        choose = self.rng.choice
        if self._indices and self.rng.random() < 0.7:
            return choose(self._indices) + choose(("", "", "", " - 1", " + 1", " // 2"))
        return choose(("0", "1", "-1", "2", "-2", "n", "n - 1", "-n", "idx[0]", "idx[1]"))

    def _generate_subscript(self):
        choose = self.rng.choice

        def generate_axis_index():
            first, second = self._generate_index(), self._generate_index()
            constant_indices = (
                ":",
                ":",
                "1:",
                ":-1",
                "1:-1",
                "2:",
                ":-2",
                "::-1",
                "::2",
                "None",
                "...",
                "idx",
            )
            return choose(
                (
                    *constant_indices,
                    first,
                    first,
                    first,
                    f"{first}:",
                    f":{first}",
                    f"{first}:{second}",
                )
            )

        return ", ".join(generate_axis_index() for _ in range(choose((1, 2, 2))))

    def generate_expression(self, depth):
        choose, sample = self.rng.choice, self.rng.random()
        if depth == 0 or sample < 0.15:
            name = choose(self._names)
            return choose(
                (
                    name,
                    name,
                    f"{name}[{self._generate_subscript()}]",
                    f"{name}[{self._generate_subscript()}]",
                    choose(("x", "n", "2")),
                )
            )
        if sample < 0.7:
            return choose(BINARY).format(
                self.generate_expression(depth - 1), self.generate_expression(depth - 1)
            )
        operand = f"np.asarray({self.generate_expression(depth - 1)})"
        if sample < 0.85:
            return choose(UNARY).format(operand)
        name = choose(REDUCTIONS)
        axis = choose(("None", "0", "-1"))
        keepdims = choose((True, False))
        return f"np.{name}({operand}, {axis}, keepdims={keepdims})"

    def generate_statement(self, depth):
        choose, sample = self.rng.choice, self.rng.random()
        name, value = choose(self._names), self.generate_expression(choose((1, 1, 2, 3)))
        if sample < 0.3 and depth:
            index = "ijk"[len(self._indices)]
            range_arguments = choose(("n", "1, n", "n - 1, -1, -1", "len(v)", "1, len(a) - 1"))
            self._indices.append(index)
            body = [
                line
                for _ in range(choose((1, 1, 2)))
                for line in self.generate_statement(depth - 1)
            ]
            self._indices.pop()
            return [f"for {index} in range({range_arguments}):", *(f"    {line}" for line in body)]
        if sample < 0.38 and depth:
            condition = choose((f"np.sum({value}) > 0", f"{self._generate_index()} > 0"))
            jump = choose(("break", "continue"))
            exit_statements = [jump] if self._indices and sample < 0.33 else []
            return [
                f"if {condition}:",
                *(f"    {line}" for line in self.generate_statement(depth - 1) + exit_statements),
            ]
        if sample < 0.5:
            can_swap = self._has_overlap or self._dtypes[0] == self._dtypes[1]
            swap = ["a, b = b, a"] if can_swap else []
            conversion = f".astype({name}.dtype).reshape({name}.shape)"
            return [choose((f"{name} = ({name} + {value}){conversion}", *swap))]
        if sample < 0.58:
            return [
                f"{name}[{name} > 0] {choose(('=', '+='))} {choose(('1', f'{name}[{name} > 0]'))}"
            ]
        return [
            f"{name}[{self._generate_subscript()}] {choose(('=', '=', '+=', '-=', '*='))} {value}"
        ]

    def generate_source(self, args):
        lines = []
        for _ in range(400):
            is_new = self.rng.random() < 0.25
            name = f"t{len(self._names)}"
            new_lines = (
                [f"{name} = np.asarray({self.generate_expression(3)})"]
                if is_new
                else self.generate_statement(2)
            )
            names = [*self._names, name] if is_new else self._names
            if _is_exact_under_numpy(_format_kernel(lines + new_lines, names), args, self._dtypes):
                lines, self._names = lines + new_lines, names
            if len(lines) >= 7:
                break
        return _format_kernel(lines, self._names)


def _create_with_layout(shape, dtype, layout, seed):
    if layout in "CF":
        return create_array(*shape, dtype=dtype, seed=seed).copy(layout)
    buffer = create_array(*(2 * extent for extent in shape), dtype=dtype, seed=seed)
    return buffer[
        tuple(slice(None, None, -2) if layout == "S" else slice(extent) for extent in shape)
    ]


def _format_kernel(lines, names):
    body = [*lines, f"return {', '.join(names)}"]
    return f"def kernel({ARGUMENTS}):\n" + "".join(f"    {line}\n" for line in body)


def _is_exact_under_numpy(text, args, dtypes):
    """Return whether NumPy runs the kernel source `text` on `args` without rounding, while each
    variable keeps its type and rank.
    """
    scope, signatures = {"np": np}, {}

    def trace_locals(frame, event, _):
        for name, value in frame.f_locals.items() if frame.f_code.co_name == "kernel" else ():
            if (len(name) == 1 and name in "abcv") or name[0] == "t":
                signature = (value.dtype, value.ndim, type(value))
                is_exact = np.all(np.abs(value.astype(float)) < MAX_MAGNITUDE) and np.all(
                    value.astype(float) * 64 % 1 == 0
                )
                if (
                    signatures.setdefault(name, signature) != signature
                    or not is_exact
                    or value.dtype == "f2"
                ):
                    raise ValueError
        return trace_locals if frame.f_code.co_name == "kernel" else None

    exec(text, scope)
    previous_tracer = sys.gettrace()
    with warnings.catch_warnings(action="error"):
        try:
            sys.settrace(trace_locals)
            scope["kernel"](*copy_arguments(args))
        except Exception:
            return False
        finally:
            sys.settrace(previous_tracer)
    return True


def compare_seed(seed, directory):
    generator = KernelGenerator(seed)
    choose = generator.rng.choice
    row_count = choose((4, 5, 9, 37))
    arguments = generator.create_arguments(row_count, choose((row_count, row_count, 4, 18)))
    text = generator.generate_source(arguments)
    print(text)
    compare_calls(
        import_source(text, directory).kernel,
        arguments,
        generator.create_arguments(choose((0, 1, 2, 6)), choose((1, 2, 3, 6))),
        close=True,
    )


def main():
    for seed in range(*map(int, sys.argv[1:3])):
        with (
            tempfile.TemporaryDirectory() as directory,
            contextlib.redirect_stdout(io.StringIO()) as output,
        ):
            try:
                compare_seed(seed, directory)
            except Exception as error:
                message = f"seed {seed}: {type(error).__name__}: {str(error)[:600]}"
                print(message, output.getvalue(), sep="\n", file=sys.stderr)


if __name__ == "__main__":
    main()
