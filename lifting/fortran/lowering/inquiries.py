"""The inquiry intrinsics, which depend on a variable's shape or status and not on its value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from sdfg.ir import build
from sdfg.ir.abi import DescriptorField
from sdfg.ir.expressions import Const, Expr
from sdfg.ir.types import Type, get_integer_type
from sdfg.lifting.errors import UnsupportedConstruct
from sdfg.lifting.fortran.lowering.arrays import Array, Value, build_table_lookup, require_scalar
from sdfg.lifting.fortran.lowering.context import ProcedureContext
from sdfg.lifting.fortran.lowering.designators import Axis, Section
from sdfg.lifting.fortran.parsing.syntax import AstNode, Designator, format_expression


@dataclass(frozen=True)
class Inquiry:
    context: ProcedureContext
    arguments: tuple[AstNode | None, ...]
    lift_value: Callable[[AstNode], Value]
    lift_section: Callable[[Designator], Section]

    def lift_subject(self) -> Section:
        if not isinstance(subject := self.arguments[0], Designator):
            raise UnsupportedConstruct(
                f"it applies an inquiry intrinsic to the expression {format_expression(subject)}"
            )
        return self.lift_section(subject)

    def get_constant_argument(self, index: int) -> int | None:
        node = self.arguments[index] if index < len(self.arguments) else None
        if node and not isinstance(value := require_scalar(self.lift_value(node)), Const):
            raise UnsupportedConstruct(
                f"the DIM or KIND argument {format_expression(node)} is not a constant"
            )
        return value.value if node and isinstance(value, Const) else None

    def convert_result(self, value: Expr) -> Expr:
        kind = self.get_constant_argument(2) or self.context.file.dialect.integer_kind
        return build.cast(value, get_integer_type(kind, signed=True), wraps=False)

    def map_dimensions(self, get_bound: Callable[[Axis], Expr]) -> Value:
        axes = self.lift_subject().axes
        if dimension := self.get_constant_argument(1):
            return self.convert_result(get_bound(axes[dimension - 1]))
        items = [self.convert_result(get_bound(axis)) for axis in axes]
        return Array(((Const(len(items)),),), lambda indices: build_table_lookup(items, indices[0]))


def build_lower_bound(axis: Axis) -> Expr:
    """Return LBOUND of `axis`, which is 1 for an empty dimension regardless of its declaration."""
    if axis.lower == build.ONE or axis.extent is None:
        return axis.lower
    return build.select(build.compare("gt", axis.extent, build.ZERO), axis.lower, build.ONE)


def _build_element_count(axis: Axis) -> Expr:
    return build.maximum(axis.known_extent, 0)


def _lower_size(inquiry: Inquiry) -> Value:
    subject, dimension = inquiry.arguments[0], inquiry.get_constant_argument(1)
    if isinstance(subject, Designator):
        axes = inquiry.lift_subject().axes
        counts = list(
            map(_build_element_count, axes[dimension - 1 : dimension] if dimension else axes)
        )
    elif subject and isinstance(value := inquiry.lift_value(subject), Array):
        extents = value.extents[dimension - 1 : dimension] if dimension else value.extents
        counts = [build.maximum(extent, 0) for extent in inquiry.context.unify_extents(extents)]
    else:
        raise UnsupportedConstruct("it applies SIZE to an absent or scalar argument")
    return inquiry.convert_result(reduce(build.mul, counts))


def _build_upper_bound(axis: Axis) -> Expr:
    if axis.lower == build.ONE:
        return _build_element_count(axis)
    last_index = build.sub(build.add(axis.lower, axis.known_extent), 1)
    return build.select(build.compare("gt", axis.known_extent, build.ZERO), last_index, build.ZERO)


def build_storage_test(section: Section) -> Expr:
    return build.compare("ne", section.base, Const(0, Type.PTR))


def _lower_associated(inquiry: Inquiry) -> Value:
    if any(inquiry.arguments[1:]):
        raise UnsupportedConstruct("it uses ASSOCIATED with a TARGET argument")
    section = inquiry.lift_subject()
    if not section.may_be_null:
        raise UnsupportedConstruct(
            f"it tests the allocation status of the polymorphic {section.source_text}"
        )
    return build_storage_test(section)


INQUIRIES: dict[str, Callable[[Inquiry], Value]] = {
    "size": _lower_size,
    "lbound": lambda inquiry: inquiry.map_dimensions(build_lower_bound),
    "ubound": lambda inquiry: inquiry.map_dimensions(_build_upper_bound),
    "present": lambda inquiry: inquiry.lift_subject().variable.get_field_vars(
        DescriptorField.PRESENT
    )[0],
    "allocated": _lower_associated,
    "associated": _lower_associated,
}
