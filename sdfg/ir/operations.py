"""The operations that an expression may hold, and what is known about each."""

from dataclasses import dataclass

COMPARISONS = {"lt": "<", "le": "<=", "gt": ">", "ge": ">=", "eq": "==", "ne": "!="}
INFIX = {
    "add": "+",
    "sub": "-",
    "mul": "*",
    "div": "/",
    "rem": "%",
    "shl": "<<",
    "shr": ">>",
    "bitand": "&",
    "bitor": "|",
    "xor": "^",
    "and": "&&",
    "or": "||",
    **COMPARISONS,
}
PREFIX = {"neg": "-", "not": "!", "invert": "~"}

NAN_PROPAGATING = {"min": "minimum", "max": "maximum"}
EXTREMA = frozenset({*NAN_PROPAGATING, *NAN_PROPAGATING.values(), "fmin", "fmax"})

# These evaluate their later operands only if the value of the first requires it.
SHORT_CIRCUIT = frozenset({"select", "and", "or"})


@dataclass(frozen=True)
class MathFunction:
    """A libm function, by its double-precision name. Its operands decide the precision."""

    arity: int
    cycles: int
    sets_errno: bool = False
    vectorizes: bool = False

    @property
    def is_costly(self) -> bool:
        """Whether the function is a library call rather than a few instructions."""
        return self.cycles > 10


def _create_entries(names: str, function: MathFunction) -> dict[str, MathFunction]:
    return dict.fromkeys(names.split(), function)


# lgamma is missing because it writes the global `signgam`.
MATH = {
    **_create_entries(
        "fabs floor ceil trunc rint nearbyint creal cimag conj", MathFunction(1, 1, vectorizes=True)
    ),
    **_create_entries("fmin fmax copysign", MathFunction(2, 2, vectorizes=True)),
    **_create_entries(
        "isnan isinf isinf_sign isfinite signbit", MathFunction(1, 1, vectorizes=True)
    ),
    "fma": MathFunction(3, 1, vectorizes=True),
    "sqrt": MathFunction(1, 8, sets_errno=True, vectorizes=True),
    "round": MathFunction(1, 10),
    **_create_entries("lround llround lrint llrint logb", MathFunction(1, 10, sets_errno=True)),
    **_create_entries("exp exp2 log log2", MathFunction(1, 20, sets_errno=True)),
    **_create_entries(
        "exp10 expm1 log10 log1p sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
        "cbrt erf erfc tgamma j0 j1 y0 y1 cabs carg",
        MathFunction(1, 40, sets_errno=True),
    ),
    **_create_entries(
        "cexp clog csqrt csin ccos ctan csinh ccosh ctanh", MathFunction(1, 90, sets_errno=True)
    ),
    **_create_entries(
        "pow atan2 hypot fmod remainder fdim nextafter ldexp scalbn cpow",
        MathFunction(2, 50, sets_errno=True),
    ),
}

# Name -> number of operands. `div` and `rem` truncate, as in C; `floordiv` rounds down and has a
# positive divisor. `complex` pairs two reals, and `power` raises a real to an i32. `max` is
# `a > b ? a : b`, so it returns its second operand beside a NaN and between equal zeros. `maximum`
# is the same but that it returns a NaN from either operand. `min` and `minimum` mirror these.
# `usually` is its first operand, which is likely to equal the second.
OPERATIONS = {
    **dict.fromkeys(INFIX, 2),
    **dict.fromkeys(PREFIX, 1),
    **{name: function.arity for name, function in MATH.items()},
    **dict.fromkeys(("min", "max", "floordiv", "complex", "power", "usually"), 2),
    **dict.fromkeys(NAN_PROPAGATING.values(), 2),
    **dict.fromkeys(("cast", "abs", "popcount"), 1),
    "select": 3,
}
