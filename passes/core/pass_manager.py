"""The `Pass` record, and the pass manager that runs a pipeline on a region."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import islpy as isl

from sdfg.ir.nodes import Body
from sdfg.ir.validate import validate_body
from sdfg.passes.core.compilation import get_compilation
from sdfg.passes.core.region import Refusal, Region

MAX_ISL_OPERATIONS = 20_000_000  # For one run of a pipeline.


@dataclass(frozen=True)
class Pass:
    """A region transformation with its public name."""

    name: str  # Used by tuning files, `compiler_pass(after=...)` and --sdfg-save-temps.
    run: Callable[[Region], Region]
    is_optional: bool = False  # No later pass depends on it, so a tuning file may skip it.


type Pipeline = tuple[Pass, ...]
type Observer = Callable[[str, Region], None]  # Receives a pass's name and its result.


@dataclass(frozen=True)
class PassManager:
    """Runs pipelines, and validates the IR after each pass that changes it."""

    # Keyed by a pass name. They run after the first occurrence of that pass in a pipeline.
    extra_passes: Mapping[str, Sequence[Pass]] = field(default_factory=dict)
    observer: Observer | None = None

    def run(self, region: Region, pipeline: Pipeline) -> Region:
        """Apply `pipeline` to `region`, and return the result.

        Raise a `Refusal` if a pass refuses, or if isl exceeds `MAX_ISL_OPERATIONS`.
        """
        get_compilation().limit_isl_operations(MAX_ISL_OPERATIONS)
        for pass_ in self._add_extra_passes(pipeline):
            if not (pass_.is_optional and pass_.name in region.settings.tuning.skip):
                region = _run_pass(pass_, region)
                self.notify_observer(pass_.name, region)
        return region

    def notify_observer(self, pass_name: str, region: Region) -> None:
        """Report `region` to the observer, if any, as the result of the pass `pass_name`."""
        if self.observer:
            self.observer(pass_name, region)

    def _add_extra_passes(self, pipeline: Pipeline) -> Iterator[Pass]:
        pending_passes = dict(self.extra_passes)
        for pass_ in pipeline:
            yield pass_
            yield from pending_passes.pop(pass_.name, ())


def _run_pass(pass_: Pass, region: Region) -> Region:
    try:
        result = pass_.run(region)
    except isl.Error as error:
        if not get_compilation().is_isl_limit_exceeded():
            raise
        raise Refusal(
            f"its analysis exceeds the limit of {MAX_ISL_OPERATIONS} isl operations"
            f" in the pass {pass_.name}",
            region.loc,
        ) from error
    if (nodes := _collect_nodes(result)) != _collect_nodes(region):
        validate_body(nodes, after=pass_.name)
    return result


def _collect_nodes(region: Region) -> Body:
    return region.prologue + region.inspector + region.body
