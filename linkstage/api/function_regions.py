"""A whole function as a normalized region, with its signature and its saved form."""

from dataclasses import dataclass

from sdfg.ir.abi import DescriptorField
from sdfg.ir.call_summaries import CallSummaries
from sdfg.ir.expressions import Var
from sdfg.ir.nodes import SDFG, Body, Call, HostCompilerInfo, Location, Tasklet, Unit
from sdfg.ir.validate import validate_body
from sdfg.ir.walk import sort_vars
from sdfg.linkstage.api.shared_libraries import find_native_toolchain
from sdfg.linkstage.targets.frame import Frame
from sdfg.linkstage.toolchain.host_compiler import detect_machine
from sdfg.passes import pipelines
from sdfg.passes.analysis.liveness import summarize_dataflow
from sdfg.passes.core.pass_manager import PassManager
from sdfg.passes.core.region import (
    THREAD_COUNT,
    Extent,
    PromotedScalar,
    Refusal,
    Region,
    RegionFacts,
    Settings,
    create_variable,
)
from sdfg.passes.core.target_info import TargetInfo
from sdfg.passes.cpu.target_data import CpuData


@dataclass(frozen=True)
class DerivedParameter:
    """A parameter whose value follows from the shape of `array`."""

    stored_tag = "Derived"

    var: Var
    array: Var
    descriptor_field: DescriptorField
    axis: int


@dataclass(frozen=True)
class Signature:
    name: str
    parameters: tuple[Var, ...]  # The function's parameters, then the globals that it uses.
    derived_parameters: tuple[DerivedParameter, ...]
    results: tuple[Var, ...]  # The return value, then the global scalars that it assigns.


def create_frame(region: Region, signature: Signature | None) -> Frame:
    """Return a frame with a slot for every input and result of `region`, so that the region runs
    without a linked program.
    """
    all_nodes = region.prologue + region.inspector + region.checks + region.body
    variables = (
        summarize_dataflow(all_nodes).upward_exposed
        | region.live_out
        | {*(signature.parameters if signature else ())}
    )
    return Frame(sort_vars(variables - {THREAD_COUNT}), 1, {})


def _create_settings(host: HostCompilerInfo) -> Settings:
    return Settings(
        detect_machine(find_native_toolchain()), host, target=TargetInfo(needs_extents=True)
    )


def build_function_region(unit: Unit, function: SDFG) -> tuple[Region, Signature]:
    """Return `function` of `unit` as a normalized region, with its signature. Raise a Refusal if
    part of it was not lifted.
    """
    calls, loc = CallSummaries(unit), function.loc
    params = {var: create_variable(var.name, var.type) for var in function.params}
    result = function.result and create_variable("result", function.result.type)
    call = Call(function.name, tuple(params.values()), result, loc)
    summary = calls.summarize((call,))
    if summary.blocker:
        raise Refusal(summary.blocker.reason, summary.blocker.loc)
    initial_values = {
        var: create_variable(var.name, var.type) for var in sort_vars(summary.assigned)
    }
    objects = [x for x in unit.objects if x.pointer in summary.referenced]
    results = (*filter(None, [result]), *initial_values)
    region = Region(
        body=(*(Tasklet(var, copy, loc) for var, copy in initial_values.items()), call),
        loc=loc,
        inputs=(summary.referenced - summary.assigned).union(
            params.values(), initial_values.values(), [THREAD_COUNT]
        ),
        live_out=frozenset(results),
        settings=_create_settings(unit.host),
        prologue=tuple(Tasklet(copy, var, loc) for var, copy in initial_values.items()),
        facts=RegionFacts(
            object_sizes={memory_object.pointer: memory_object.size for memory_object in objects},
            constant_arrays={
                memory_object.pointer: memory_object.values
                for memory_object in objects
                if memory_object.values
            },
            call_summaries=calls,
        ),
    )
    region = PassManager().run(region, pipelines.NORMALIZE_FUNCTION)
    derived_parameters = tuple(
        DerivedParameter(
            params[x.var], params[dummy.parameters[0].var], x.descriptor_field, x.dimension
        )
        for dummy in function.dummies
        for x in dummy.parameters
        if x.descriptor_field not in (DescriptorField.VALUE, DescriptorField.ADDRESS)
    )
    explicit_params = (
        var
        for var in params.values()
        if all(var != parameter.var for parameter in derived_parameters)
    )
    global_inputs = sort_vars(
        summary.referenced & summarize_dataflow(region.prologue + region.body).upward_exposed
    )
    return region, Signature(
        function.shown, (*explicit_params, *global_inputs), derived_parameters, results
    )


@dataclass(frozen=True)
class SavedExtents:
    stored_tag = "StoredExtents"

    container: str
    extents: tuple[Extent, ...]


@dataclass(frozen=True)
class SavedGraph:
    """The content of a saved SDFG. The order of the fields is part of the file format."""

    stored_tag = "Stored"

    signature: Signature
    loc: Location
    host: HostCompilerInfo
    inputs: tuple[Var, ...]
    entry: Body
    inspector: Body
    checks: Body
    body: Body
    cells: tuple[PromotedScalar, ...]
    extents: tuple[SavedExtents, ...]
    has_masks: bool

    @staticmethod
    def from_region(region: Region, signature: Signature) -> SavedGraph:
        return SavedGraph(
            signature,
            region.loc,
            region.settings.host,
            tuple(sort_vars(region.inputs)),
            *(region.prologue, region.inspector, region.checks, region.body),
            region.promoted_scalars,
            tuple(SavedExtents(*item) for item in region.extents.items()),
            region.get_target_data(CpuData).has_masks,
        )

    def build_region(self) -> Region:
        validate_body(self.entry + self.inspector + self.checks + self.body, after="loading")
        return Region(
            self.body,
            self.loc,
            frozenset(self.inputs),
            frozenset(self.signature.results),
            _create_settings(self.host),
            prologue=self.entry,
            promoted_scalars=self.cells,
            extents={saved.container: saved.extents for saved in self.extents},
            inspector=self.inspector,
            checks=self.checks,
        ).update_target_data(CpuData, has_masks=self.has_masks)
