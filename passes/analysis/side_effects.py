"""The side effects that an expression can have: setting errno, and trapping."""

from collections.abc import Iterable

from sdfg.ir.analysis_cache import cache_analysis
from sdfg.ir.expressions import Const, Expr, Op, OpFlags, walk_subexpressions
from sdfg.ir.nodes import Node
from sdfg.ir.operations import MATH
from sdfg.ir.walk import get_bodies, get_inputs


@cache_analysis
def collect_expr_errno_functions(expr: Expr) -> frozenset[str]:
    calls = (subexpr for subexpr in walk_subexpressions(expr) if isinstance(subexpr, Op))
    names = (call.name for call in calls if not call.flags & OpFlags.NO_ERRNO)
    return frozenset(name for name in names if name in MATH and MATH[name].sets_errno)


@cache_analysis
def _collect_node_errno_functions(node: Node) -> frozenset[str]:
    input_functions = map(collect_expr_errno_functions, get_inputs(node))
    return frozenset[str]().union(*input_functions, *map(collect_errno_functions, get_bodies(node)))


def collect_errno_functions(body: Iterable[Node]) -> frozenset[str]:
    return frozenset[str]().union(*map(_collect_node_errno_functions, body))


def is_errno_order_dependent(body: Iterable[Node]) -> bool:
    """Return whether reordering `body` may change errno, which holds the last error.

    `sqrt` sets only one value, so calls to `sqrt` alone may be reordered.
    """
    return bool(collect_errno_functions(body) - {"sqrt"})


def find_trapping_divisors(expr: Expr) -> list[Expr]:
    """Return the integer divisors in `expr` that may trap, innermost first."""
    divisors = []
    for subexpr in walk_subexpressions(expr):
        match subexpr:
            case Op(args=(_, Op(name="max", args=(_, Const(value=1))))):
                pass
            case Op(name="div" | "rem" | "floordiv", args=(_, divisor)) if subexpr.type.is_integer:
                if not isinstance(divisor, Const) or divisor.value in (0, -1):
                    divisors.append(divisor)
    return divisors[::-1]
