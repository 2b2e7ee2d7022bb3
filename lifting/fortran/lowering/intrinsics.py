"""The elemental intrinsics, lowered to the same operations as gfortran uses."""

import platform
import re
from collections.abc import Callable
from functools import partial, reduce

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op, OpFlags
from sdfg.ir.operations import MATH
from sdfg.ir.types import Type, get_integer_type
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.lowering.context import ProcedureContext

_SPECIFIC_NAME = re.compile(r"(?:__|_gfortran_)?([a-z_]+?(?:10|2)?)\d?((?:_[ircl]?\d+|_l)*)")
# The dump shows no name for these, so the statement's source text identifies them.
_UNNAMED_INTRINSIC = re.compile(r"(?<![\w$%])d?(erfc?(?:_scaled)?|bes\w+)\(")
_SYNONYMS = {
    **dict.fromkeys(("amax", "dmax"), "max"),
    **dict.fromkeys(("amin", "dmin"), "min"),
    **dict.fromkeys(("idint", "ifix"), "int"),
    **dict.fromkeys(("float", "sngl"), "real"),
    **{"dreal": "dble", "spread_scalar": "spread"},
    **{"m" + name: name for name in ("sum", "product", "maxval", "minval")},
}
_MIXED_EXTREMA = re.compile(r"_gfortran_(a(max|min)0|(max|min)1)")
_LIBM = frozenset(
    {"sqrt", "exp", "log", "log10", "atan2", "hypot", "erf", "erfc", "tgamma"}
    | {a + name + h for name in ("sin", "cos", "tan") for a in ("", "a") for h in ("", "h")}
)
_EXTREMA_IGNORE_NAN = platform.machine() == "aarch64"  # gcc emits fmaxnm there.
_TYPE_BY_SUFFIX = {"r4": Type.F32, "r8": Type.F64, "c4": Type.C64, "c8": Type.C128}


def resolve_generic_name(specific_name: str, statement_text: str) -> tuple[str, list[str]]:
    """Return the generic intrinsic for a `specific_name` such as `__nint_4_8`, and the kinds
    encoded in that name. `statement_text` identifies the intrinsics that the dump leaves unnamed.
    """
    if (
        specific_name == "<intrinsic>"
        and len(names := set(_UNNAMED_INTRINSIC.findall(statement_text))) == 1
    ):
        return names.pop(), []
    match = _SPECIFIC_NAME.fullmatch(specific_name)
    if not match or _MIXED_EXTREMA.fullmatch(specific_name):
        raise UnsupportedConstruct(
            f"it uses the intrinsic {specific_name.removeprefix('_gfortran').strip('_')}"
        )
    kinds = match[2].split("_")[1:]
    if match[1] == "floor":  # Its kind has no underscore before it.
        kinds.insert(0, specific_name[len("__floor")])
    return _SYNONYMS.get(match[1], match[1]), kinds


def unify_types(*values: Expr) -> tuple[Expr, ...]:
    """Return `values` converted to one type. gfortran has already inserted conversions, but its
    dump does not show the type of a zero.
    """
    operand_types = [value.type for value in values if value != Const(0, value.type)] or [
        values[0].type
    ]
    if len(set(operand_types)) > 1 and not all(type.is_integer for type in operand_types):
        raise UnsupportedConstruct(
            f"it mixes operands of types {' and '.join(sorted(set(operand_types)))}"
        )
    return tuple(
        build.cast(value, max(operand_types, key=lambda type: type.size)) for value in values
    )


def extract_complex_part(name: str, value: Expr) -> Expr:
    if not value.type.is_complex:
        return value
    return Op(name, (value,), value.type.component)


def _parse_type_suffix(letter: str, kind: str) -> Type:
    if letter == "l":
        return Type.BOOL
    if letter == "i" and kind in ("1", "2", "4", "8"):
        return get_integer_type(int(kind), signed=True)
    if letter + kind not in _TYPE_BY_SUFFIX:
        raise UnsupportedConstruct(f"it converts to the unsupported kind {kind}")
    return _TYPE_BY_SUFFIX[letter + kind]


def _convert_value(type: Type, value: Expr) -> Expr:
    return build.cast(value if type.is_complex else extract_complex_part("creal", value), type)


def resolve_elemental(
    context: ProcedureContext, name: str, kinds: list[str]
) -> tuple[Callable[..., Expr], int | None]:
    """Return the scalar function for the elemental intrinsic `name`, and the number of arguments
    that it takes, or None for all. Any further argument is a kind.
    """
    dialect, lowering = context.file.dialect, _ElementalLowering(context)
    if name == "convert":
        return partial(_convert_value, _parse_type_suffix(kinds[1][0], kinds[1][1:])), 1
    if name in ("int", "real", "dble", "logical"):
        default_kind = {"int": dialect.integer_kind, "real": dialect.real_kind}.get(name, 8)
        kind = kinds[0] if kinds and name != "dble" else str(default_kind)
        return partial(_convert_value, _parse_type_suffix(name[0].replace("d", "r"), kind)), 1
    if name in ("nint", "floor", "ceiling"):
        return partial(lowering.round_to_integer, name, _parse_type_suffix("i", kinds[0])), 1
    if name == "cmplx":
        return partial(lowering.build_complex, _parse_type_suffix("c", kinds[0])), 2
    if name in ("aint", "anint"):
        return partial(context.build_math_call, "trunc" if name == "aint" else "round"), 1
    if name in ("max", "min"):
        return partial(lowering.build_extremum, name), None
    if name in _LIBM:
        return partial(lowering.build_libm_call, name), None
    if name in _BITWISE:
        return lambda *args: build.op(
            _BITWISE[name], unify_types(*args), unify_types(*args)[0].type
        ), None
    if function := getattr(lowering, "lower_" + name, None):
        return function, None
    raise UnsupportedConstruct(f"it uses the intrinsic {name}")


_BITWISE = {"iand": "bitand", "ior": "bitor", "ieor": "xor", "not": "invert"}


class _ElementalLowering:
    def __init__(self, context: ProcedureContext) -> None:
        self._context = context
        self._copy_to_temporary = context.copy_to_temporary
        self._build_math_call = context.build_math_call
        self._build_arithmetic = context.build_arithmetic

    def round_to_integer(self, name: str, type: Type, value: Expr) -> Expr:
        if name == "nint":
            return build.cast(self._build_math_call("lround", value, type=Type.I64), type)
        return build.cast(
            self._build_math_call("floor" if name == "floor" else "ceil", value), type
        )

    def build_complex(self, type: Type, real: Expr, imaginary: Expr | None = None) -> Expr:
        if imaginary is None:
            return build.cast(real, type)
        return Op(
            "complex", tuple(build.cast(part, type.component) for part in (real, imaginary)), type
        )

    def build_extremum(self, name: str, *values: Expr) -> Expr:
        """Return MAX or MIN of `values`, according to `name`. `host_code.extrema` later gives real
        operands the order of the host compiler's instruction.
        """
        values = unify_types(*values)
        name = "f" + name if values[0].type.is_real and _EXTREMA_IGNORE_NAN else name
        return reduce(lambda a, b: build.op(name, (a, b), a.type), values)

    def build_libm_call(self, name: str, *values: Expr) -> Expr:
        values = unify_types(*values)
        name = "c" + name if values[0].type.is_complex else name
        if name not in MATH or not values[0].type.is_floating:
            raise UnsupportedConstruct(f"it uses the intrinsic {name}")
        return self._build_math_call(name, *values)

    def lower_abs(self, value: Expr) -> Expr:
        if value.type.is_integer:
            widened_value = value if value.type.size >= 4 else build.cast(value, Type.I32)
            return build.cast(build.op("abs", (widened_value,), widened_value.type), value.type)
        name = "cabs" if value.type.is_complex else "fabs"
        return self._build_math_call(name, value, type=value.type.component)

    def lower_aimag(self, value: Expr) -> Expr:
        return extract_complex_part("cimag", value)

    def lower_conjg(self, value: Expr) -> Expr:
        return Op("conj", (value,), value.type)

    def lower_isnan(self, value: Expr) -> Expr:
        return build.cast_to_bool(Op("isnan", (value,), Type.I32))

    def lower_merge(self, true_value: Expr, false_value: Expr, mask: Expr) -> Expr:
        return build.select(mask, *unify_types(true_value, false_value))

    def lower_dprod(self, left: Expr, right: Expr) -> Expr:
        return self._build_arithmetic(
            "mul", build.cast(left, Type.F64), build.cast(right, Type.F64)
        )

    def lower_dim(self, left: Expr, right: Expr) -> Expr:
        difference = self._copy_to_temporary(
            self._build_arithmetic("sub", *unify_types(left, right))
        )
        zero = build.zero(difference.type)
        return build.select(build.compare("le", difference, zero), zero, difference)

    def lower_sign(self, magnitude: Expr, sign: Expr) -> Expr:
        magnitude, sign = unify_types(magnitude, sign)
        if magnitude.type.is_real:
            return self._build_math_call("copysign", magnitude, sign)
        magnitude = self._copy_to_temporary(self.lower_abs(magnitude))
        is_negative = build.compare("lt", sign, build.zero(sign.type))
        return build.select(is_negative, self._build_arithmetic("neg", magnitude), magnitude)

    def lower_mod(self, value: Expr, modulus: Expr) -> Expr:
        value, modulus = unify_types(value, modulus)
        return (self._build_arithmetic if value.type.is_integer else self._build_math_call)(
            "rem" if value.type.is_integer else "fmod", value, modulus
        )

    def lower_modulo(self, value: Expr, modulus: Expr) -> Expr:
        value, modulus = map(self._copy_to_temporary, unify_types(value, modulus))
        if value.type.is_integer:
            return build_integer_modulo(value, modulus)
        remainder = self._copy_to_temporary(self._build_math_call("fmod", value, modulus))
        zero = build.zero(value.type)
        signs = (build.compare("lt", operand, zero) for operand in (value, modulus))
        adjusted_remainder = build.select(
            build.compare("ne", *signs),
            self._build_arithmetic("add", remainder, modulus),
            remainder,
        )
        is_divisible = build.compare("eq", remainder, zero)
        return build.select(
            is_divisible, self._build_math_call("copysign", zero, modulus), adjusted_remainder
        )

    def lower_ishft(self, value: Expr, shift_count: Expr) -> Expr:
        value = self._copy_to_temporary(value)
        shift_count = self._copy_to_temporary(build.cast(shift_count, Type.I32))
        is_left = build.compare("ge", shift_count, build.zero(Type.I32))
        right = _build_logical_shift("shr", value, build.op("neg", (shift_count,), Type.I32))
        return build.select(is_left, _build_logical_shift("shl", value, shift_count), right)

    def lower_shiftl(self, value: Expr, shift_count: Expr) -> Expr:
        return _build_logical_shift("shl", value, self._copy_to_temporary(shift_count))

    def lower_shiftr(self, value: Expr, shift_count: Expr) -> Expr:
        return _build_logical_shift("shr", value, self._copy_to_temporary(shift_count))

    def lower_btest(self, value: Expr, bit: Expr) -> Expr:
        return build.cast_to_bool(self.lower_ibits(value, bit, build.ONE))

    def lower_ibset(self, value: Expr, bit: Expr) -> Expr:
        mask = self.lower_shiftl(Const(1, value.type), bit)
        return build.op("bitor", (value, mask), value.type)

    def lower_ibclr(self, value: Expr, bit: Expr) -> Expr:
        mask = build.op("invert", (self.lower_shiftl(Const(1, value.type), bit),), value.type)
        return build.op("bitand", (value, mask), value.type)

    def lower_ibits(self, value: Expr, first_bit: Expr, bit_count: Expr) -> Expr:
        type = value.type
        mask = build.op("invert", (self.lower_shiftl(Const(-1, type), bit_count),), type)
        return build.op("bitand", (self.lower_shiftr(value, first_bit), mask), type)


def build_integer_power(base: Expr, exponent: Expr) -> Expr:
    """Return the integer `base`, which must be -1 or 2, raised to `exponent`."""
    one = Const(1, base.type)
    if base == Const(2, base.type):
        return _build_logical_shift("shl", one, exponent)
    is_odd = build.op("bitand", (exponent, Const(1, exponent.type)), exponent.type)
    return build.select(build.cast_to_bool(is_odd), base, one)


def build_library_power(context: ProcedureContext, base: Expr, exponent: int) -> Expr:
    """Return the real `base` raised to an `exponent` of kind 8, as libgfortran computes it: for a
    negative exponent, `base` is inverted first.
    """
    if abs(exponent) > Type.I32.max_value:
        raise UnsupportedConstruct(f"its exponent {exponent} exceeds {Type.I32.max_value}")
    if exponent < 0:
        base = context.build_arithmetic("div", build.real(1.0, base.type), base)
    return Op("power", (base, Const(abs(exponent), Type.I32)), base.type, OpFlags.UNFOLDED)


def build_integer_modulo(value: Expr, modulus: Expr) -> Expr:
    """Return MODULO(`value`, `modulus`), in a form whose range the optimizer can infer unless that
    form might overflow.
    """
    type, is_wide = value.type, value.type.size == 8 and not isinstance(modulus, Const)
    value, modulus = (build.cast(operand, Type.I64) for operand in (value, modulus))
    remainder = build.op("rem", (value, modulus), Type.I64)
    if is_wide or (isinstance(modulus, Const) and abs(modulus.value) >= 1 << 62):
        signs_differ = build.compare(
            "lt", build.op("xor", (remainder, modulus), Type.I64), build.ZERO
        )
        return build.select(
            build.all_of((build.cast_to_bool(remainder), signs_differ)),
            build.add(remainder, modulus),
            remainder,
        )
    return build.cast(
        build.op("rem", (build.add(remainder, modulus), modulus), Type.I64), type, False
    )


def _build_logical_shift(name: str, value: Expr, shift_count: Expr) -> Expr:
    """Return `value` shifted by `shift_count` with the operation `name`, filling with zeros. A
    shift by the bit width or more yields 0.
    """
    unsigned_type = get_integer_type(value.type.size, signed=False)
    widened_value = build.cast(build.cast(value, unsigned_type), Type.U64)
    shift_count = build.cast(shift_count, Type.U64)
    shifted_value = build.cast(
        build.op(name, (widened_value, shift_count), Type.U64, OpFlags.WRAPS), value.type
    )
    is_in_range = build.compare("lt", shift_count, Const(8 * value.type.size, Type.U64))
    return build.select(is_in_range, shifted_value, build.zero(value.type))
