"""Random nests with the dependence patterns that optimizers match: matmuls, factorizations,
stencils and recurrences.
"""

from collections.abc import Callable
from dataclasses import replace

from .expressions import (
    Value,
    format_matmul_term,
    generate_condition,
    generate_dependent_value,
    generate_offset_subscript,
    generate_stored_value,
    generate_term,
    get_libm_name,
    scale_for_store,
)
from .loops import (
    Span,
    create_full_span,
    create_lower_span,
    create_upper_span,
    generate_loop,
    generate_nest,
)
from .model import (
    DOUBLE,
    FLOAT,
    INT,
    LOAD_BOUND,
    NUMERIC_TYPE_WEIGHTS,
    Array,
    Counter,
    KernelBuilder,
    Lines,
    Lvalue,
    Scope,
    add_offset,
    format_block,
    format_control_statement,
)
from .statements import generate_accumulation, generate_store, generate_update


def _get_counter_names(scope: Scope) -> list[str]:
    return [counter.name for counter in scope.counters]


def _format_current_element(array: Array, scope: Scope) -> str:
    """Return the element of `array` whose subscripts are the loop counters of `scope`."""
    return array.format_element(_get_counter_names(scope))


class _MatmulGenerator:
    """A generator of `c[i][j] += a[i][k] * b[k][j]`, with the three loops in any order."""

    def __init__(self, kernel: KernelBuilder) -> None:
        self.kernel, self.element = kernel, kernel.pick_type(NUMERIC_TYPE_WEIGHTS)
        self.order = kernel.pick_option("ijk", "ijk", "jik", "ikj", "jki", "kij", "kji")
        self.c = kernel.pick_output(self.element, 2)
        self.triangular_level = kernel.pick_option(0, 0, 0, 0, 1, 2)  # 0 means rectangular.
        self.sizes = {role: "n" if self.triangular_level else kernel.pick_size() for role in "ijk"}
        self.is_scaled = self.element.kind == "real" and kernel.draw_bool(0.5)
        self.initializer = kernel.pick_option("", "= 0", "*= beta" if self.is_scaled else "= 1")

    def generate_lines(self, scope: Scope) -> Lines:
        kernel, prologue = self.kernel, []
        if self.initializer and (self.order[0] == "k" or kernel.draw_bool(0.3)):
            spans = [create_full_span(kernel, self.sizes[role]) for role in "ij"]
            prologue = generate_nest(
                kernel,
                scope,
                spans,
                lambda body_scope: [
                    f"{_format_current_element(self.c, body_scope)} {self.initializer};"
                ],
            )
            self.initializer = ""
        return prologue + self._generate_level(scope, self._generate_middle_loop)

    def _generate_level(self, scope: Scope, body: Callable[[Scope], Lines]) -> Lines:
        kernel, level = self.kernel, len(scope.counters)
        span = create_full_span(kernel, self.sizes[self.order[level]])
        if level and level == self.triangular_level:
            outer = kernel.pick_option(*scope.counters)
            span = kernel.pick_option(
                create_lower_span(outer, kernel.draw_bool(0.5)),
                create_upper_span(kernel, outer, kernel.draw_bool(0.5)),
            )
        return generate_loop(kernel, scope, span, body, kernel.pick_option("up", "up", "up", "any"))

    def _format_access(self, array: Array, scope: Scope, roles: str) -> str:
        return array.format_element([scope.counters[self.order.index(role)].name for role in roles])

    def _generate_middle_loop(self, scope: Scope) -> Lines:
        lines: Lines = []
        if self.initializer and self.order[1] == "k":
            span = create_full_span(self.kernel, self.sizes[self.order[2]])
            direction = 1 if self.order[0] == "i" else -1

            def generate_initialization(body_scope: Scope) -> Lines:
                subscripts = _get_counter_names(body_scope)[::direction]
                return [f"{self.c.format_element(subscripts)} {self.initializer};"]

            lines = generate_loop(self.kernel, scope, span, generate_initialization, "up")
        return lines + self._generate_level(scope, self._generate_inner_loop)

    def _generate_inner_loop(self, scope: Scope) -> Lines:
        kernel = self.kernel
        if self.order[2] != "k":
            return self._generate_level(
                scope,
                lambda body_scope: self._generate_update(
                    body_scope, self._format_access(self.c, body_scope, "ij")
                ),
            )
        c = self._format_access(self.c, scope, "ij")
        if kernel.draw_bool(0.4):
            initialization = [f"{c} {self.initializer};"] if self.initializer else []
            return initialization + self._generate_level(
                scope, lambda body_scope: self._generate_update(body_scope, c)
            )
        x = kernel.create_scalar(self.element, is_live_out=kernel.draw_bool(0.3)).text
        initial_value = kernel.pick_option("0", "0", c)
        is_carried = kernel.draw_hazard(0.2)
        write_back = [f"{c} = {x};"]
        if initial_value == "0" and self.element.kind != "signed":  # A sum exceeds TERM_BOUND.
            write_back = kernel.pick_option(write_back, [f"{c} += {x};"])
            write_back = [f"{c} = alpha * {x} + beta * {c};"] if self.is_scaled else write_back
        initialization = [] if is_carried else [f"{x} = {initial_value};"]
        return (
            initialization
            + self._generate_level(scope, lambda body_scope: self._generate_update(body_scope, x))
            + write_back
        )

    def _generate_update(self, scope: Scope, accumulator: str) -> Lines:
        kernel = self.kernel
        arrays = [kernel.pick_input(self.element, 2), kernel.pick_input(self.element, 2)]
        if kernel.draw_hazard(0.5):
            arrays[kernel.pick_option(0, 1)] = self.c
        a = self._format_access(arrays[0], scope, kernel.pick_option("ik", "ik", "ki"))
        b = self._format_access(arrays[1], scope, kernel.pick_option("kj", "kj", "jk"))
        if kernel.draw_hazard(0.4):
            i, j = (scope.counters[self.order.index(role)] for role in "ij")
            b = self.c.format_element(
                kernel.pick_option(
                    [i.name, generate_offset_subscript(kernel, j)],
                    [generate_offset_subscript(kernel, i), j.name],
                )
            )
        addend = ("alpha * " if self.is_scaled else "") + format_matmul_term(
            kernel, self.element, a, b
        )
        if self.element.kind in ("real", "complex") and self.c.name in a + b:
            addend += " / 64"  # Feedback through the result would overflow.
        lines = [generate_accumulation(kernel, accumulator, addend)]
        if kernel.draw_hazard(0.5):
            return format_control_statement(f"if ({generate_condition(kernel, scope)})", lines)
        return [*lines, f"{accumulator} /= 2;"] if kernel.draw_hazard(1) else lines


def generate_matmul(kernel: KernelBuilder, scope: Scope) -> Lines:
    return _MatmulGenerator(kernel).generate_lines(scope)


def _perturb_subscript(kernel: KernelBuilder, counter: Counter) -> str:
    return generate_offset_subscript(kernel, counter) if kernel.draw_hazard(0.4) else counter.name


def _format_pivot(kernel: KernelBuilder, a: Array, counter: Counter) -> str:
    """Return a nonzero divisor that behaves like the pivot of the diagonally dominant matrix `a` at
    `counter`.
    """
    diagonal = a.format_element([counter.name] * 2)
    return f"({get_libm_name('fabs', a.element)}({diagonal}) + {kernel.size_texts[counter.size]})"


def _generate_right_looking_lu(kernel: KernelBuilder, scope: Scope, a: Array) -> Lines:
    """Return one step of a right-looking LU factorization of `a`, optionally restricted to the
    lower triangle.
    """
    p = scope.counters[-1]
    is_scaling_separate = kernel.draw_bool(0.5)

    def generate_scaling(body_scope: Scope) -> Lines:
        target = a.format_element([body_scope.counters[1].name, p.name])
        return [f"{target} /= {_format_pivot(kernel, a, p)};"]

    def generate_update(body_scope: Scope) -> Lines:
        _, i, j = body_scope.counters
        left = a.format_element([i.name, p.name])
        right = a.format_element([_perturb_subscript(kernel, p), _perturb_subscript(kernel, j)])
        return [f"{a.format_element([i.name, j.name])} -= {left} * {right};"]

    def generate_row(body_scope: Scope) -> Lines:
        span = create_upper_span(kernel, p, is_inclusive=kernel.draw_hazard())
        if kernel.draw_bool(0.3):
            span = replace(span, end=body_scope.counters[1].signed_text, offset=1)
        scaling = [] if is_scaling_separate else generate_scaling(body_scope)
        return scaling + generate_loop(kernel, body_scope, span, generate_update, "unit")

    column = (
        generate_loop(kernel, scope, create_upper_span(kernel, p), generate_scaling, "unit")
        if is_scaling_separate
        else []
    )
    return column + generate_loop(
        kernel,
        scope,
        create_upper_span(kernel, p, is_inclusive=kernel.draw_hazard()),
        generate_row,
        "unit",
    )


def _generate_row_factorization(kernel: KernelBuilder, scope: Scope, a: Array) -> Lines:
    """Return one row of an up-looking Cholesky or LU factorization of `a`."""
    i, is_symmetric = scope.counters[-1], kernel.draw_bool(0.5)

    def generate_update(body_scope: Scope) -> Lines:
        _, j, p = body_scope.counters
        right = a.format_element(
            [j.name, p.name] if is_symmetric else [p.name, _perturb_subscript(kernel, j)]
        )
        left = a.format_element([i.name, p.name])
        return [f"{a.format_element([i.name, j.name])} -= {left} * {right};"]

    def generate_lower_element(body_scope: Scope) -> Lines:
        j = body_scope.counters[1]
        lines = generate_loop(
            kernel,
            body_scope,
            create_lower_span(j, is_inclusive=kernel.draw_hazard()),
            generate_update,
            "up",
        )
        return [*lines, f"{a.format_element([i.name, j.name])} /= {_format_pivot(kernel, a, j)};"]

    lines = generate_loop(
        kernel,
        scope,
        create_lower_span(i, is_inclusive=kernel.draw_hazard()),
        generate_lower_element,
        "up",
    )
    if not is_symmetric:
        return lines + generate_nest(
            kernel,
            scope,
            [create_upper_span(kernel, i, is_inclusive=True), create_lower_span(i)],
            generate_update,
            "up",
        )
    d = a.format_element([i.name] * 2)
    squares = generate_loop(
        kernel,
        scope,
        create_lower_span(i),
        lambda body_scope: ["{0} -= {1} * {1};".format(d, _format_current_element(a, body_scope))],
    )
    return [*lines, *squares, f"{d} = {get_libm_name('sqrt', a.element)}(fabs({d}));"]


def _generate_triangular_solve(kernel: KernelBuilder, scope: Scope, x: Array) -> Lines:
    """Return one row of a triangular solve into `x`, a vector or a matrix of right-hand sides."""
    i, a = scope.counters[-1], kernel.pick_input(x.element, 2)
    span = kernel.pick_option(
        create_lower_span(i, kernel.draw_hazard()), create_upper_span(kernel, i)
    )

    def generate_column_solve(body_scope: Scope) -> Lines:
        column = _get_counter_names(body_scope)[1:]
        target = x.format_element([i.name, *column])

        def generate_update(inner_scope: Scope) -> Lines:
            j = inner_scope.counters[-1]
            unknown = x.format_element([_perturb_subscript(kernel, j), *column])
            return [f"{target} -= {a.format_element([i.name, j.name])} * {unknown};"]

        return [
            *generate_loop(kernel, body_scope, span, generate_update, "unit"),
            f"{target} /= {_format_pivot(kernel, a, i)};",
        ]

    return generate_nest(
        kernel,
        scope,
        [create_full_span(kernel, kernel.pick_size())] * (x.rank - 1),
        generate_column_solve,
    )


def generate_factorization(kernel: KernelBuilder, scope: Scope) -> Lines:
    generate_step = kernel.pick_option(
        _generate_right_looking_lu, _generate_row_factorization, _generate_triangular_solve
    )
    a = kernel.pick_output(
        kernel.pick_real_type(),
        kernel.pick_option(1, 2) if generate_step is _generate_triangular_solve else 2,
    )
    step_mode = (
        kernel.pick_option("up", "down") if generate_step is _generate_triangular_solve else "up"
    )
    return generate_loop(
        kernel,
        scope,
        create_full_span(kernel, kernel.pick_size()),
        lambda body_scope: generate_step(kernel, body_scope, a),
        step_mode,
    )


def generate_floyd_warshall(kernel: KernelBuilder, scope: Scope) -> Lines:
    d = kernel.pick_output(kernel.pick_type({DOUBLE: 2, FLOAT: 1, INT: 2}), 2)
    size = kernel.pick_size()

    def generate_absolute_value(body_scope: Scope) -> Lines:
        # Without negative edges, values only decrease towards zero, so their sum cannot overflow.
        x = _format_current_element(d, body_scope)
        return [f"{x} = {'abs' if d.element == INT else 'fabs'}({x});"]

    def generate_relaxation(body_scope: Scope) -> Lines:
        p, i, j = _get_counter_names(body_scope)
        if kernel.draw_hazard(1):
            p, i, j = kernel.pick_option((i, p, j), (j, p, i))
        distance = d.format_element([i, j])
        path_length = f"{d.format_element([i, p])} + {d.format_element([p, j])}"
        return kernel.pick_option(
            [f"if ({path_length} < {distance})", f"  {distance} = {path_length};"],
            [f"{distance} = {distance} < {path_length} ? {distance} : {path_length};"],
            [f"{distance} = MIN({path_length}, {distance});"],
        )

    # Negative cycles make the pivot row change within its own step.
    has_negative_edges = d.element != INT and kernel.draw_hazard(0.5)
    span = create_full_span(kernel, size)
    prologue = (
        []
        if has_negative_edges
        else generate_nest(kernel, scope, [span] * 2, generate_absolute_value)
    )
    if has_negative_edges:
        span = replace(span, end=f"MIN({span.end}, 12)")
    return prologue + generate_nest(kernel, scope, [span] * 3, generate_relaxation, "up")


def _generate_stencil_value(kernel: KernelBuilder, scope: Scope, source: Array, radius: int) -> str:
    points = []
    for _ in range(kernel.rng.randint(2, 2 * source.rank + 2)):
        offsets = [0] * source.rank
        for _ in range(kernel.pick_option(1, 1, 2)):
            offsets[kernel.rng.randrange(source.rank)] = kernel.rng.randint(-radius, radius)
        subscripts = [
            add_offset(*pair) for pair in zip(_get_counter_names(scope), offsets, strict=True)
        ]
        if kernel.draw_hazard(0.05):
            subscripts[-1] = generate_offset_subscript(kernel, scope.counters[-1])
        points.append(source.format_element(subscripts))
    if source.element.kind in ("real", "complex") and kernel.draw_bool(0.3):
        points.append(generate_term(kernel, scope, source.element))
    total = "".join(f" {kernel.pick_option(*'+++-')} {point}" for point in points[1:])
    bound = len(points) * (LOAD_BOUND if source.element.kind == "signed" else 1)
    return scale_for_store(kernel, source.element, Value(f"({points[0]}{total})", bound))


def _perturb_spans(kernel: KernelBuilder, spans: list[Span]) -> list[Span]:
    """Return `spans`, with one bound shifted by 1 if a hazard is drawn."""
    if not kernel.draw_hazard(0.3):
        return spans
    axis = kernel.rng.randrange(len(spans))
    span = spans[axis]
    new_span = create_full_span(
        kernel,
        span.size,
        *kernel.pick_option((span.low + 1, span.offset), (span.low, span.offset - 1)),
    )
    return [*spans[:axis], new_span, *spans[axis + 1 :]]


def _generate_sweep(
    kernel: KernelBuilder, scope: Scope, spans: list[Span], target: Array, source: Array
) -> Lines:
    radius = spans[0].low

    def generate_body(body_scope: Scope) -> Lines:
        value = _generate_stencil_value(kernel, body_scope, source, radius)
        return [f"{_format_current_element(target, body_scope)} = {value};"]

    return generate_nest(
        kernel,
        scope,
        _perturb_spans(kernel, spans),
        generate_body,
        kernel.pick_option("up", "up", "unit", "any"),
    )


def _generate_copy(
    kernel: KernelBuilder, scope: Scope, spans: list[Span], target: Array, source: Array
) -> Lines:
    def generate_body(body_scope: Scope) -> Lines:
        value = _format_current_element(source, body_scope)
        return [f"{_format_current_element(target, body_scope)} = {value};"]

    return generate_nest(kernel, scope, _perturb_spans(kernel, spans), generate_body)


def _generate_boundary_update(
    kernel: KernelBuilder, scope: Scope, spans: list[Span], a: Array
) -> Lines:
    source_index = kernel.pick_option(
        "1", kernel.size_texts[spans[0].size], f"{kernel.size_texts[spans[0].size]} / 2"
    )

    def generate_body(body_scope: Scope) -> Lines:
        names = _get_counter_names(body_scope)
        return [f"{a.format_element(['0', *names])} = {a.format_element([source_index, *names])};"]

    return generate_nest(kernel, scope, spans[1:], generate_body)


def generate_time_loop(kernel: KernelBuilder, scope: Scope) -> Lines:
    element = kernel.pick_type(NUMERIC_TYPE_WEIGHTS)
    rank = kernel.pick_option(1, 1, 2, 2, 2, 3)
    radius = kernel.pick_option(1, 1, 2)
    spans = [create_full_span(kernel, kernel.pick_size(), radius, -radius) for _ in range(rank)]
    scheme = kernel.pick_option("copy", "alternate", "chain", "swap", "in place")
    storages = ["pointer"] if scheme == "swap" else []
    a = kernel.pick_output(element, rank, storages)
    b = a if scheme == "in place" else kernel.pick_output(element, rank, storages)
    scope, setup = replace(scope, trip_bounds=("steps",)), []
    if scheme == "swap":
        source_name, target_name = kernel.create_name("old"), kernel.create_name("new")
        setup = [f"{element.c_type} *{source_name} = {a.name}, *{target_name} = {b.name};"]
        a, b = replace(a, name=source_name), replace(a, name=target_name)
    body = _generate_sweep(kernel, scope, spans, b, a)
    if kernel.draw_hazard(0.5) or kernel.draw_bool(0.1):
        body += _generate_boundary_update(kernel, scope, spans, b)
    if scheme == "swap":
        body += [f"{element.c_type} *spare = {a.name};", f"{a.name} = {b.name};"]
        body += [f"{b.name} = spare;"]
    elif scheme == "chain":
        c = kernel.pick_output(element, rank)
        body += _generate_sweep(kernel, scope, spans, c, b)
        body += _generate_sweep(kernel, scope, spans, a, c)
    elif scheme != "in place":
        generate_step = _generate_copy if scheme == "copy" else _generate_sweep
        body += generate_step(kernel, scope, spans, a, b)
    if kernel.draw_hazard(1):
        body += _generate_boundary_update(kernel, scope, spans, a)
    header = kernel.pick_option(
        "for (int t = 0; t < steps; t++)", "for (int t = steps; t > 0; t--)"
    )
    return setup + format_block(header, body)


def generate_recurrence(kernel: KernelBuilder, scope: Scope) -> Lines:
    """Return a nest with a recurrence along one axis. Its hazard adds a diagonal dependence."""
    element, rank = kernel.pick_type(), kernel.pick_option(1, 2, 2, 2, 2, 3)
    a, axis = kernel.pick_output(element, rank), kernel.rng.randrange(rank)
    distance = kernel.pick_option(-1, -1, -1, -2, 1)

    def generate_body(body_scope: Scope) -> Lines:
        source_subscripts = _get_counter_names(body_scope)
        source_subscripts[axis] = add_offset(source_subscripts[axis], distance)
        if kernel.draw_hazard(1):
            source_subscripts[axis - 1] = add_offset(
                source_subscripts[axis - 1], kernel.pick_option(-1, 1) if rank > 1 else 1
            )
        target = Lvalue(_format_current_element(a, body_scope), element)
        source = Lvalue(a.format_element(source_subscripts), element)
        value = generate_dependent_value(kernel, body_scope, source, element)
        lines = [f"{target.text} = {value};"]
        if kernel.draw_bool(0.4):
            lines += generate_store(kernel, body_scope.extend_lvalues(target))[0]
        return lines

    spans = [create_full_span(kernel, kernel.pick_size(), max(1, -distance)) for _ in range(rank)]
    return generate_nest(
        kernel, scope, spans, generate_body, kernel.pick_option("unit", "unit", "any")
    )


def generate_producer_consumer(kernel: KernelBuilder, scope: Scope) -> Lines:
    """Return a sequence of nests, each of which reads the array that the previous one writes."""
    element, rank = kernel.pick_type(), kernel.pick_option(1, 1, 2)
    spans = [
        create_full_span(kernel, kernel.pick_size(), kernel.pick_option(0, 1)) for _ in range(rank)
    ]
    arrays = [kernel.pick_output(element, rank) for _ in range(kernel.pick_option(2, 3, 3))]
    if len(arrays) == 3 and kernel.draw_bool(0.4):
        arrays[2] = arrays[0]

    def generate_producer(body_scope: Scope) -> Lines:
        value = generate_stored_value(kernel, body_scope, element)
        return [f"{_format_current_element(arrays[0], body_scope)} = {value};"]

    def generate_consumer(index: int) -> Lines:
        def generate_body(body_scope: Scope) -> Lines:
            subscripts, axis = _get_counter_names(body_scope), kernel.rng.randrange(rank)
            if kernel.draw_hazard(1 if index == len(arrays) - 1 else 0.4):
                subscripts[axis] = generate_offset_subscript(kernel, body_scope.counters[axis])
            source = Lvalue(arrays[index - 1].format_element(subscripts), element)
            target = Lvalue(_format_current_element(arrays[index], body_scope), element)
            value = generate_dependent_value(kernel, body_scope, source, element)
            lines = [f"{target.text} = {value};"]
            if kernel.draw_bool(0.2):
                lines.append(generate_update(kernel, body_scope.extend_lvalues(source), target))
            return lines

        return generate_nest(
            kernel,
            scope,
            _perturb_spans(kernel, spans),
            generate_body,
            kernel.pick_option("up", "up", "up", "unit"),
        )

    lines = generate_nest(kernel, scope, spans, generate_producer, "up")
    return lines + [line for index in range(1, len(arrays)) for line in generate_consumer(index)]
