"""Random free-form nests, whose iterations are independent unless `KernelBuilder.draw_hazard`
returns True.

Each statement generator returns its lines, and the lvalues that later statements of the iteration
may read.
"""

from .expressions import (
    convert_value,
    format_matmul_term,
    generate_condition,
    generate_dependent_value,
    generate_leaf,
    generate_load,
    generate_offset_subscript,
    generate_stored_value,
    generate_term,
    get_libm_name,
)
from .loops import create_full_span, generate_loop, generate_nest, generate_span
from .model import (
    BYTE,
    DOUBLE,
    FLAT_STORAGES,
    FLOAT,
    INT,
    LONG,
    NUMERIC_TYPE_WEIGHTS,
    POINT,
    UNSIGNED,
    Array,
    ElementType,
    KernelBuilder,
    Lines,
    Lvalue,
    Scope,
    format_block,
    format_control_statement,
)

Statement = tuple[Lines, list[Lvalue]]


def generate_free_nest(kernel: KernelBuilder, scope: Scope) -> Lines:
    depth = kernel.pick_weighted({1: 3, 2: 5, 3: 2})
    return generate_loop(
        kernel,
        scope,
        generate_span(kernel, scope),
        lambda inner_scope: _generate_body(kernel, inner_scope, depth),
    )


def _generate_body(kernel: KernelBuilder, scope: Scope, depth: int) -> Lines:
    level = len(scope.counters)
    if level == depth:
        lines, scope = _generate_sequence(
            kernel, scope, kernel.pick_option(0, 1, 1, 2, 3), may_loop=level < 3
        )
        return lines + generate_store(kernel, scope, hazard_probability=1)[0]
    lines, scope = _generate_sequence(kernel, scope, kernel.pick_option(0, 0, 1, 2), may_loop=True)
    lines += generate_loop(
        kernel,
        scope,
        generate_span(kernel, scope),
        lambda inner_scope: _generate_body(kernel, inner_scope, depth),
    )
    return lines + _generate_sequence(kernel, scope, kernel.pick_option(0, 0, 1), may_loop=True)[0]


def _generate_sequence(
    kernel: KernelBuilder, scope: Scope, count: int, may_loop: bool
) -> tuple[Lines, Scope]:
    lines: Lines = []
    weights = {**_SIMPLE_WEIGHTS, **_BRANCH_WEIGHTS, **(_LOOP_WEIGHTS if may_loop else {})}
    for _ in range(count):
        new_lines, lvalues = kernel.pick_weighted(weights)(kernel, scope)
        lines += new_lines
        scope = scope.extend_lvalues(*lvalues)
    return lines, scope


def _pick_output_element(
    kernel: KernelBuilder, scope: Scope, element: ElementType
) -> tuple[Array, list[str], list[str]]:
    """Return an output array of type `element`, subscripts that are unique to the iteration, and a
    perturbed copy of those subscripts.
    """
    counters = list(scope.counters)
    if len(counters) > 2 and kernel.draw_bool(0.7):
        del counters[kernel.pick_option(0, 1, 2, 2)]
    if kernel.draw_bool(0.2):
        kernel.rng.shuffle(counters)
    subscripts = [counter.name for counter in counters]
    perturbed, axis = list(subscripts), kernel.rng.randrange(len(subscripts))
    perturbed[axis] = generate_offset_subscript(kernel, counters[axis])
    if len(subscripts) > 1 and kernel.draw_bool(0.25):
        perturbed = kernel.pick_option(
            subscripts[::-1], [subscripts[0]] * len(subscripts), [subscripts[-1]] * len(subscripts)
        )
    return kernel.pick_output(element, len(subscripts)), subscripts, perturbed


def generate_target(kernel: KernelBuilder, scope: Scope, element: ElementType) -> Lvalue:
    array, subscripts, _ = _pick_output_element(kernel, scope, element)
    return Lvalue(array.format_element(subscripts), element)


def generate_update(kernel: KernelBuilder, scope: Scope, lvalue: Lvalue) -> str:
    if lvalue.element == POINT and kernel.draw_bool(0.6):
        lvalue = Lvalue(f"{lvalue.text}.{kernel.pick_option(*'xyz')}", DOUBLE)
    x, element = lvalue.text, lvalue.element
    if element == POINT or kernel.draw_bool(0.55):
        return f"{x} = {generate_stored_value(kernel, scope, element)};"
    if kernel.draw_bool(0.3):
        return f"{x} = {generate_dependent_value(kernel, scope, lvalue, element)};"
    return generate_accumulation(kernel, x, generate_term(kernel, scope, element))


def generate_accumulation(kernel: KernelBuilder, x: str, addend: str) -> str:
    forms = {"{0} += {1};": 5, "{0} -= {1};": 2, "{0} = {0} + {1};": 2, "{0} = {1} + {0};": 1}
    return kernel.pick_weighted(forms).format(x, addend)


def generate_store(
    kernel: KernelBuilder, scope: Scope, hazard_probability: float = 0.25
) -> Statement:
    element = kernel.pick_type()
    array, subscripts, perturbed = _pick_output_element(kernel, scope, element)
    lvalue = Lvalue(array.format_element(subscripts), element)
    hazard_lvalue = Lvalue(array.format_element(perturbed), element)
    if not kernel.draw_hazard(hazard_probability):
        return [generate_update(kernel, scope, lvalue)], [lvalue]
    if kernel.draw_bool(0.3):
        lvalue, hazard_lvalue = hazard_lvalue, lvalue
    return [
        f"{lvalue.text} = {generate_dependent_value(kernel, scope, hazard_lvalue, element)};"
    ], [lvalue]


def _generate_private_scalar(kernel: KernelBuilder, scope: Scope) -> Statement:
    element = kernel.pick_type()
    initial_value = generate_stored_value(kernel, scope, element)
    if kernel.draw_bool(0.6):
        lvalue = Lvalue(kernel.create_name("t"), element)
        lines = [f"{element.c_type} {lvalue.text} = {initial_value};"]
    else:
        lvalue = kernel.create_scalar(element, is_live_out=kernel.draw_bool(0.5))
        lines = [f"{lvalue.text} = {initial_value};"]
    if kernel.draw_bool(0.3):
        assignment = generate_update(kernel, scope, lvalue)
        lines += (
            format_control_statement(f"if ({generate_condition(kernel, scope)})", [assignment])
            if kernel.draw_bool(0.6)
            else [assignment]
        )
    return lines + _generate_use(kernel, scope, lvalue), [lvalue]


def _generate_use(kernel: KernelBuilder, scope: Scope, lvalue: Lvalue) -> Lines:
    output = generate_target(kernel, scope, kernel.pick_type())
    return [f"{output.text} = {generate_dependent_value(kernel, scope, lvalue, output.element)};"]


def _generate_conditional_write(kernel: KernelBuilder, scope: Scope) -> Statement:
    """Return a conditional scalar write. Its hazard also reads the scalar, which makes the value
    loop-carried.
    """
    lvalue = kernel.create_scalar(kernel.pick_type())
    write = [f"{lvalue.text} = {generate_stored_value(kernel, scope, lvalue.element)};"]
    lines = format_control_statement(f"if ({generate_condition(kernel, scope)})", write)
    if not kernel.draw_hazard(0.7):
        return lines, []
    use = _generate_use(kernel, scope, lvalue)
    recurrence = [
        f"{lvalue.text} = {generate_dependent_value(kernel, scope, lvalue, lvalue.element)};"
    ]
    return kernel.pick_option(lines + use, use + write, recurrence + use), []


def _generate_sum(kernel: KernelBuilder, scope: Scope) -> Statement:
    element = kernel.pick_type(NUMERIC_TYPE_WEIGHTS)
    accumulator = kernel.create_scalar(element)
    if kernel.draw_bool(0.15):
        accumulator = Lvalue(kernel.pick_output(element, 1).format_element(["0"]), element)
    x, addend = accumulator.text, generate_term(kernel, scope, element)
    lines = [generate_accumulation(kernel, x, addend)]
    if element.kind == "wrapping":
        lines = kernel.pick_option(
            lines, [f"{x} ^= {addend};"], [f"{x} {kernel.pick_option('|', '&', '*')}= {addend};"]
        )
    elif element.kind == "real" and kernel.draw_bool(0.3):
        term = generate_term(kernel, scope, element)
        lines = [f"{x} += exp(-fabs(alpha * {addend})) / sqrt(1 + fabs({term}));"]
    if kernel.draw_bool(0.3):
        lines = format_control_statement(f"if ({generate_condition(kernel, scope)})", lines)
    return lines + (_generate_use(kernel, scope, accumulator) if kernel.draw_hazard() else []), []


def _generate_count(kernel: KernelBuilder, scope: Scope) -> Statement:
    count = kernel.create_scalar(kernel.pick_option(INT, LONG, UNSIGNED, BYTE))
    x, predicate = count.text, generate_condition(kernel, scope)
    lines = kernel.pick_option([f"if ({predicate})", f"  {x}++;"], [f"{x} += {predicate};"])
    if count.element == UNSIGNED and kernel.draw_bool(0.5):
        lines = [f"{x} ^= {generate_term(kernel, scope, UNSIGNED)};"]
    return lines + (_generate_use(kernel, scope, count) if kernel.draw_hazard() else []), []


def _generate_extremum(kernel: KernelBuilder, scope: Scope) -> Statement:
    element = kernel.pick_type({DOUBLE: 4, FLOAT: 2, INT: 2, LONG: 1, UNSIGNED: 1})
    accumulator, v = kernel.create_scalar(element), generate_leaf(kernel, scope, element).text
    x, (relation, inverse) = accumulator.text, kernel.pick_option(("<", ">"), (">", "<"))
    equality = kernel.pick_option("", "", "=")
    index_variable = (
        kernel.create_scalar(kernel.pick_option(INT, LONG)).text if kernel.draw_bool(0.3) else None
    )
    forms = [
        [f"if ({v} {relation}{equality} {x})", f"  {x} = {v};"],
        [f"if ({x} {inverse}{equality} {v})", f"  {x} = {v};"],
        [f"{x} = {v} {relation}{equality} {x} ? {v} : {x};"],
        [f"{x} = {x} {relation}{equality} {v} ? {x} : {v};"],
    ]
    if element.kind == "real":
        forms += [_generate_libm_extremum(kernel, accumulator, v)] * 2
    lines = kernel.pick_option(*forms)
    if index_variable:
        position = " + 100 * ".join(counter.signed_text for counter in scope.counters[-2:])
        lines = format_block(
            f"if ({v} {relation}{equality} {x})", [f"{x} = {v};", f"{index_variable} = {position};"]
        )
    return lines + (_generate_use(kernel, scope, accumulator) if kernel.draw_hazard() else []), []


def _generate_libm_extremum(kernel: KernelBuilder, accumulator: Lvalue, candidate: str) -> Lines:
    """Return an fmin or fmax update of `accumulator` with `candidate`. Neither operand is ever -0,
    since those functions may return either zero.
    """
    is_local = accumulator.text in kernel.locals
    operands = [accumulator.text if is_local else f"{accumulator.text} + 0.0f"]
    operands.append(
        kernel.pick_option(
            f"{get_libm_name('fabs', accumulator.element)}({candidate})", f"{candidate} - 0.125f"
        )
    )
    kernel.rng.shuffle(operands)
    function = get_libm_name(kernel.pick_option("fmin", "fmax"), accumulator.element)
    return [f"{accumulator.text} = {function}({', '.join(operands)});"]


def _generate_out_parameter_call(kernel: KernelBuilder, scope: Scope) -> Statement:
    x, output = generate_stored_value(kernel, scope, DOUBLE), generate_target(kernel, scope, DOUBLE)
    if kernel.draw_hazard():  # `split` does not always write its last argument.
        second_output, lines = kernel.create_scalar(DOUBLE), []
    else:
        second_output = Lvalue(kernel.create_name("t"), DOUBLE)
        lines = [f"double {second_output.text} = 0.5;"]
    lines.append(f"split({x}, &{output.text}, &{second_output.text});")
    return lines + _generate_use(kernel, scope, second_output), [output]


def _generate_branch(kernel: KernelBuilder, scope: Scope) -> Statement:
    shared_target = generate_target(kernel, scope, kernel.pick_type())

    def generate_branch_body() -> Lines:
        if kernel.draw_bool(0.6):
            return [generate_update(kernel, scope, shared_target)]
        return kernel.pick_weighted({**_SIMPLE_WEIGHTS, _generate_branch: 1, _generate_jump: 1})(
            kernel, scope
        )[0]

    lines = format_block(f"if ({generate_condition(kernel, scope)})", generate_branch_body())
    if kernel.draw_bool(0.2):
        lines += format_block(
            f"else if ({generate_condition(kernel, scope)})", generate_branch_body()
        )
    if kernel.draw_bool(0.6):
        lines += format_block("else", generate_branch_body())
    return lines, [shared_target]


def _generate_jump(kernel: KernelBuilder, scope: Scope) -> Statement:
    if kernel.draw_hazard(0.5) or (len(scope.counters) > 1 and kernel.draw_bool(0.4)):
        load = generate_load(kernel, scope, kernel.pick_type())
        rare_condition = f"{convert_value(kernel, load, DOUBLE).text} > 0.9"
        predicate = kernel.pick_option(
            rare_condition, rare_condition, f"{scope.counters[-1].name} > 20"
        )
        return [f"if ({predicate})", "  break;"], []
    if not scope.may_continue:
        return generate_store(kernel, scope)
    return [f"if ({generate_condition(kernel, scope)})", "  continue;"], []


def _generate_switch(kernel: KernelBuilder, scope: Scope) -> Statement:
    lvalue = generate_target(kernel, scope, kernel.pick_type())
    selector = kernel.pick_option(
        kernel.pick_option(*scope.counters).name, generate_leaf(kernel, scope, INT).text
    )
    exits = {("break;",): 5, (): 2, ("continue;",): scope.may_continue}
    cases: Lines = []
    for label in kernel.rng.sample(["case 0", "case 1", "case 3", "default"], 3):
        cases += [
            f"{label}: {generate_update(kernel, scope, lvalue)}",
            *kernel.pick_weighted(exits),
        ]
    return format_block(f"switch ({selector} & 3)", cases), [lvalue]


def _generate_inner_sum(kernel: KernelBuilder, scope: Scope) -> Statement:
    element = kernel.pick_type(NUMERIC_TYPE_WEIGHTS)
    accumulator = kernel.create_scalar(element, is_live_out=kernel.draw_bool(0.3))
    initial_value = kernel.pick_option("0", generate_stored_value(kernel, scope, element))
    reset = [f"{accumulator.text} = {initial_value};"]
    if kernel.draw_hazard():
        reset = kernel.pick_option(
            [], format_control_statement(f"if ({generate_condition(kernel, scope)})", reset)
        )

    def generate_body(inner_scope: Scope) -> Lines:
        return [
            generate_accumulation(
                kernel, accumulator.text, generate_term(kernel, inner_scope, element)
            )
        ]

    sum_loop = generate_loop(kernel, scope, generate_span(kernel, scope), generate_body)
    return reset + sum_loop + _generate_use(kernel, scope, accumulator), [accumulator]


def _generate_sparse_row(kernel: KernelBuilder, scope: Scope) -> Statement:
    element, i = kernel.pick_type(NUMERIC_TYPE_WEIGHTS), scope.counters[-1].name
    start = kernel.qualify_name("start")
    column = kernel.qualify_name("idx")
    e = kernel.create_name("e")
    entry = kernel.pick_input(element, 1).format_element([e])
    if kernel.draw_hazard():
        x = kernel.pick_output(element, 1).format_element([f"{column}[{e}]"])
        dense = kernel.pick_input(element, 1).format_element([i])
    else:
        x = generate_target(kernel, scope, element).text
        dense = kernel.pick_input(element, 1).format_element([f"{column}[{e}]"])
    kernel.statement_counts.append((scope.trip_bounds, 3))
    header = f"for (int {e} = {start}[{i}]; {e} < {start}[{i} + 1]; {e}++)"
    return format_control_statement(
        header,
        [generate_accumulation(kernel, x, format_matmul_term(kernel, element, entry, dense))],
    ), []


def _declare_scratch_array(
    kernel: KernelBuilder, element: ElementType, is_partial: bool
) -> tuple[str, Lines]:
    storage = kernel.pick_weighted({"loop": 0 if is_partial else 2, "function": 1, "global": 1})
    if storage == "global":
        array = kernel.create_array(element, 1, "global")
        kernel.written_arrays.add(array)
        return array.name, []
    name = kernel.create_name("work")
    declaration = f"{element.c_type} {name}[{kernel.extent}]{' = {0}' if is_partial else ''};"
    if storage == "loop":
        return name, [declaration]
    kernel.locals[name] = declaration
    return name, []


def _generate_scratch_array(kernel: KernelBuilder, scope: Scope) -> Statement:
    element, size, is_partial = kernel.pick_type(), kernel.pick_size(), kernel.draw_hazard(0.6)
    name, lines = _declare_scratch_array(kernel, element, is_partial)
    hazard = kernel.pick_option("short", "conditional", "late") if is_partial else None

    def generate_fill(inner_scope: Scope) -> Lines:
        value = generate_stored_value(kernel, inner_scope, element)
        write = [f"{name}[{inner_scope.counters[-1].name}] = {value};"]
        return (
            format_control_statement(f"if ({generate_condition(kernel, inner_scope)})", write)
            if hazard == "conditional"
            else write
        )

    def generate_read(inner_scope: Scope) -> Lines:
        j, n = inner_scope.counters[-1].name, kernel.size_texts[size]
        lvalue = Lvalue(
            f"{name}[{kernel.pick_option(j, f'{n} - 1 - {j}', f'({j} + 1) % {n}')}]", element
        )
        lines = _generate_use(kernel, inner_scope, lvalue)
        if hazard == "short":  # The unfilled element must change to carry a dependence.
            lines.append(
                f"{lvalue.text} = {generate_dependent_value(kernel, inner_scope, lvalue, element)};"
            )
        return lines

    fill_loop = generate_loop(
        kernel,
        scope,
        create_full_span(kernel, size, low=int(hazard == "short")),
        generate_fill,
        "unit",
    )
    read_loop = generate_loop(kernel, scope, create_full_span(kernel, size), generate_read)
    return lines + (read_loop + fill_loop if hazard == "late" else fill_loop + read_loop), []


def _pick_rows(kernel: KernelBuilder, scope: Scope, element: ElementType) -> tuple[str, str]:
    """Return pointers to an output row and to an input row of type `element`."""
    i, output = scope.counters[-1], kernel.pick_output(element, 2)
    if kernel.draw_hazard(0.5):
        return output.format_row(i.name), output.format_row(generate_offset_subscript(kernel, i))
    return output.format_row(i.name), kernel.pick_input(element, 2).format_row(
        kernel.pick_option(i.name, generate_offset_subscript(kernel, i))
    )


def _generate_row_pointer_loop(kernel: KernelBuilder, scope: Scope) -> Statement:
    element = kernel.pick_type()
    destination = kernel.create_name("to")
    source = kernel.create_name("from")
    rows, is_incremented = _pick_rows(kernel, scope, element), kernel.draw_bool(0.4)

    def generate_body(inner_scope: Scope) -> Lines:
        j = inner_scope.counters[-1]
        if is_incremented:
            result = generate_dependent_value(
                kernel, inner_scope, Lvalue(f"(*{source})", element), element
            )
            return [f"*{destination}++ = {result};", f"{source}++;"]
        source_lvalue = Lvalue(
            f"{source}[{kernel.pick_option(j.name, generate_offset_subscript(kernel, j))}]", element
        )
        value = generate_dependent_value(kernel, inner_scope, source_lvalue, element)
        return [f"{destination}[{j.name}] = {value};"]

    pointers = [f"{element.c_type} *{destination} = {rows[0]};"]
    pointers.append(f"const {element.c_type} *{source} = {rows[1]};")
    return pointers + generate_loop(kernel, scope, generate_span(kernel, scope), generate_body), []


def _generate_row_call(kernel: KernelBuilder, scope: Scope) -> Statement:
    function = kernel.pick_option("memcpy", "memmove", "memset", "row_axpy", "row_dot")
    element, size = DOUBLE if function.startswith("row") else kernel.pick_type(), kernel.pick_size()
    n, i = kernel.size_texts[size], scope.counters[-1].name
    length = f"{n} * sizeof({element.c_type})"
    kernel.statement_counts.append(((*scope.trip_bounds, size), 1))
    if function == "memset":
        return [f"memset({kernel.pick_output(element, 2).format_row(i)}, 0, {length});"], []
    if function == "memcpy":  # No argument points into a global matrix, so these cannot overlap.
        destination = kernel.pick_output(element, 2, ["global"]).format_row(i)
        return [
            f"memcpy({destination}, {kernel.pick_input(element, 2).format_row(i)}, {length});"
        ], []
    destination, source = _pick_rows(kernel, scope, element)
    if function == "memmove":
        return [f"memmove({destination}, {source}, {length});"], []
    if function == "row_axpy":
        return [f"row_axpy({n}, alpha, {source}, {destination});"], []
    return [f"({destination})[0] = clip(row_dot({n}, {source}, {destination}));"], []


def generate_cursor_nest(kernel: KernelBuilder, scope: Scope) -> Lines:
    """Return a nest that writes through one pointer or index, which is incremented across all its
    loops.
    """
    element, cursor = kernel.pick_type(), kernel.create_name("at")
    array, is_pointer = kernel.pick_output(element, 2, FLAT_STORAGES), kernel.draw_bool(0.5)
    current_element = f"(*{cursor})" if is_pointer else f"{array.name}[{cursor}]"
    if not is_pointer:
        kernel.locals[cursor] = f"{kernel.pick_option('int', 'long', 'size_t')} {cursor} = 0;"
        kernel.results += [Lvalue(cursor, LONG)] * kernel.pick_option(0, 1)

    def generate_write(inner_scope: Scope) -> Lines:
        post_increment = f"*{cursor}++" if is_pointer else f"{array.name}[{cursor}++]"
        lines = [f"{post_increment} = {generate_stored_value(kernel, inner_scope, element)};"]
        if kernel.draw_bool(0.4):
            lines = [
                generate_update(kernel, inner_scope, Lvalue(current_element, element)),
                f"{cursor}++;",
            ]
        return (
            format_control_statement(f"if ({generate_condition(kernel, inner_scope)})", lines)
            if kernel.draw_hazard(1)
            else lines
        )

    def generate_row(outer_scope: Scope) -> Lines:
        spans = [generate_span(kernel, outer_scope)] * kernel.pick_option(0, 1, 1)
        return generate_nest(kernel, outer_scope, spans, generate_write, "any")

    declaration = [f"{element.c_type} *{cursor} = {array.name};"] if is_pointer else []
    return declaration + generate_loop(kernel, scope, generate_span(kernel, scope), generate_row)


_SIMPLE_WEIGHTS = {
    generate_store: 5,
    _generate_private_scalar: 5,
    _generate_conditional_write: 2,
    _generate_sum: 2.5,
    _generate_count: 1,
    _generate_extremum: 2.5,
    _generate_out_parameter_call: 1,
}
_BRANCH_WEIGHTS = {_generate_branch: 3, _generate_jump: 2, _generate_switch: 1}
_LOOP_WEIGHTS = {
    _generate_inner_sum: 2.5,
    _generate_sparse_row: 1,
    _generate_scratch_array: 3,
    _generate_row_pointer_loop: 2,
    _generate_row_call: 2.5,
}
