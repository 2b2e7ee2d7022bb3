"""Property tests: the symbolic algebra behind the analyses agrees with integer arithmetic."""

import operator

from hypothesis import given
from hypothesis import strategies as st

from sdfg.ir import build
from sdfg.ir.expressions import Const, Op, OpFlags, Var
from sdfg.ir.nodes import Location
from sdfg.ir.types import Type
from sdfg.passes.analysis import loop_bounds
from sdfg.passes.symbolic import affine
from sdfg.passes.symbolic.delinearize import LinearAddress, delinearize_addresses
from sdfg.passes.symbolic.overflow import NoWrapEvaluator
from sdfg.passes.symbolic.polynomial import Poly

VARIABLES = I, J, N = Var("i"), Var("j"), Var("n")  # noqa: E741
SMALL_INTEGERS = st.integers(-9, 9)
POINTS = st.fixed_dictionaries(dict.fromkeys(VARIABLES, SMALL_INTEGERS))
POLYNOMIALS = st.recursive(
    st.one_of(SMALL_INTEGERS, st.sampled_from(VARIABLES)).map(Poly.from_value),
    lambda parts: st.builds(
        lambda combine, left, right: combine(left, right),
        st.sampled_from([operator.add, operator.sub, operator.mul]),
        parts,
        parts,
    ),
    max_leaves=6,
)


def evaluate_at(value, point):
    expr = value.to_expr() if isinstance(value, Poly) else value
    return build.substitute(expr, {var: Const(x, var.type) for var, x in point.items()}).value


@given(POLYNOMIALS, POLYNOMIALS, POINTS)
def test_polynomial_arithmetic_matches_integer_arithmetic(left, right, point):
    assert evaluate_at(left * right - left, point) == evaluate_at(left, point) * (
        evaluate_at(right, point) - 1
    )
    assert Poly.from_value(left.to_expr()) == left


@given(POLYNOMIALS, POLYNOMIALS.filter(bool))
def test_quotient_and_remainder_reconstruct_dividend(dividend, divisor):
    quotient, remainder = dividend.divide(divisor)
    assert quotient * divisor + remainder == dividend


@given(st.lists(st.tuples(POLYNOMIALS, st.sampled_from([1, 4, 8])), min_size=1, max_size=3))
def test_delinearization_preserves_addresses(subscripts):
    flat_subscripts = [
        LinearAddress(
            ((value, Poly.from_value(size)),),
            0,
            size,
            lambda poly, size: poly.evaluate(lambda _: size),
        )
        for value, size in subscripts
    ]
    strides, shapes = delinearize_addresses(flat_subscripts, lambda atom: atom != N)
    for (value, size), shape in zip(subscripts, shapes, strict=True):
        byte_offsets = map(operator.mul, shape.subscripts, strides, strict=False)
        assert sum(byte_offsets, Poly.from_value(shape.offset)) == value * size


@given(
    st.sampled_from([Type.U8, Type.I16, Type.U32]),
    st.integers(0, 255),
    SMALL_INTEGERS,
    SMALL_INTEGERS,
)
def test_no_wrap_evaluation_holds_under_its_predicates(type, x, scale, shift):
    var = Var("x", type)
    product = Op("mul", (var, Const(type.wrap(scale), type)), type, OpFlags.WRAPS)
    wrapping_sum = Op("add", (product, Const(type.wrap(shift), type)), type, OpFlags.WRAPS)
    evaluator = NoWrapEvaluator()
    unbounded_value = evaluator.evaluate_integer(wrapping_sum)
    if all(
        predicate.type.min_value
        <= evaluate_at(predicate.value, {var: x})
        <= predicate.type.max_value
        for predicate in evaluator.predicates
    ):
        assert evaluate_at(unbounded_value, {var: x}) == evaluate_at(wrapping_sum, {var: x})


@given(st.sampled_from(["div", "rem", "floordiv", "min", "max"]), st.integers(1, 5), POINTS)
def test_isl_condition_matches_c_semantics(name, constant, point):
    condition = build.compare("lt", build.op(name, (I, Const(constant)), Type.I64), J)
    domain = affine.convert_condition(
        build.all_of(build.compare("eq", v, Const(x)) for v, x in point.items())
    )
    assert affine.is_implied(domain, condition) == bool(evaluate_at(condition, point))


@given(SMALL_INTEGERS, SMALL_INTEGERS, SMALL_INTEGERS)
def test_interchange_preserves_triangular_iteration_domain(shift, start, n):
    system = loop_bounds.build_index_inequalities(
        I, Const(start), N
    ) + loop_bounds.build_index_inequalities(J, build.add(I, shift), N)
    inner_start, inner_stop, outer_system = loop_bounds.eliminate_index(
        system, I, Location("", 0, 0)
    )
    outer_start, outer_stop, _ = loop_bounds.eliminate_index(outer_system, J, Location("", 0, 0))
    interchanged_points = {
        (i, j)
        for j in range(evaluate_at(outer_start, {N: n}), evaluate_at(outer_stop, {N: n}))
        for i in range(
            evaluate_at(inner_start, {N: n, J: j}), evaluate_at(inner_stop, {N: n, J: j})
        )
    }
    assert interchanged_points == {(i, j) for i in range(start, n) for j in range(i + shift, n)}
