"""A generator of random Fortran programs with defined results, for finding miscompilations.

`python -m tests.random_programs.fortran SEED [K]` prints one program, or only its kernel K.
"""

import itertools
import sys
import textwrap
from dataclasses import replace

from .fortran_data import MAX_SIZE, TYPES, Array, KernelBuilder, add_offset, format_support_module
from .fortran_expressions import (
    LENGTHS,
    MAX_GROWTH,
    WORK_BUDGET,
    Scope,
    choose_array,
    generate_expression,
    generate_reference,
    limit_magnitude,
)

SIZES = ((0, 0), (1, 1), (2, 0), (6, 5), (7, 3), (MAX_SIZE - 1, 17), (MAX_SIZE, MAX_SIZE - 3))


def generate_program(seed, kernel_count=5, only=None):
    """Return a program with `kernel_count` kernels, or with kernel `only`, that prints one line per
    kernel call.

    Each kernel depends only on `seed` and its number.
    """
    numbers = range(kernel_count) if only is None else [only]
    lines = [
        format_support_module(),
        *(line for number in numbers for line in generate_module(seed, number)),
    ]
    main = [f"use kernel{number}, only: run{number}" for number in numbers]
    main += [f"call run{number}({n}, {m}, {n + 4})" for number in numbers for n, m in SIZES]
    lines += format_block("program random", main, "end program")
    wrapped_lines = (
        " &\n".join(textwrap.wrap(line, 120, subsequent_indent=" " * 12, break_on_hyphens=False))
        for line in "\n".join(lines).splitlines()
    )
    return "\n".join(wrapped_lines) + "\n"


def format_block(header, body, *footer):
    return [header, *(textwrap.indent(line, "  ") for line in body), *footer]


def generate_module(seed, number):
    for attempt in itertools.count():
        kernel = KernelBuilder(number, f"{seed}/{number}/{attempt}")
        scalars = tuple(
            (type_code, kernel.declare_scalar(type_code))
            for type_code in (kernel.main_type, "i", kernel.choice("dsl"))
        )
        scopes = [
            Scope(scalars=scalars, is_regular=kernel.draw_bool(0.5))
            for _ in range(kernel.randint(2, 4))
        ]
        body = [
            line
            for scope in scopes
            for line in generate_statement(kernel, scope, OUTERMOST_WEIGHTS)
        ]
        if kernel.statement_count <= WORK_BUDGET:
            break
    parts = kernel.parts
    if kernel.draw_bool(0.25):  # This procedure accesses all data by host association.
        parts["contained"] += format_block("subroutine hosted", body, "end subroutine")
        body = ["call hosted"]
    kernel_body = [
        "integer, intent(in) :: n, m, h, e",
        "integer :: i, j, k",
        *parts["locals"],
        *parts["enter"],
    ]
    kernel_body += [*body, *parts["leave"], *format_block("contains", parts["contained"])]
    actuals = ["n, m, n / 2, e", *parts["actuals"]]
    calls = [
        f"call kernel({', '.join(actuals + optional_actuals)})"
        for optional_actuals in ([], parts["optionals"])
    ]
    if parts["optionals"]:
        calls = format_block(
            "if (m == 3 .or. m == 17) then", calls[:1], *format_block("else", calls[1:], "endif")
        )
    driver = ["integer, intent(in) :: n, m, e", *parts["held"], "hash = 0", "call shuffle(e)"]
    driver += [
        *parts["setup"],
        *(calls if parts["optionals"] else calls[:1]),
        *parts["finish"],
        *parts["release"],
    ]
    driver += [f"print '(3i4, z14)', {number}, n, m, hash"]
    header = f"subroutine kernel({', '.join(['n, m, h, e', *parts['dummies']])})"
    procedures = [*parts["procedures"], *format_block(header, kernel_body, "end subroutine")]
    procedures += format_block(f"subroutine run{number}(n, m, e)", driver, "end subroutine")
    specification = [
        "use support",
        "implicit none",
        "private",
        f"public run{number}",
        *parts["module"],
    ]
    return format_block(
        f"module kernel{number}", specification, *format_block("contains", procedures, "end module")
    )


def generate_statement(kernel, scope, weights):
    candidates = {
        generate: weight
        for generate, weight in weights.items()
        if scope.remaining_depth or generate not in NESTING_WEIGHTS
    }
    return kernel.choices(list(candidates), list(candidates.values()))[0](kernel, scope)


def generate_statements(kernel, scope):
    weights = REGULAR_WEIGHTS if scope.is_regular else INNER_WEIGHTS
    return [
        line
        for _ in range(kernel.pick_option(1, 1, 2, 3))
        for line in generate_statement(kernel, scope, weights)
    ]


def choose_type(kernel):
    return kernel.pick_option(*kernel.main_type * 6, *TYPES)


def choose_shape(kernel, scope):
    lengths = (*LENGTHS, *scope.counters)
    shape = tuple(
        kernel.choice(lengths)
        for _ in range(min(scope.remaining_depth, kernel.pick_option(1, 1, 2, 2, 2, 3)))
    )
    return ("e",) * len(shape) if kernel.draw_bool(0.15) else shape


def generate_assignment(kernel, scope, type_code, target, shape=()):
    kernel.statement_count += MAX_SIZE ** len(scope.counters)
    value = generate_expression(
        kernel,
        scope,
        type_code,
        shape if kernel.draw_bool(0.9) else (),
        kernel.pick_option(1, 2, 2, 3),
    )
    if type_code != "l" and kernel.draw_bool(0.35):
        operator = kernel.pick_option(*"++-")
        term = limit_magnitude(kernel, type_code, value, 0, MAX_GROWTH)
        return f"{target} = {target} {operator} {term.text}"
    return f"{target} = {limit_magnitude(kernel, type_code, value, 1, MAX_GROWTH).text}"


def generate_store(kernel, scope, shape=(), is_unique=False):
    type_code = choose_type(kernel)
    is_unique = is_unique or kernel.draw_bool(0.9 if scope.is_regular else 0.5)
    return [
        generate_assignment(
            kernel,
            scope,
            type_code,
            generate_reference(kernel, scope, type_code, shape, True, is_unique).text,
            shape,
        )
    ]


def generate_array_store(kernel, scope):
    return generate_store(kernel, scope, choose_shape(kernel, scope))


def generate_scalar_store(kernel, scope):
    return [generate_assignment(kernel, scope, *kernel.choice(scope.scalars))]


def generate_temporary(kernel, scope):
    type_code = choose_type(kernel)
    name = kernel.declare_scalar(type_code, is_observed=kernel.draw_bool(0.5))
    value = generate_expression(kernel, scope, type_code)
    definition = f"{name} = {limit_magnitude(kernel, type_code, value, 1, MAX_GROWTH).text}"
    kernel.statement_count += MAX_SIZE ** len(scope.counters)
    return [
        definition,
        *generate_statements(
            kernel, replace(scope, scalars=(*scope.scalars, *[(type_code, name)] * 4))
        ),
    ]


def generate_loop(kernel, scope):
    counter = "ijk"[len(scope.counters)]
    name = kernel.create_name("loop")
    label = kernel.create_name("")
    ranges = ["1, n"] * 5 + ["1, m", "1, m", "2, n - 1", "n, 1, -1", "1, n, 2", "m, 2, -3"]
    ranges += ["1, n, 1 + mod(m, 3)", "n, 1, -1 - mod(n, 2)"]
    ranges += [
        form.format(outer_counter)
        for outer_counter in scope.counters
        for form in ("1, {}", "{} + 1, n", "{}, m, 2")
    ]
    header = [f"{name}: do {counter} = {kernel.choice(ranges)}"]
    increment = []
    jumps = [f"goto {label}"]
    if kernel.draw_bool(0.1):
        header = [f"{counter} = 1", f"{name}: do while ({counter} <= n)"]
        increment = [f"{counter} = {counter} + {kernel.pick_option(1, 2)}"]
    else:
        jumps += [f"cycle {name}"]
    jumps += [] if scope.is_regular else [f"exit {name}"]
    inner_scope = replace(
        scope,
        counters=(*scope.counters, counter),
        jumps=(*scope.jumps, *jumps),
        remaining_depth=scope.remaining_depth - 1,
    )
    body = (
        generate_loop(kernel, inner_scope)
        if inner_scope.remaining_depth and kernel.draw_bool(0.2 * inner_scope.remaining_depth)
        else generate_statements(kernel, inner_scope)
    )
    if any(line.endswith(f"goto {label}") for line in body):
        body.append(f"{label} continue")
    lines = [*header[:-1], *format_block(header[-1], body + increment, f"end do {name}")]
    if kernel.draw_bool(0.15):
        kernel.statement_count += MAX_SIZE ** len(scope.counters)
        lines += ["{0} = {0} + {1}".format(scope.scalars[1][1], counter)]
    return lines


def generate_branch(kernel, scope):
    lines = format_block(
        f"if ({generate_expression(kernel, scope, 'l').text}) then",
        generate_statements(kernel, scope),
    )
    return [
        *lines,
        *(format_block("else", generate_store(kernel, scope)) if kernel.draw_bool(0.5) else []),
        "end if",
    ]


def generate_select_case(kernel, scope):
    cases = kernel.sample(["(:-2)", "(0)", "(1, 3)", "(4:7)", "default"], kernel.randint(1, 3))
    lines = [
        line
        for case in cases
        for line in format_block(f"case {case}", generate_store(kernel, scope))
    ]
    return [
        f"select case ({generate_expression(kernel, scope, 'i', (), 1).text})",
        *lines,
        "end select",
    ]


def generate_jump(kernel, scope):
    if not scope.jumps:
        return generate_store(kernel, scope)
    return [
        f"if ({generate_expression(kernel, scope, 'l', (), 1).text}) {kernel.choice(scope.jumps)}",
        *generate_store(kernel, scope),
    ]


def generate_where(kernel, scope):
    shape, lines = choose_shape(kernel, scope), []
    for header in [
        "where ({})",
        *kernel.pick_option([], ["elsewhere"], ["elsewhere ({})", "elsewhere"]),
    ]:
        mask = generate_expression(kernel, scope, "l", shape).text if "{}" in header else ""
        body = [
            line
            for _ in range(kernel.pick_option(1, 1, 2))
            for line in generate_store(kernel, scope, shape)
        ]
        lines += format_block(header.format(mask), body)
    return [*lines, "end where"]


def generate_forall(kernel, scope):
    new_counters = tuple("ijk"[len(scope.counters) :][: kernel.pick_option(1, 2)])
    inner_scope = replace(
        scope,
        counters=(*scope.counters, *new_counters),
        remaining_depth=scope.remaining_depth - len(new_counters),
    )
    header = [
        f"{counter} = {kernel.pick_option('1:n', '1:n', '1:m', '2:n:2', 'n:1:-1')}"
        for counter in new_counters
    ]
    header += (
        [generate_expression(kernel, inner_scope, "l", (), 1).text] if kernel.draw_bool(0.3) else []
    )
    body = [
        line
        for _ in range(kernel.pick_option(1, 1, 2))
        for line in generate_store(kernel, inner_scope, is_unique=True)
    ]
    return format_block(f"forall ({', '.join(header)})", body, "end forall")


def generate_call(kernel, scope):
    type_code, name = kernel.pick_option(kernel.main_type, "i"), kernel.create_name("update")
    # An actual with a vector subscript cannot be assigned.
    regular_scope = replace(scope, is_regular=True)
    shape = (kernel.choice(LENGTHS),) if scope.remaining_depth and kernel.draw_bool(0.6) else ()
    x = generate_reference(kernel, regular_scope, type_code, shape, True, is_unique=True)
    y = (
        generate_reference(kernel, scope, type_code, shape, False)
        if shape
        else generate_expression(kernel, scope, type_code).apply_template("({})")
    )
    y = limit_magnitude(kernel, type_code, y, 0, MAX_GROWTH)
    loop = "do i = 1, n; x(i) = x(i) + y(i); end do"
    forms = [("elemental ", "", "x = x + y"), ("", "(:)", "x = y - x"), ("", "(n)", loop)]
    prefix, bounds, body = kernel.choice(forms) if shape else ("", "", "if (y > 0) x = x - y")
    lines = ["integer, intent(in) :: n", f"{TYPES[type_code]}, intent(inout) :: x{bounds}"]
    lines += [f"{TYPES[type_code]}, intent(in) :: y{bounds}", "integer :: i", body]
    part = kernel.parts[kernel.pick_option("procedures", "contained")]
    part += format_block(f"{prefix}subroutine {name}(n, x, y)", lines, "end subroutine")
    kernel.statement_count += MAX_SIZE ** len(scope.counters)
    return [f"call {name}({shape[0] if shape else 0}, {x.text}, {y.text})"]


def generate_associate(kernel, scope):
    array, name = choose_array(kernel, scope, kernel.main_type, 1, True), kernel.create_name("z")
    bounds = [(low, add_offset("e", low - 1)) for low in array.lower]
    view = ", ".join(
        kernel.pick_option(f"{low}:{high}", f"{high}:{low}:-1") for low, high in bounds
    )
    alias = Array(name + "{}", array.type, (1,) * len(bounds), True, array.storage)
    inner_scope = replace(
        scope,
        extra_arrays=(*scope.extra_arrays, alias),
        excluded_arrays=(*scope.excluded_arrays, array),
    )
    selector = array.path.format(f"({view})").replace("@", "2")
    body = generate_statement(kernel, inner_scope, OUTERMOST_WEIGHTS)
    return format_block(f"associate ({name} => {selector})", body, "end associate")


def generate_optional_access(kernel, scope):
    array = kernel.declare_array(
        kernel.main_type, kernel.pick_option(1, 2), kernel.draw_bool(0.5), "optional"
    )
    body = generate_statement(
        kernel,
        replace(scope, extra_arrays=(*scope.extra_arrays, array)),
        INNER_WEIGHTS if scope.counters else OUTERMOST_WEIGHTS,
    )
    return format_block(f"if (present({array.path.format('')})) then", body, "end if")


NESTING_WEIGHTS = {
    generate_loop: 10,
    generate_array_store: 5,
    generate_where: 2,
    generate_forall: 1.5,
}
OUTERMOST_WEIGHTS = {
    **NESTING_WEIGHTS,
    generate_scalar_store: 1.5,
    generate_associate: 1,
    generate_optional_access: 1,
}
REGULAR_WEIGHTS = {
    generate_store: 12,
    generate_temporary: 2,
    generate_branch: 1.5,
    generate_select_case: 0.5,
    generate_jump: 1,
    generate_call: 1,
    generate_scalar_store: 0.5,
}
REGULAR_WEIGHTS |= {generate_loop: 2, generate_array_store: 2, generate_optional_access: 0.3}
INNER_WEIGHTS = {
    **REGULAR_WEIGHTS,
    generate_scalar_store: 3,
    generate_jump: 2,
    generate_where: 0.6,
    generate_forall: 0.4,
    generate_associate: 0.4,
}

if __name__ == "__main__":
    seed, *only = map(int, sys.argv[1:])
    print(generate_program(seed, only=only[0] if only else None), end="")
