"""Random Fortran expressions of a given type and shape, each with a bound on its magnitude.

If M is the largest magnitude in any variable, a value is at most scale * M + offset. An assigned
value has scale <= 1 and offset <= MAX_GROWTH, so M <= MAX_GROWTH * WORK_BUDGET and nothing
overflows.
"""

import math
from dataclasses import dataclass, replace

from .fortran_data import MAX_SIZE, TYPES, add_offset

MAX_GROWTH, WORK_BUDGET = 100, 500_000
LENGTHS = ("n", "n", "n", "m", "m", "h", "e", "3")


@dataclass(frozen=True)
class Scope:
    counters: tuple = ()
    scalars: tuple = ()  # Pairs of type and name.
    extra_arrays: tuple = ()  # Arrays that only this construct may use.
    excluded_arrays: tuple = ()  # Arrays that this construct may not use.
    jumps: tuple = ()
    is_regular: bool = False  # Affine subscripts and mostly input reads, so loops are parallel.
    remaining_depth: int = 3  # The number of loops or dimensions that may still nest.


@dataclass(frozen=True)
class Value:
    text: str
    scale: float = 0
    offset: float = 0

    def apply_template(self, template, factor=1):
        return Value(template.format(self.text), self.scale * factor, self.offset * factor)


ROUNDING_MARGIN = Value("", 0, 1)  # Added to a bound to allow for rounding up.


def combine_values(template, a, b):
    return Value(template.format(a.text, b.text), a.scale + b.scale, a.offset + b.offset)


def format_literal(type_code, number):
    return {"d": f"{number}d0", "s": f"{number}e0", "i": f"{math.ceil(number)}"}[type_code]


def limit_magnitude(kernel, type_code, value, max_scale=4, max_offset=1000):
    """Return `value`, divided or clamped if its bound could exceed `max_scale` or `max_offset`."""
    if type_code == "l" or (value.scale <= max_scale and value.offset <= max_offset):
        return value
    excess = (
        math.ceil(max(value.scale / max_scale, value.offset / max_offset))
        if max_scale
        else math.inf
    )
    if excess <= 8:
        return value.apply_template(f"({{}} / {format_literal(type_code, excess)})", 1 / excess)
    two = format_literal(type_code, 2)
    forms = (
        ("mod({}, 3)", "modulo({}, 3)") if type_code == "i" else (f"max(-{two}, min({two}, {{}}))",)
    )
    return Value(
        kernel.pick_option(*forms, f"mod({{}}, {format_literal(type_code, 2.7)})").format(
            value.text
        ),
        0,
        2.7,
    )


def choose_array(kernel, scope, type_code, rank, is_writable):
    candidates = [
        array
        for array in (*kernel.arrays, *scope.extra_arrays * 4)
        if (array.type, array.is_writable) == (type_code, is_writable)
        and len(array.lower) >= rank
        and array not in scope.excluded_arrays
    ]
    if candidates and kernel.draw_bool(1 - 0.4 / len(candidates)):
        return kernel.choice(candidates)
    kernel.arrays.append(
        kernel.declare_array(
            type_code, max(rank, kernel.pick_option(1, 1, 1, 2, 2, 2, 2, 3)), is_writable
        )
    )
    return kernel.arrays[-1]


def generate_subscript(kernel, scope, low, counter, is_unique):
    if not counter:
        return kernel.pick_option(
            str(low + kernel.randrange(4)), add_offset("n", low + kernel.randrange(4))
        )
    if scope.is_regular or kernel.draw_bool(0.75):
        return add_offset(counter, low + kernel.pick_option(-1, -1, -1, 0, 0, 1, 3))
    non_injective = () if is_unique else (f"bins({counter})", f"{counter}/2", f"mod(3*{counter},e)")
    return add_offset(kernel.pick_option(f"n-{counter}", f"perm({counter})", *non_injective), low)


def generate_triplet(kernel, scope, array, low, length):
    if not scope.is_regular and kernel.draw_bool(0.08):
        return add_offset(f"perm(1:{length})", low)
    if length == "e" and array.has_exact_extents:
        return ":"
    first = low + kernel.randrange({"e": 1, "3": 2}.get(length, 5))
    step = 2 if length == "h" and kernel.draw_bool(0.7) else 1
    last = add_offset(length if step == 1 else f"2*{length}", first - step)
    if kernel.draw_bool(0.15):
        return f"{last}:{first}:-{step}"
    return f"{first}:{last}:2" if step == 2 else f"{first}:{last}"


def generate_reference(kernel, scope, type_code, shape, is_writable, is_unique=False):
    """Return an array element, or a section of `shape`. If `is_unique`, it is distinct for every
    value of the loop counters.
    """
    counter_count = len(scope.counters) if is_unique else 0
    array = choose_array(kernel, scope, type_code, len(shape) + counter_count, is_writable)
    rank = len(array.lower)
    section_lengths = dict(zip(sorted(kernel.sample(range(rank), len(shape))), shape, strict=True))
    counters = (
        list(scope.counters)
        if kernel.draw_bool(0.6)
        else kernel.sample(scope.counters, len(scope.counters))
    )
    parts = [
        generate_triplet(kernel, scope, array, low, section_lengths[axis])
        if axis in section_lengths
        else generate_subscript(kernel, scope, low, counters.pop() if counters else None, is_unique)
        for axis, low in enumerate(array.lower)
    ]
    is_whole_array = set(parts) == {":"} and kernel.draw_bool(0.7)
    text = array.path.format("" if is_whole_array else f"({', '.join(parts)})")
    text = text.replace(
        "@",
        kernel.pick_option("1", "2", *(f"1+mod({counter},2)" for counter in scope.counters[:1])),
    )
    return Value(text, 1, 0) if is_writable else Value(text, 0, 9 if type_code == "i" else 2)


def generate_leaf(kernel, scope, type_code, shape):
    scalars = [name for kind, name in scope.scalars if kind == type_code]
    if shape or kernel.draw_bool(0.65):
        return generate_reference(
            kernel, scope, type_code, shape, kernel.draw_bool(0.25 if scope.is_regular else 0.6)
        )
    if scalars and kernel.draw_bool(0.7):
        return Value(kernel.choice(scalars), 1, 0)
    if type_code == "l":
        dividend = kernel.pick_option("m", *scope.counters * 3)
        return Value(f"(mod({dividend}, {kernel.pick_option(2, 3)}) == 1)")
    if type_code == "i" and kernel.draw_bool(0.6):
        return Value(kernel.pick_option("n", "m", *scope.counters * 2), 0, MAX_SIZE)
    return Value(format_literal(type_code, kernel.pick_option(0.1, 0.5, 1.3, 2)), 0, 2)


def generate_expression(kernel, scope, type_code, shape=(), depth=2):
    if depth <= 0 or kernel.draw_bool(0.1):
        return generate_leaf(kernel, scope, type_code, shape)
    generators = [generate_condition if type_code == "l" else generate_arithmetic] * 7
    if shape:
        generators += [generate_rearrangement] * 2
    if len(shape) < scope.remaining_depth and (not scope.counters or kernel.draw_bool(0.5)):
        generators.append(generate_reduction)
    return limit_magnitude(
        kernel, type_code, kernel.choice(generators)(kernel, scope, type_code, shape, depth - 1)
    )


def generate_condition(kernel, scope, _, shape, depth):
    if depth > 0 and kernel.draw_bool(0.4):
        a, b = (generate_expression(kernel, scope, "l", shape, depth) for _ in range(2))
        operator = kernel.pick_option(".and.", ".or.", ".neqv.", ".and. .not.")
        return Value(f"({a.text} {operator} {b.text})")
    type_code = kernel.pick_option(kernel.main_type, "i")
    a = generate_expression(kernel, scope, type_code, shape, depth)
    b = generate_leaf(kernel, scope, type_code, kernel.pick_option(shape, ()))
    return Value(f"({a.text} {kernel.pick_option('<', '>', '<=', '>=', '/=')} {b.text})")


def remove_negative_zero(kernel, type_code, value):
    """Return `value` without negative zeros, since MIN and MAX may return either zero."""
    return (
        value
        if type_code == "i"
        else value.apply_template(
            kernel.pick_option("abs({})", f"({{}} + {format_literal(type_code, 0)})")
        )
    )


def generate_arithmetic(kernel, scope, type_code, shape, depth):
    if kernel.draw_bool(0.1):
        source = kernel.choice([other for other in "dsi" if other != type_code])
        forms = {"d": ["dble({})"], "s": ["real({})"], "i": ["nint({})", "floor({})", "int({})"]}
        return combine_values(
            "{}",
            generate_expression(kernel, scope, source, shape, depth).apply_template(
                kernel.choice(forms[type_code])
            ),
            ROUNDING_MARGIN,
        )
    a = generate_expression(kernel, scope, type_code, shape, depth)
    if kernel.draw_bool(0.15):
        if kernel.draw_bool(0.25):
            return limit_magnitude(kernel, type_code, a, 0, 9).apply_template("({}**2)", 9)
        if type_code != "i" and kernel.draw_bool(0.3):
            return combine_values("{}", a.apply_template("sqrt(abs({}))"), ROUNDING_MARGIN)
        return a.apply_template(kernel.pick_option("abs({})", "(-{})"))
    b = generate_expression(kernel, scope, type_code, kernel.pick_option(shape, shape, ()), depth)
    match kernel.pick_option(*"+++--***/", "max", "merge", "sign", "call", "call"):
        case "*":
            b = limit_magnitude(kernel, type_code, b, 0, 9)
            return a.apply_template(f"({{}} * {b.text})", b.offset)
        case "/":
            form = kernel.pick_option("({} / (1 + abs({})))", "mod({}, 1 + abs({}))")
            return Value(form.format(a.text, b.text), a.scale, a.offset)
        case "max":
            name = kernel.pick_option("min", "max")
            return combine_values(
                name + "({}, {})",
                remove_negative_zero(kernel, type_code, a),
                remove_negative_zero(kernel, type_code, b),
            )
        case "merge":
            return combine_values(
                f"merge({{}}, {{}}, {generate_expression(kernel, scope, 'l', shape, 1).text})", a, b
            )
        case "sign":
            return a.apply_template(f"sign({{}}, {b.text})")
        case "call":
            return combine_values(
                define_function(kernel, type_code, bool(shape)) + "({}, {})", a, b
            )
        case operator:
            return combine_values(f"({{}} {operator} {{}})", a, b)


def define_function(kernel, type_code, is_elemental):
    """Define a function of x and y whose magnitude is at most the sum of theirs, and return its
    name.
    """
    name, part = kernel.create_name("f"), kernel.pick_option("procedures", "contained")
    bodies = ["r = x - y", "r = x; if (y > x) r = y / 2", "r = y; if (x < 0) return; r = r + x"]
    bodies += ["r = x; if (m > 2) r = r - y"] if part == "contained" else []
    prefix = "elemental" if is_elemental else kernel.pick_option("pure", "elemental")
    attributes = kernel.pick_option("intent(in)", "intent(in), value")
    header = f"{prefix} function {name}(x, y) result(r)\n  {TYPES[type_code]}, {attributes} :: x, y"
    kernel.add_lines(
        **{part: f"{header}\n  {TYPES[type_code]} :: r\n  {kernel.choice(bodies)}\nend function"}
    )
    return name


def generate_rearrangement(kernel, scope, type_code, shape, depth):
    axis = kernel.randrange(len(shape))
    if len(shape) == 2 and kernel.draw_bool(0.35):
        source = generate_expression(kernel, scope, type_code, shape[::-1], depth)
        # gfortran 12 gives its library the wrong strides for a bare TRANSPOSE(a%x).
        return source.apply_template(
            "transpose(({}))" if source.text.endswith("%x") else "transpose({})"
        )
    if kernel.draw_bool(0.35):
        source_shape = shape[:axis] + shape[axis + 1 :]
        call = f"spread({{}}, {axis + 1}, {shape[axis]})"
        # libgfortran aborts when it spreads a scalar directly into a strided section.
        return generate_expression(kernel, scope, type_code, source_shape, depth).apply_template(
            call if source_shape else f"({call})"
        )
    name = kernel.pick_option("cshift", "eoshift")
    shift = kernel.pick_option("1", "-1", "2", "m", "-h", *scope.counters)
    source = generate_expression(kernel, scope, type_code, shape, depth)
    if name == "eoshift" and kernel.draw_bool(0.5):
        return combine_values(
            f"eoshift({{}}, {shift}, {{}}, {axis + 1})",
            source,
            generate_leaf(kernel, scope, type_code, ()),
        )
    return source.apply_template(f"{name}({{}}, {shift}, dim={axis + 1})")


def generate_reduction(kernel, scope, type_code, shape, depth):
    length, axis = kernel.choice(LENGTHS), kernel.randrange(len(shape) + 1)
    operand_shape = (*shape[:axis], length, *shape[axis:])
    options = f", dim={axis + 1}" if shape else ""
    if not shape and scope.remaining_depth > 1 and kernel.draw_bool(0.4):
        operand_shape += (kernel.choice(LENGTHS),)
    scope = replace(scope, remaining_depth=scope.remaining_depth - 1)
    count = (MAX_SIZE + 4) ** (len(operand_shape) - len(shape))

    def generate_operand(shape, is_bounded=type_code == "i"):
        value = generate_expression(kernel, scope, type_code, shape, depth)
        return limit_magnitude(kernel, type_code, value, 0, 9) if is_bounded else value

    if type_code == "l":
        return generate_operand(operand_shape).apply_template(
            f"{kernel.pick_option('any', 'all')}({{}}{options})"
        )
    if len(operand_shape) == 1 and kernel.draw_bool(0.3):
        return generate_operand(operand_shape).apply_template(
            f"dot_product({{}}, {generate_operand(operand_shape, True).text})", 9 * count
        )
    if type_code == "i" and shape and kernel.draw_bool(0.5):
        split_axis = 1 if len(shape) == 2 else kernel.randrange(2)
        left = generate_operand((*shape[:split_axis], length))
        right = generate_operand((length, *shape[split_axis:]))
        return left.apply_template(f"matmul({{}}, {right.text})", 9 * count)
    if type_code == "i" and kernel.draw_bool(0.3):
        return Value(
            f"count({generate_expression(kernel, scope, 'l', operand_shape, 1).text}{options})",
            0,
            count,
        )
    # libgfortran leaves the result of a masked reduction along an empty dimension undefined.
    if kernel.draw_bool(0.3) and (not shape or length in ("e", "3")):
        options += f", mask={generate_expression(kernel, scope, 'l', operand_shape, 1).text}"
    if kernel.draw_bool(0.6):
        return generate_operand(operand_shape).apply_template(f"sum({{}}{options})", count)
    name, sign = kernel.pick_option(("max", "-"), ("min", ""))  # An empty MAXVAL is -HUGE.
    extremum = remove_negative_zero(
        kernel, type_code, generate_operand(operand_shape, False)
    ).apply_template(f"{name}val({{}}{options})")
    return combine_values(
        name + "({}, {})", extremum, Value(sign + format_literal(type_code, 9), 0, 9)
    )
