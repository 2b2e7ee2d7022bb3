"""`sdfg.build`, which translates an annotated Python function to an SDFG."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from sdfg.ir.abi import DescriptorField
from sdfg.linkstage.api.function_regions import DerivedParameter
from sdfg.linkstage.api.graph import SDFG
from sdfg.linkstage.load import load_function
from sdfg.linkstage.program.elf import Binary
from sdfg.linkstage.support.options import Options
from sdfg.passes.core.compilation import enter_compilation
from sdfg.python_frontend.native.exports import require_export
from sdfg.python_frontend.native.unit import UnitWriter


@enter_compilation()
def build(function: Callable[..., Any]) -> SDFG:
    """Translate `function`, which has annotations such as `a: sdfg.f64[N, M]`, to an SDFG."""
    export, writer = require_export(function), UnitWriter("", "0" * 16, (), Options())
    writer.add_export(export)
    graph = load_function([writer.unit], Binary(b""), export.name)
    assert graph.signature
    params_by_name = {var.shown: var for var in graph.signature.parameters}
    derived_sizes = tuple(
        DerivedParameter(
            params_by_name[size.names[0]],
            params_by_name[parameter.name],
            DescriptorField.EXTENT,
            axis,
        )
        for parameter in export.parameters
        for axis, size in enumerate(parameter.annotation.shape)
        if repr(size) in export.symbols
    )
    explicit_params = tuple(
        var
        for var in params_by_name.values()
        if all(var != derived_size.var for derived_size in derived_sizes)
    )
    return replace(
        graph,
        signature=replace(
            graph.signature, parameters=explicit_params, derived_parameters=derived_sizes
        ),
    )
