"""Random C subscripts and side-effect-free expressions, each with a bound on its magnitude."""

from dataclasses import dataclass

from .model import (
    BYTE,
    DOUBLE,
    FLOAT,
    INT,
    LOAD_BOUND,
    STORE_BOUND,
    TERM_BOUND,
    Counter,
    ElementType,
    KernelBuilder,
    Lvalue,
    Scope,
    add_offset,
)

INT_MAX = 2**31 - 1


@dataclass(frozen=True)
class Value:
    """An expression whose `text` binds as tightly as a cast. `bound` limits its magnitude, and is
    guaranteed only for signed integers.
    """

    text: str
    bound: float = 1


def generate_offset_subscript(kernel: KernelBuilder, counter: Counter) -> str:
    """Return a subscript that accesses the elements of other iterations of `counter`'s loop."""
    i, size = counter.name, kernel.size_texts[counter.size]
    options = {add_offset(i, offset): 3.0 for offset in (-2, -1, 1, 2) if counter.low + offset >= 0}
    options[f"{add_offset(size, min(counter.top, 0))} - {i}"] = 2
    options[f"{i} > 0 ? {i} - 1 : 0"] = 1
    options[f"{i} + 1 < {size} ? {i} + 1 : {i}"] = 1
    options[f"{kernel.qualify_name('idx')}[{i}]"] = 1.5
    options[f"{i} / 2"] = 0.5
    if counter.top < 0:  # Only a negative top proves that the size is positive inside the loop.
        options[f"({i} + 1) % {size}"] = 1
        options[f"({i} + {size} - 1) % {size}"] = 0.5
    return kernel.pick_weighted(options)


def generate_subscripts(kernel: KernelBuilder, scope: Scope, rank: int) -> list[str]:
    if not scope.counters:
        return [str(kernel.pick_option(0, 1, 2)) for _ in range(rank)]
    counters = list(scope.counters[-rank:])
    if len(counters) < rank or kernel.draw_bool(0.35):
        counters = kernel.rng.choices(scope.counters, k=rank)
    if rank == 1 and kernel.draw_bool(0.1):
        i, j = counters[0].name, kernel.pick_option(*scope.counters).name
        return [kernel.pick_option(f"2 * {i}", f"2 * {i} + 1", f"{i} + {j}", f"{i} * step")]
    return [
        generate_offset_subscript(kernel, counter) if kernel.draw_bool(0.25) else counter.name
        for counter in counters
    ]


def generate_load(kernel: KernelBuilder, scope: Scope, element: ElementType) -> Lvalue:
    rank = (
        kernel.pick_option(1, 2, 2)
        if len(scope.counters) > 1
        else kernel.pick_option(1, 1, 1, 1, 2)
    )
    return Lvalue(
        kernel.pick_input(element, rank).format_element(generate_subscripts(kernel, scope, rank)),
        element,
    )


def format_literal(kernel: KernelBuilder, element: ElementType, number: float | None = None) -> str:
    if number is None:
        number = kernel.pick_option(0.1, 0.25, 0.3, 0.5, 0.7, 0.9)
    return f"{float(f'{number:.3g}')}{'f' if element == FLOAT and kernel.draw_bool(0.85) else ''}"


def get_libm_name(name: str, element: ElementType) -> str:
    return name + "f" if element == FLOAT else name


def convert_value(kernel: KernelBuilder, lvalue: Lvalue, target_type: ElementType) -> Value:
    text, kind = lvalue.text, lvalue.element.kind
    if kind == target_type.kind and kind != "wrapping":
        return Value(text, LOAD_BOUND if kind == "signed" else 1)
    if target_type.kind == "point":
        return Value(f"make_point({convert_value(kernel, lvalue, DOUBLE).text}, alpha)")
    if kind == "point":
        return convert_value(
            kernel, Lvalue(f"{text}.{kernel.pick_option(*'xyz')}", DOUBLE), target_type
        )
    if kind == "complex":
        return convert_value(
            kernel, Lvalue(f"{kernel.pick_option('creal', 'cimag')}({text})", DOUBLE), target_type
        )
    if target_type.kind in ("real", "complex"):
        return Value(
            text
            if kind == "real"
            else f"({text} % 100 * {format_literal(kernel, target_type, 0.01)})"
        )
    if kind == "real":
        text = f"(fabs({text}) < 100 ? (int)({text} * 50) : 7)"
        return Value(text if target_type.kind == "signed" else f"(unsigned){text}", 5000)
    if target_type.kind == "wrapping":
        return Value(text if lvalue.element == target_type != BYTE else f"(unsigned){text}")
    return Value(text, 255) if lvalue.element == BYTE else Value(f"(int)({text} >> 12)", 2**20)


def generate_leaf(kernel: KernelBuilder, scope: Scope, element: ElementType) -> Value:
    if scope.lvalues and kernel.draw_bool(0.4):
        return convert_value(kernel, kernel.pick_option(*scope.lvalues[-4:]), element)
    if scope.counters and kernel.draw_bool(0.07):
        return convert_value(
            kernel, Lvalue(kernel.pick_option(*scope.counters).signed_text, INT), element
        )
    return convert_value(
        kernel,
        generate_load(kernel, scope, element if kernel.draw_bool(0.93) else kernel.pick_type()),
        element,
    )


def generate_expression(
    kernel: KernelBuilder, scope: Scope, element: ElementType, depth: int
) -> Value:
    if depth == 0 or kernel.draw_bool(0.15):
        return generate_leaf(kernel, scope, element)
    a = generate_expression(kernel, scope, element, depth - 1)
    if kernel.draw_bool(0.35):
        return _UNARY_GENERATORS[element.kind](kernel, element, a)
    b = generate_expression(kernel, scope, element, depth - 1)
    if kernel.draw_bool(0.1):
        return Value(
            f"({generate_condition(kernel, scope)} ? {a.text} : {b.text})", max(a.bound, b.bound)
        )
    return _BINARY_GENERATORS[element.kind](kernel, element, a, b)


def generate_stored_value(kernel: KernelBuilder, scope: Scope, element: ElementType) -> str:
    """Return a random expression of type `element` that is within the bound for assignments."""
    return scale_for_store(
        kernel, element, generate_expression(kernel, scope, element, kernel.pick_option(1, 1, 2))
    )


def generate_term(kernel: KernelBuilder, scope: Scope, element: ElementType) -> str:
    """Return a random expression of type `element` that an accumulator can add any number of times
    without overflow.
    """
    return scale_for_sum(
        kernel, element, generate_expression(kernel, scope, element, kernel.pick_option(0, 1, 1, 2))
    )


def generate_dependent_value(
    kernel: KernelBuilder, scope: Scope, lvalue: Lvalue, element: ElementType
) -> str:
    """Return an assignable expression of type `element` that always depends on `lvalue`."""
    a = convert_value(kernel, lvalue, element)
    b = generate_expression(kernel, scope, element, kernel.pick_option(0, 1))
    if element.kind in ("real", "complex"):  # A sum keeps the dependence, and grows only linearly.
        return scale_for_store(
            kernel, element, Value(f"({a.text} {kernel.pick_option(*'+-')} {b.text})", 1 + b.bound)
        )
    return scale_for_store(kernel, element, _BINARY_GENERATORS[element.kind](kernel, element, a, b))


def scale_for_store(kernel: KernelBuilder, element: ElementType, a: Value) -> str:
    if element.kind == "signed":
        return _reduce_magnitude(kernel, a, STORE_BOUND).text
    if element.kind in ("real", "complex") and a.bound > 1:
        return f"({a.text} * {format_literal(kernel, element, 1 / a.bound)})"
    return a.text


def scale_for_sum(kernel: KernelBuilder, element: ElementType, a: Value) -> str:
    return (
        _reduce_magnitude(kernel, a, TERM_BOUND).text
        if element.kind == "signed"
        else scale_for_store(kernel, element, a)
    )


def format_matmul_term(kernel: KernelBuilder, element: ElementType, a: str, b: str) -> str:
    """Return the product of `a` and `b`, with the operands masked only if `element` is a signed
    type.
    """
    return (
        f"({a} % 16) * ({b} {kernel.pick_option('% 16', '& 15')})"
        if element.kind == "signed"
        else f"{a} * {b}"
    )


def generate_condition(kernel: KernelBuilder, scope: Scope) -> str:
    if kernel.draw_bool(0.2):
        lhs, operator = _generate_comparison(kernel, scope), kernel.pick_option("&&", "||")
        return f"({lhs} {operator} {_generate_comparison(kernel, scope)})"
    return _generate_comparison(kernel, scope)


def _generate_comparison(kernel: KernelBuilder, scope: Scope) -> str:
    relation = kernel.pick_option("<", ">", "<=", ">=")
    if scope.counters and kernel.draw_bool(0.45):
        i = kernel.pick_option(*scope.counters)
        other_counters = [c.signed_text for c in scope.counters if c != i]
        rhs = kernel.pick_option(
            *other_counters, *other_counters, "5", f"{kernel.size_texts[i.size]} / 2", "step"
        )
        if kernel.draw_bool(0.25):
            return kernel.pick_option(f"{i.name} % 3 != 1", f"({i.name} & 1) == 0")
        lhs = add_offset(i.signed_text, kernel.pick_option(0, 0, 1, -2))
        return f"{lhs} {kernel.pick_option(relation, '!=', '==')} {rhs}"
    element = INT if kernel.main_element.kind in ("signed", "wrapping") else kernel.pick_real_type()
    rhs = (
        kernel.pick_option("0", "40")
        if element == INT
        else kernel.pick_option("0", "0.25", "-0.4", "beta")
    )
    if kernel.draw_bool(0.3):
        rhs = generate_leaf(kernel, scope, element).text
    return f"{generate_leaf(kernel, scope, element).text} {relation} {rhs}"


def _reduce_magnitude(kernel: KernelBuilder, a: Value, bound: int) -> Value:
    if a.bound <= bound:
        return a
    mask = 255 if bound < 4095 else 4095
    return Value(f"({a.text} {kernel.pick_option(f'& {mask}', f'% {mask - 4}')})", mask)


def _generate_real_unary(kernel: KernelBuilder, element: ElementType, a: Value) -> Value:
    x, c = a.text, format_literal(kernel, element)
    magnitude = f"{get_libm_name('fabs', element)}({x})"
    return kernel.pick_option(
        Value(f"({c} * {x})", a.bound),
        Value(f"({kernel.pick_option('alpha', 'beta')} * {x})", a.bound),
        Value(f"({x} {kernel.pick_option(*'+-')} {c})", a.bound + 1),
        Value(f"(-{x})", a.bound),
        Value(magnitude, a.bound),
        Value(f"{get_libm_name('sqrt', element)}({magnitude})", a.bound),
        # The run-time value `alpha` prevents constant folding, which rounds differently from libm.
        Value(f"{get_libm_name('exp', element)}(-fabs(alpha * {x}))"),
        Value(f"({get_libm_name('floor', element)}({x} * 8) / 8)", a.bound),
        # Against a non-zero constant, the unspecified order of -0 and +0 cannot matter.
        Value(f"{get_libm_name(kernel.pick_option('fmin', 'fmax'), element)}({x}, {c})", a.bound),
        Value(f"{kernel.pick_option('clip', 'series')}({x})"),
    )


def _generate_real_binary(kernel: KernelBuilder, element: ElementType, a: Value, b: Value) -> Value:
    x, y = a.text, b.text
    return kernel.pick_weighted(
        {
            Value(f"({x} + {y})", a.bound + b.bound): 4,
            Value(f"({x} - {y})", a.bound + b.bound): 3,
            Value(f"({x} * {y})", a.bound * b.bound): 4,
            Value(f"({x} / (1 + {get_libm_name('fabs', element)}({y})))", a.bound): 1,
            Value(
                f"{kernel.pick_option('MIN', 'MAX', 'limiter')}({x}, {y})", max(a.bound, b.bound)
            ): 1.5,
        }
    )


def _generate_signed_unary(kernel: KernelBuilder, element: ElementType, a: Value) -> Value:
    a = _reduce_magnitude(kernel, a, INT_MAX // 4)
    form = kernel.pick_option(
        "({} / 3)", "({} % 7)", "({} >> 2)", "(-{})", "({} * 3)", "(~{})", "labs({})"
    )
    return Value(form.format(a.text), 3 * a.bound)


def _generate_signed_binary(
    kernel: KernelBuilder, element: ElementType, a: Value, b: Value
) -> Value:
    form = kernel.pick_option("+", "+", "-", "*", "^", "/", "MIN", "MAX")
    if form == "*":
        a, b = _reduce_magnitude(kernel, a, 2**15), _reduce_magnitude(kernel, b, 2**15)
        return Value(f"({a.text} * {b.text})", a.bound * b.bound)
    a, b = _reduce_magnitude(kernel, a, INT_MAX // 4), _reduce_magnitude(kernel, b, INT_MAX // 4)
    if form == "/":
        return Value(f"({a.text} / (1 + ({b.text} & 7)))", a.bound)
    text = f"{form}({a.text}, {b.text})" if len(form) > 1 else f"({a.text} {form} {b.text})"
    return Value(text, 2 * max(a.bound, b.bound))


def _generate_wrapping_unary(kernel: KernelBuilder, element: ElementType, a: Value) -> Value:
    return Value(
        f"({a.text} {kernel.pick_option('>> 3', '<< 5', '* 2654435761u', '/ 7u', '- 200u')})"
    )


def _generate_wrapping_binary(
    kernel: KernelBuilder, element: ElementType, a: Value, b: Value
) -> Value:
    return Value(f"({a.text} {kernel.pick_option(*'++-*^|')} {b.text})")


def _generate_complex_unary(kernel: KernelBuilder, element: ElementType, a: Value) -> Value:
    form = kernel.pick_option(
        "conj({})", "({} * I)", "({} * alpha)", "({} * (0.6 - 0.3 * I))", "({} / 3.0)"
    )
    return Value(form.format(a.text), a.bound)


def _generate_complex_binary(
    kernel: KernelBuilder, element: ElementType, a: Value, b: Value
) -> Value:
    operator = kernel.pick_option(*"+-*")
    bound = 2 * a.bound * b.bound if operator == "*" else a.bound + b.bound
    return Value(f"({a.text} {operator} {b.text})", bound)


def _generate_point_unary(kernel: KernelBuilder, element: ElementType, a: Value) -> Value:
    return Value(f"((struct point){{{a.text}.y, beta, {a.text}.x}})")


def _generate_point_binary(
    kernel: KernelBuilder, element: ElementType, a: Value, b: Value
) -> Value:
    return Value(f"midpoint({a.text}, {b.text})")


_UNARY_GENERATORS = {
    "real": _generate_real_unary,
    "signed": _generate_signed_unary,
    "wrapping": _generate_wrapping_unary,
    "complex": _generate_complex_unary,
    "point": _generate_point_unary,
}
_BINARY_GENERATORS = {
    "real": _generate_real_binary,
    "signed": _generate_signed_binary,
    "wrapping": _generate_wrapping_binary,
    "complex": _generate_complex_binary,
    "point": _generate_point_binary,
}
