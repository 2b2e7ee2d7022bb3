"""Translation of an exported kernel into a fast path and a general fallback.

The fast path is the SDFG that the link stage optimizes. It tests its size guards and that the
arrays are disjoint, and otherwise calls the fallback, which is unoptimized C.
"""

from dataclasses import dataclass
from itertools import combinations

from sdfg.ir import build
from sdfg.ir.expressions import Const, Expr, Var
from sdfg.ir.nodes import Body
from sdfg.ir.types import Type
from sdfg.linkstage.support.options import UsageError
from sdfg.python_frontend.arrays.builder import KernelContext
from sdfg.python_frontend.arrays.scalars import coerce_scalar
from sdfg.python_frontend.arrays.values import (
    Buffer,
    Value,
    as_scalar,
    compute_dense_strides,
    create_view,
    describe_value,
    is_number,
    multiply_extents,
)
from sdfg.python_frontend.errors import create_unsupported_error
from sdfg.python_frontend.language.captures import ConstantCaptureTracker, wrap_parameter
from sdfg.python_frontend.library.creation import parse_shape
from sdfg.python_frontend.library.python_operators import evaluate_size
from sdfg.python_frontend.lowering.finalize import finalize_body
from sdfg.python_frontend.lowering.translate import report_errors, translate_kernel
from sdfg.python_frontend.native.exports import Export

_ADDRESS_SPACE = 1 << 47
# The argument values that the fast path is specialized for.
_TYPICAL_SIZE, _TYPICAL_INTEGER = 1000, 10


@dataclass(frozen=True)
class TranslatedExport:
    cx: KernelContext
    params: tuple[Var, ...]
    arrays: dict[Var, Buffer]
    result: Var | None
    body: Body

    @property
    def disjointness_test(self) -> Expr:
        def get_address_range(buffer: Buffer) -> tuple[Expr, Expr]:
            start = build.cast(buffer.pointer, Type.I64)
            return start, build.add(
                start, multiply_extents((Const(buffer.type.size), *buffer.shape))
            )

        pairs = (x for x in combinations(self.arrays.values(), 2) if any(b.is_written for b in x))
        return build.all_of(
            build.any_of(
                build.compare("le", get_address_range(a)[1], get_address_range(b)[0])
                for a, b in (pair, pair[::-1])
            )
            for pair in pairs
        )


def translate_export(
    export: Export, is_fast_path: bool, result_type: Type | None = None
) -> TranslatedExport:
    cx = KernelContext(export.loc, is_fast_path, _ADDRESS_SPACE, is_native=True)
    captures = ConstantCaptureTracker(cx, (export.function,))
    with report_errors(cx, UsageError):
        params, scalars = _declare_parameters(cx, export)
        captures.symbols = scalars
        arrays = _declare_arrays(cx, export, params, scalars, may_overlap=not is_fast_path)
        values = [
            create_view(arrays[params[x.name]]) if x.annotation.shape else scalars[x.name]
            for x in export.parameters
        ]
        expected_type = export.result.type if export.result else result_type
        result = _assign_result(cx, translate_kernel(cx, captures, values, {}), expected_type)
        body = finalize_body(cx, frozenset(filter(None, [result])))
    return TranslatedExport(cx, tuple(params.values()), arrays, result, body)


def _declare_parameters(
    cx: KernelContext, export: Export
) -> tuple[dict[str, Var], dict[str, Value]]:
    size_names = {
        x
        for export_parameter in export.parameters
        for size in export_parameter.annotation.shape
        for x in size.names
    }
    params, scalars = {}, {}
    declarations = [
        (x.name, Type.PTR if x.annotation.shape else x.annotation.type, x.is_weak)
        for x in export.parameters
    ]
    for name, type, is_weak in (
        *declarations,
        *((name, Type.I64, True) for name in export.symbols),
    ):
        typical_value = min(
            _TYPICAL_SIZE if name in size_names else _TYPICAL_INTEGER, type.max_value
        )
        params[name] = cx.constraints.add_parameter(
            cx.create_variable(name, type), typical_value if type.is_integer else None
        )
        if type is not Type.PTR:
            scalars[name] = wrap_parameter(cx, params[name], is_weak)
    return params, scalars


def _declare_arrays(
    cx: KernelContext,
    export: Export,
    params: dict[str, Var],
    scalars: dict[str, Value],
    may_overlap: bool,
) -> dict[Var, Buffer]:
    arrays: dict[Var, Buffer] = {}
    for export_parameter in filter(
        lambda export_parameter: export_parameter.annotation.shape, export.parameters
    ):
        type, pointer = export_parameter.annotation.type, params[export_parameter.name]
        shape = parse_shape(
            cx,
            tuple(
                evaluate_size(cx, x, scalars.__getitem__) for x in export_parameter.annotation.shape
            ),
        )
        buffer = cx.create_buffer(pointer, shape, compute_dense_strides(shape, type), type)
        buffer.is_argument = True
        for other in arrays.values() if may_overlap else ():
            buffer.add_alias(other)
        arrays[pointer] = buffer
    return arrays


def _assign_result(cx: KernelContext, value: Value, type: Type | None) -> Var | None:
    if value is None and type is None:
        return None
    if not is_number(value):
        raise create_unsupported_error(
            f"returning {describe_value(value)} to C",
            "return one number, and store the rest in parameters",
        )
    scalar = as_scalar(value)
    result = cx.create_variable("result", type or scalar.type)
    cx.emit_assignment(result, coerce_scalar(cx, scalar, result.type))
    return result
