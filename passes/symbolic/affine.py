"""Conversion between expressions and isl objects.

Every variable is an isl parameter, loop indices included, so code can be analysed without its
enclosing loops. A load-free non-affine expression is a parameter too.
"""

from collections.abc import Iterable
from functools import reduce

import islpy as isl

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Memlet, Op, Var, variables, walk_subexpressions
from sdfg.ir.nodes import Loop
from sdfg.ir.operations import COMPARISONS
from sdfg.ir.types import Type
from sdfg.passes.core.compilation import cache_per_compilation, get_compilation
from sdfg.passes.symbolic.polynomial import Poly

MAX_DISJUNCTS = 4
_PARAM = isl.dim_type.param


def get_universe() -> isl.Set:
    """Return the parameter set with no constraint."""
    return get_compilation().universe


def get_parameter_name(expr: Expr) -> str:
    compilation = get_compilation()
    if (name := compilation.parameter_names.get(expr)) is None:
        name = compilation.parameter_names[expr] = f"p{len(compilation.parameter_names)}"
        compilation.parameter_exprs[name] = expr
    return name


def _get_parameter_expr(name: str | None) -> Expr:
    """Return the expression that the isl parameter `name` stands for."""
    return get_compilation().parameter_exprs[name or ""]


def _create_integer(number: int) -> isl.Val:
    return isl.Val(str(number), get_compilation().isl_context)


def collect_parameters(points: isl.Set) -> list[Expr]:
    """Return the expressions of the parameters that constrain `points`."""
    parameter_count = points.dim(_PARAM)
    names = (
        points.get_dim_name(_PARAM, dimension)
        for dimension in range(parameter_count)
        if points.involves_dims(_PARAM, dimension, 1)
    )
    return [_get_parameter_expr(name) for name in names]


def build_constant(number: int) -> isl.PwAff:
    return isl.PwAff.from_aff(
        isl.Aff.val_on_domain(get_compilation().local_space, _create_integer(number))
    )


def _build_parameter(expr: Expr) -> isl.PwAff | None:
    if any(
        isinstance(subexpr, Memlet) or subexpr.type.is_floating
        for subexpr in walk_subexpressions(expr)
    ):
        return None
    name = get_parameter_name(expr)
    return isl.PwAff(f"[{name}] -> {{ [({name})] }}", get_compilation().isl_context)


@cache_per_compilation
def convert_expr(expr: Expr) -> isl.PwAff | None:
    """Convert the i64 expression `expr` to a piecewise affine function.

    Return None if `expr` depends on a load or a floating-point value.
    """
    total = build_constant(0)
    for monomial, coefficient in Poly.from_value(expr).terms:
        if len(monomial) > 1:
            term = _build_parameter(Poly(((monomial, 1),)).to_expr())
        else:
            term = _convert_atom(monomial[0]) if monomial else build_constant(1)
        if term is None:
            return None
        total = total.add(term.scale_val(_create_integer(coefficient)))
    return total


def _convert_atom(atom: Expr) -> isl.PwAff | None:
    match atom:
        case Op(name="div" | "rem" | "floordiv", args=(dividend, Const(value=divisor))) if (
            divisor > 0
        ):
            if (numerator := convert_expr(dividend)) is None:
                return None
            if atom.name == "floordiv":
                return numerator.scale_down_val(_create_integer(divisor)).floor()
            return (
                numerator.tdiv_q(build_constant(divisor))
                if atom.name == "div"
                else numerator.tdiv_r(build_constant(divisor))
            )
        case Op(name="min" | "max", args=args):
            left, right = map(convert_expr, args)
            if left is None or right is None:
                return None
            return left.min(right) if atom.name == "min" else left.max(right)
        case Op(name="select", args=(test, then, otherwise)) if is_affine(test):
            then_value, else_value = convert_expr(then), convert_expr(otherwise)
            if then_value is None or else_value is None:
                return None
            then_value = then_value.intersect_params(convert_condition(test))
            else_value = else_value.intersect_params(convert_condition(build.negate(test)))
            return then_value.union_add(else_value)
    return _build_parameter(atom)


def is_affine(condition: Expr) -> bool:
    """Return whether `convert_condition` is exact for `condition`."""
    match condition:
        case Op(name="and" | "or" | "not"):
            return all(map(is_affine, condition.args))
        case Op(name=name, args=sides) if name in COMPARISONS and sides[0].type is Type.I64:
            return all(convert_expr(side) is not None for side in sides)
    return isinstance(condition, Const)


@cache_per_compilation
def convert_condition(condition: Expr) -> isl.Set:
    """Return a superset of the points at which `condition` is true."""
    match condition:
        case Const():
            return get_universe() if condition.value else get_universe().complement()
        case Op(name="and", args=(first, second)):
            return convert_condition(first).intersect(convert_condition(second))
        case Op(name="or", args=(first, second)):
            return convert_condition(first).union(convert_condition(second))
        case Op(name="not", args=(Op(name="and" | "or" as name, args=operands),)):
            return convert_condition(
                (build.any_of if name == "and" else build.all_of)(map(build.negate, operands))
            )
        case Op(name=name, args=(left, right)) if is_affine(condition) and name != "not":
            points: isl.Set = getattr(convert_expr(left), name + "_set")(convert_expr(right))
            return points.params()
    return get_universe()


def build_less_than(left: Expr, right: Expr) -> isl.Set:
    return convert_condition(build.compare("lt", left, right))


def build_loop_domain(loop: Loop) -> isl.Set:
    return convert_condition(build.compare("ge", loop.index, loop.start)).intersect(
        build_less_than(loop.index, loop.stop)
    )


def project_out(points: isl.Set, eliminated_vars: Iterable[Var]) -> isl.Set:
    """Return `points` with every parameter that depends on `eliminated_vars` projected out."""
    eliminated_vars = frozenset(eliminated_vars)
    for dimension in reversed(range(points.dim(_PARAM))):
        if not eliminated_vars.isdisjoint(
            variables(_get_parameter_expr(points.get_dim_name(_PARAM, dimension)))
        ):
            points = points.project_out(_PARAM, dimension, 1)
    return points


def is_projection_exact(
    points: isl.Set, eliminated_vars: frozenset[Var], indices: frozenset[Var]
) -> bool:
    """Return whether projecting `eliminated_vars` out of `points` adds no infeasible point.

    Only `indices` are known to take every value in their range.
    """
    return all(
        parameter in indices or eliminated_vars.isdisjoint(variables(parameter))
        for parameter in collect_parameters(points)
    )


def rename_parameters(points: isl.Set, names: dict[Var, Var]) -> isl.Set:
    for dimension in range(points.dim(_PARAM)):
        parameter_expr = _get_parameter_expr(points.get_dim_name(_PARAM, dimension))
        if not variables(parameter_expr).isdisjoint(names):
            points = points.set_dim_name(
                _PARAM, dimension, get_parameter_name(build.substitute(parameter_expr, names))
            )
    return points


def overapproximate_set(points: isl.Set) -> isl.Set:
    """Return a superset of `points` with at most `MAX_DISJUNCTS` disjuncts.

    Each `!=` doubles the number of disjuncts, and isl's run time grows much faster than that.
    """
    if (
        points.n_basic_set() <= MAX_DISJUNCTS
        or (points := points.coalesce()).n_basic_set() <= MAX_DISJUNCTS
    ):
        return points
    return isl.Set.from_basic_set(points.unshifted_simple_hull())


def is_implied(context: isl.Set, condition: Expr) -> bool:
    return context.intersect(convert_condition(build.negate(condition))).is_empty()


def build_interval(start: isl.PwAff | None, length: int = 1) -> isl.Set:
    """Return the 1-D set of `length` points from `start`, or the universe if `start` is None."""
    if start is None:
        return isl.Set("{ [x] }", get_compilation().isl_context)
    points = isl.Set.from_pw_aff(start)
    return (
        points
        if length == 1
        else points.apply(isl.Map(f"{{ [x] -> [y] : x <= y < x + {length} }}", points.get_ctx()))
    )


def build_point(values: Iterable[Expr]) -> isl.Set:
    """Return the set that has one dimension for each of `values`, equal to that value."""
    return reduce(isl.Set.flat_product, (build_interval(convert_expr(value)) for value in values))


def compute_bound(points: isl.Set, is_upper: bool, if_empty: int | None) -> Expr | None:
    """Return the minimum of the 1-D set `points`, or the maximum if `is_upper`; None if unbounded.

    The bound of an empty set is `if_empty`, or unspecified if that is None.
    """
    points = points.coalesce()
    if points.is_empty():
        return Const(if_empty or 0)
    if not points.is_bounded():
        return None
    bound = (points.dim_max(0) if is_upper else points.dim_min(0)).coalesce()
    domain = bound.domain().params().coalesce()
    bound_expr = convert_ast_expr(isl.AstBuild.from_context(domain).expr_from_pw_aff(bound))
    return (
        bound_expr
        if if_empty is None
        else build.select(build_set_condition(domain), bound_expr, Const(if_empty))
    )


def build_set_condition(points: isl.Set) -> Expr:
    universe = isl.Set.universe(points.get_space())
    return build.cast_to_bool(
        convert_ast_expr(isl.AstBuild.from_context(universe).expr_from_set(points))
    )


_ISL_OPERATIONS = {
    "minus": "neg",
    "fdiv_q": "floordiv",
    "pdiv_q": "div",
    "pdiv_r": "rem",
    "zdiv_r": "rem",
    "and_": "and",
    "and_then": "and",
    "or_": "or",
    "or_else": "or",
    "cond": "select",
}


def convert_ast_expr(ast: isl.AstExpr) -> Expr:
    kind = isl.ast_expr_type(ast.get_type())
    if kind is isl.ast_expr_type.int:
        return Const(Type.I64.wrap(ast.get_val().to_python()))
    if kind is isl.ast_expr_type.id:
        return _get_parameter_expr(ast.get_id().get_name())
    isl_name = isl.ast_expr_op_type(ast.get_op_type()).name
    name = _ISL_OPERATIONS.get(isl_name, isl_name)
    args = [convert_ast_expr(ast.get_op_arg(index)) for index in range(ast.get_op_n_arg())]
    if name == "select":
        return build.select(build.cast_to_bool(args[0]), args[1], args[2])
    if name in ("and", "or"):
        return build.op(name, tuple(map(build.cast_to_bool, args)), Type.BOOL)
    if name in ("min", "max"):
        return reduce(build.minimum if name == "min" else build.maximum, args)
    return build.op(name, tuple(args), Type.BOOL if name in COMPARISONS else Type.I64)
