"""Recognition of scalar reductions, and of the regroupings that keep their results bit-exact."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import reduce

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Op, OpFlags, Var, variables
from sdfg.ir.nodes import Body, Tasklet
from sdfg.ir.operations import EXTREMA, NAN_PROPAGATING
from sdfg.ir.walk import find_nodes, get_direct_reads, get_outputs, walk
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.core.region import Refusal, Settings

_INTEGER_IDENTITY = {"add": 0, "mul": 1, "bitor": 0, "xor": 0, "bitand": -1}
_SWAPPED_COMPARISON = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
TERM = Var("term")  # The placeholder for the term in `Reduction.combiner`.


class ReductionKind(Enum):
    EXACT = auto()  # Associative and commutative.
    IN_ORDER = auto()  # Associative only: partial results must be combined in order.
    RESTARTS_AT_NAN = auto()  # As IN_ORDER, but a NaN discards earlier terms: `m > x ? m : x`.
    ROUNDED = auto()  # A floating-point sum or product, which is not associative.


@dataclass(frozen=True)
class Reduction:
    var: Var
    kind: ReductionKind
    combiner: Expr  # The update, in terms of `var` and `TERM`.
    identity: Expr | None  # None if the update is idempotent, so `var` itself can be used.
    updates: tuple[tuple[Tasklet, Expr], ...]  # Each updating statement, with its term.

    def combine_partials(self, left: Expr, right: Expr) -> Expr:
        return build.substitute(self.combiner, {self.var: left, TERM: right})

    @property
    def may_split(self) -> bool:
        may_reassociate = (
            isinstance(self.combiner, Op) and self.combiner.flags & OpFlags.REASSOCIATE
        )
        return self.kind is not ReductionKind.ROUNDED or bool(may_reassociate)

    def may_interleave(self, body: Body, settings: Settings) -> bool:
        """Return whether each vector lane may accumulate every n-th term in `body`.

        An interleaved extremum may return the other signed zero, unless no term can be -0.0.
        """
        if self.kind is ReductionKind.IN_ORDER:
            if isinstance(self.combiner, Op) and self.combiner.flags & OpFlags.REASSOCIATE:
                return True
            is_strict = isinstance(self.combiner, Op) and _is_strict_comparison(self.combiner)
            return is_strict and self.has_no_negative_zero(body, settings)
        return self.may_split and self.kind is not ReductionKind.RESTARTS_AT_NAN

    def has_no_negative_zero(self, body: Body, settings: Settings) -> bool:
        return all(_is_never_negative_zero(term, body, settings) for _, term in self.updates)


def _is_never_negative_zero(term: Expr, body: Body, settings: Settings) -> bool:
    if isinstance(term, Var) and term not in summarize_dataflow(body).upward_exposed:
        values = [node.value for node in find_nodes(body, Tasklet) if node.target == term]
        return all(_is_never_negative_zero(value, (), settings) for value in values) and bool(
            values
        )
    # Except when rounding downward, a sum is -0.0 only if both operands are.
    if isinstance(term, Op) and term.name == "add" and not settings.host.rounding_math:
        return any(_is_never_negative_zero(arg, body, settings) for arg in term.args)
    return is_never_negative(term)


def _is_strict_comparison(combiner: Op) -> bool:
    test = combiner.args[0]
    return combiner.name != "select" or (isinstance(test, Op) and test.name in ("lt", "gt"))


def is_never_negative(term: Expr) -> bool:
    match term:
        case Op(name="fabs"):
            return True
        case Op(name="mul", args=(left, right)):
            return left == right
        case Op(name=name) if name in ("add", "sqrt", "cast") or name in EXTREMA:
            return all(arg.type.is_real and is_never_negative(arg) for arg in term.args)
    return False


def match_reduction(var: Var, body: Body) -> Reduction:
    """Return the reduction into `var` in `body`.

    Raise a Refusal unless every use of `var` is an update with the same operator.
    """
    matches: list[Reduction] = []
    for node in walk(body):
        if var in get_direct_reads(node) or var in get_outputs(node):
            reduction = (
                _match_update(var, node)
                if isinstance(node, Tasklet) and node.target == var
                else None
            )
            if reduction is None or (
                matches
                and (reduction.kind, reduction.combiner) != (matches[0].kind, matches[0].combiner)
            ):
                reason = f"the scalar {var.shown} is loop-carried and is not a reduction"
                raise Refusal(reason, node.loc)
            matches.append(reduction)
    return replace(
        matches[0], updates=tuple(update for reduction in matches for update in reduction.updates)
    )


def _match_update(var: Var, node: Tasklet) -> Reduction | None:
    value = node.value
    if not isinstance(value, Op) or (var.type.is_complex and value.name not in ("add", "sub")):
        return None
    if var.type.is_integer:
        return _match_integer_update(var, node)
    if value.name in EXTREMA:
        return _match_extremum_update(var, node, value)
    if value.name == "select":
        return _match_select_update(var, node, value)
    terms = [arg for arg in value.args if arg != var]
    if value.name == "fma" and value.args[2] == var:
        terms, value = [Op("mul", value.args[:2], var.type)], replace(value, name="add")
    elif value.name in ("add", "sub") and var not in value.args:  # As in `s = s + a + b`.
        chain = list(_match_operator_chain(value, ("add", "sub"), var))
        terms = [] if var not in chain else [Op("neg", (TERM,), var.type)]
    if (
        len(terms) != 1
        or var in variables(terms[0])
        or (value.name == "sub" and value.args[1] == var)
    ):
        return None
    name = "add" if value.name == "sub" else value.name
    combiner = Op(name, (var, TERM), var.type, value.flags)
    if name not in ("add", "mul") or not var.type.is_floating:
        return None
    identity = build.cast(build.real(-0.0 if name == "add" else 1.0), var.type)
    return Reduction(var, ReductionKind.ROUNDED, combiner, identity, ((node, terms[0]),))


def _match_operator_chain(expr: Expr, names: tuple[str, ...], var: Var) -> Iterator[Expr]:
    """Yield `var` if it occurs once in `expr`, and only beneath operations in `names`."""
    if expr == var:
        yield expr
    elif (
        isinstance(expr, Op)
        and expr.name in names
        and expr.type.is_floating == var.type.is_floating
    ):
        var_positions = [index for index, arg in enumerate(expr.args) if var in variables(arg)]
        is_narrowing = expr.type.size < var.type.size or (
            expr.type.size > 8 and var.type.is_integer
        )
        if (
            len(var_positions) == 1
            and not is_narrowing
            and (expr.name, var_positions[0]) != ("sub", 1)
        ):
            yield from _match_operator_chain(expr.args[var_positions[0]], names, var)


def _match_integer_update(var: Var, node: Tasklet) -> Reduction | None:
    """Match `node` as an integer reduction into `var`.

    Modular arithmetic is associative, also through wider types.
    """
    for name in (*_INTEGER_IDENTITY, "min", "max"):
        chain_operations = {"add": ("add", "sub", "cast"), "min": ("min",), "max": ("max",)}.get(
            name, (name, "cast")
        )
        if (
            var.type.max_value > 1
            and node.value != var
            and any(_match_operator_chain(node.value, chain_operations, var))
        ):
            identity = _INTEGER_IDENTITY.get(name)
            identity_value = None if identity is None else Const(var.type.wrap(identity), var.type)
            combiner = Op(name, (var, TERM), var.type, OpFlags.WRAPS)
            return Reduction(var, ReductionKind.EXACT, combiner, identity_value, ((node, TERM),))
    return None


def _match_extremum_update(var: Var, node: Tasklet, value: Op) -> Reduction | None:
    """Match a chain of one extremum, such as `max(max(var, a), b)`, with `var` on one side."""
    name, terms, positions = value.name, list[Expr](), set[int]()
    operand: Expr = value
    while operand != var:
        if not (isinstance(operand, Op) and operand.name == name):
            return None
        var_positions = [index for index, arg in enumerate(operand.args) if var in variables(arg)]
        if len(var_positions) != 1:
            return None
        positions.add(var_positions[0])
        terms.append(operand.args[1 - var_positions[0]])
        operand = operand.args[var_positions[0]]
    combiner = Op(name, (TERM, var) if 1 in positions else (var, TERM), var.type, value.flags)
    # The combined term is a NaN if any term is, and -0.0 only if some term is.
    operation = "maximum" if "max" in name else "minimum"
    updates = ((node, reduce(lambda a, b: Op(operation, (a, b), var.type), terms)),)
    if name in NAN_PROPAGATING.values():
        return Reduction(
            var, ReductionKind.EXACT, replace(combiner, args=(var, TERM)), None, updates
        )
    if len(positions) > 1:
        return None
    if name not in NAN_PROPAGATING or 1 in positions:
        return Reduction(var, ReductionKind.IN_ORDER, combiner, None, updates)
    identity = build.real(float("-inf" if name == "max" else "inf"), var.type)
    return Reduction(var, ReductionKind.RESTARTS_AT_NAN, combiner, identity, updates)


def _match_select_update(var: Var, node: Tasklet, value: Op) -> Reduction | None:
    test, then_value, else_value = value.args
    term = else_value if then_value == var else then_value
    if not (isinstance(test, Op) and test.name in _SWAPPED_COMPARISON and var.type.is_real):
        return None
    if (
        var not in (then_value, else_value)
        or var in variables(term)
        or set(test.args) != {var, term}
    ):
        return None
    name = test.name if test.args[0] == term else _SWAPPED_COMPARISON[test.name]  # term <name> var
    is_maximum = (name[0] == "g") == (then_value == term)
    arms = (TERM, var) if then_value == term else (var, TERM)
    combiner = Op("select", (Op(name, (TERM, var), test.type), *arms), var.type)
    kind = ReductionKind.IN_ORDER if then_value == term else ReductionKind.RESTARTS_AT_NAN
    identity = build.real(float("-inf" if is_maximum else "inf"), var.type)
    return Reduction(var, kind, combiner, identity, ((node, term),))


def allow_wraparound(value: Expr, var: Var) -> Expr:
    """Return the integer update `value` of `var` with wrapping arithmetic.

    Partial results may overflow although the total does not.
    """
    if not (isinstance(value, Op) and value.type.is_integer and var in variables(value)):
        return value
    args = tuple(allow_wraparound(arg, var) for arg in value.args)
    return replace(value, args=args, flags=value.flags | OpFlags.WRAPS)
