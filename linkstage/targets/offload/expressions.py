"""Prints expressions in the C dialect that the kernels of all devices share."""

from sdfg.ir import build
from sdfg.ir.expressions import Op, OpFlags, Var
from sdfg.ir.nodes import Body
from sdfg.linkstage.targets.c.expressions import ExpressionPrinter, PrintedExpr
from sdfg.linkstage.targets.c.statements import (
    infer_pointee_types,
)

ALL_THREADS = Var("sdfg_all_threads")

POSTFIX = 99


class DevicePrinter(ExpressionPrinter):
    address_space, may_fuse, expands_powers = "SDFG_GLOBAL ", False, False

    def __init__(self, body: Body) -> None:
        super().__init__(infer_pointee_types(body), tracks_sqrt=False, has_vector_math=False)

    def get_name(self, var: Var) -> str:
        """Return the name of `var` with a trailing underscore. The GPU dialects reserve many
        identifiers, such as `local`, `half` and `new`.
        """
        return "SDFG_TOTAL_SIZE" if var == ALL_THREADS else super().get_name(var) + "_"

    def _print_operation(self, expr: Op) -> PrintedExpr:
        if expr.name == "popcount":
            return self._print_call("sdfg_popcount", expr.args)
        if expr.name == "abs":
            (value,) = expr.args
            negative = build.op("neg", (value,), expr.type, OpFlags.WRAPS)
            return self._print_expression(
                build.select(build.compare("lt", value, build.zero(value.type)), negative, value)
            )
        return super()._print_operation(expr)

    def _print_math_call(self, expr: Op) -> PrintedExpr:
        if expr.name in ("fmin", "fmax"):
            return super()._print_math_call(expr)
        operand = self.print(expr.args[0])
        if expr.name == "isinf_sign":
            return f"isinf({operand}) ? ({operand}) < 0 ? -1 : 1 : 0", 0
        if expr.name in ("isnan", "isinf", "isfinite", "signbit"):
            return f"({expr.name}({operand}) != 0)", POSTFIX
        return self._print_call(expr.name, expr.value_args)
