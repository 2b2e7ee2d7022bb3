"""Legality of offloading: refuses what a device cannot compute, or would compute with a different
result.
"""

from sdfg.ir.expressions import Const, Expr, Memlet, Op, OpFlags, Var, get_operands
from sdfg.ir.nodes import Location
from sdfg.ir.operations import MATH
from sdfg.ir.printer import format_expr
from sdfg.ir.types import Type
from sdfg.ir.walk import get_direct_memlets, memlets, walk
from sdfg.passes.analysis.accesses import get_array_name
from sdfg.passes.analysis.side_effects import collect_errno_functions
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.core.source_names import format_access

_MAX_EXPONENT = 16  # The limit up to which `sdfg_expanded_power` matches gcc's expansion.
_BIT_EXACT_FUNCTIONS = {*(name for name, function in MATH.items() if function.vectorizes), "round"}
_UNSUPPORTED_FUNCTIONS = {
    "lround",
    "llround",
    "lrint",
    "llrint",
    "j0",
    "j1",
    "y0",
    "y1",
    "scalbn",
    "exp10",
}


def check_observable_state(region: Region) -> Region:
    """Raise a Refusal if the program observes floating-point state or errno, which `region` could
    not update on a device.
    """
    if region.settings.observes_fp_state:
        raise Refusal(
            "the program reads the floating-point environment, which a device does not update",
            region.loc,
        )
    if region.settings.observes_errno and (names := collect_errno_functions(region.body)):
        raise Refusal(f"the program reads errno, which {min(names)} may set", region.loc)
    return region


def reject_pointer_arrays(region: Region) -> Region:
    """Raise a Refusal if `region` accesses memory through an array of pointers."""
    for node in walk(region.body):
        for memlet, _ in get_direct_memlets(node):
            if not isinstance(memlet.base, Var):
                raise Refusal(
                    f"{format_access(memlet)} is accessed through an array of pointers", node.loc
                )
    return region


def reject_inspector(region: Region) -> Region:
    """Raise a Refusal if `region` has an inspector, which would read index arrays on the host."""
    if region.inspector:
        loads = dict.fromkeys(get_array_name(load) for load, _ in memlets(region.inspector))
        source = ", ".join(loads) or "the subscripts"
        raise Refusal(
            f"the guards need an inspector, which would read {source} on the host", region.loc
        )
    return region


def has_pointer_value(expr: Expr) -> bool:
    """Return whether `expr` has a pointer-typed subexpression other than the base of a load."""
    value_operands = get_operands(expr)[isinstance(expr, Memlet) :]
    return expr.type is Type.PTR or any(map(has_pointer_value, value_operands))


def check_expression(expr: Expr, region: Region, loc: Location) -> None:
    """Raise a Refusal at `loc` unless a kernel of `region` can evaluate `expr`."""
    if expr.type is Type.PTR:
        raise Refusal(f"a kernel cannot evaluate the pointer {format_expr(expr)}", loc)
    if expr.type.size > 8 or expr.type.is_complex:
        raise Refusal(
            f"{format_expr(expr)} has the type {expr.type}, which kernels do not support", loc
        )
    match expr:
        case Op(name="power", args=(_, Const(value=exponent))) if abs(exponent) > _MAX_EXPONENT:
            if OpFlags.UNFOLDED not in expr.flags:
                raise Refusal(
                    f"the integer exponent {exponent} exceeds the limit of {_MAX_EXPONENT} for"
                    " kernels",
                    loc,
                )
    if isinstance(expr, Op) and expr.name in MATH and expr.name not in _BIT_EXACT_FUNCTIONS:
        if expr.name in _UNSUPPORTED_FUNCTIONS:
            raise Refusal(f"{expr.name} is not in every device's math library", loc)
        if not region.settings.target.allows_inexact_math:
            raise Refusal(
                f"a device's {expr.name} rounds differently, which --sdfg-host-math forbids", loc
            )
    for operand in get_operands(expr)[isinstance(expr, Memlet) :]:
        check_expression(operand, region, loc)
