"""The public `SDFG` class: a function or a region that users transform, draw, save and run."""

import json
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from sdfg.ir import section_format
from sdfg.ir.expressions import Expr, map_operands
from sdfg.ir.nodes import Body, Loop
from sdfg.ir.printer import format_body
from sdfg.ir.serialize import serialize_value
from sdfg.ir.validate import validate_body
from sdfg.ir.walk import find_nodes, rewrite_expressions
from sdfg.linkstage.api.function_regions import SavedGraph, Signature, create_frame
from sdfg.linkstage.support.atomic_files import write_atomically
from sdfg.linkstage.targets.cpu import emit as cpu
from sdfg.linkstage.targets.frame import Frame
from sdfg.passes import pipelines, transform_api
from sdfg.passes.core.compilation import enter_compilation
from sdfg.passes.core.pass_manager import Pass, PassManager
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.guards.finalize_prologue import finalize_prologue
from sdfg.passes.memory.reserve_scratch import reserve_scratch
lazy from sdfg.linkstage.api import drawing
lazy from sdfg.linkstage.api.compiled_function import CompiledFunction

MAX_UNROLL = 256
MAX_TILE = 1 << 30


@dataclass(frozen=True)
class SDFG:
    """An immutable graph: each method returns a new one. Loops are named by their keys in `loops`.

    A transformation that could change a result raises `sdfg.Refusal`, with the reason and the
    source location.
    """

    region: Region
    signature: Signature | None = None  # None for a program's region, as a user pass receives it.
    frame: Frame | None = None  # For a target plugin: how the program passes its variables.
    pass_manager: PassManager = field(default_factory=PassManager, compare=False)

    @property
    def body(self) -> Body:
        """The top-level nodes, whose classes are in `sdfg.ir.nodes`."""
        return self.region.body

    @property
    def loops(self) -> dict[str, Loop]:
        """The loops by index name, in preorder. A second loop over `i` is named `i.2`."""
        name_counts, loops = Counter[str](), {}
        for loop in find_nodes(self.body, Loop):
            name_counts[name := loop.index.shown] += 1
            loops[name if name_counts[name] == 1 else f"{name}.{name_counts[name]}"] = loop
        return loops

    def with_body(self, body: Sequence[Any]) -> SDFG:
        """Return a copy with the nodes `body`. Their equivalence to the old nodes is not checked;
        `sdfg verify` tests it.
        """
        validate_body(body := tuple(body), after="with_body")
        return replace(self, region=replace(self.region, body=body))

    def map_expressions(self, change: Callable[[Expr], Expr]) -> SDFG:
        """Return a copy with `change` applied to every expression, bottom-up."""

        def rewrite_expression(expr: Expr) -> Expr:
            return change(map_operands(expr, rewrite_expression))

        return self.with_body(rewrite_expressions(self.body, rewrite_expression))

    def tile(self, *loops: str, size: int | Sequence[int] = 32) -> SDFG:
        """Tile the nested `loops` by `size`. Each gets an outer loop over its tiles, such as
        `i_tile`.
        """
        sizes = [size] * len(loops) if isinstance(size, int) else list(size)
        if not loops or len(sizes) != len(loops):
            raise ValueError(
                "tile needs at least one loop and one size per loop,"
                f" not {len(loops)} loops and {len(sizes)} sizes"
            )
        for tile_size in sizes:
            _require_range("the tile size", tile_size, MAX_TILE)
        return self._apply_transform(
            "tile", loops, lambda region, *band: transform_api.tile_loops(region, band, sizes)
        )

    def interchange(self, first: str, second: str) -> SDFG:
        return self._apply_transform(
            "interchange", (first, second), transform_api.interchange_loops
        )

    def fuse(self, first: str, second: str) -> SDFG:
        return self._apply_transform("fuse", (first, second), transform_api.fuse_loop_pair)

    def split(self, loop: str) -> SDFG:
        """Distribute `loop` into one loop for each group of mutually dependent statements."""
        return self._apply_transform("split", (loop,), transform_api.split_loop)

    def unroll(self, loop: str, factor: int = 4) -> SDFG:
        _require_range("the factor", factor, MAX_UNROLL)
        return self._apply_transform(
            "unroll", (loop,), lambda region, node: transform_api.unroll_loop(region, node, factor)
        )

    def vectorize(self, loop: str) -> SDFG:
        return self._apply_transform("vectorize", (loop,), transform_api.vectorize_loop)

    def parallelize(self, loop: str) -> SDFG:
        return self._apply_transform("parallelize", (loop,), transform_api.parallelize_loop)

    def optimize(self) -> SDFG:
        """Schedule the graph as a link would, except for manually transformed nests."""
        with self._enter_compilation():
            region = self.pass_manager.run(self.region, pipelines.CPU_FUNCTION_SCHEDULE)
        return replace(self, region=region)

    @contextmanager
    def _enter_compilation(self) -> Iterator[None]:
        """Enter a compilation whose fresh names differ from all of this SDFG's names, which
        earlier compilations or other processes have created."""
        with enter_compilation() as compilation:
            compilation.reserve_names(repr((self.region, self.signature, self.frame)))
            yield

    def _apply_transform(
        self, transform_name: str, names: Sequence[str], transform: Callable[..., Region]
    ) -> SDFG:
        loops = self.loops
        if missing_names := [name for name in names if name not in loops]:
            reason = (
                f"there is no loop {missing_names[0]}; the loops are {', '.join(loops) or 'none'}"
            )
            raise Refusal(reason, self.region.loc)
        if sum(loop is loops[names[-1]] for loop in loops.values()) > 1:
            raise Refusal(
                f"loop {names[-1]} is ambiguous, because the graph contains several copies of it",
                loops[names[-1]].loc,
            )

        def run_transform(region: Region) -> Region:
            return transform(region, *(loops[name] for name in names))

        try:
            with self._enter_compilation():
                return replace(
                    self,
                    region=PassManager().run(self.region, (Pass(transform_name, run_transform),)),
                )
        except Refusal as refusal:
            raise Refusal(
                f"cannot {transform_name} {', '.join(names)}: {refusal.reason}",
                refusal.loc,
                refusal.kind,
            ) from None

    def c_source(self) -> str:
        """Return the C code that a link would compile. It includes the `sdfg.h` that
        --sdfg-save-temps writes.
        """
        frame = self.frame or create_frame(self.region, self.signature)
        with self._enter_compilation():
            return cpu.emit_standalone_region(
                reserve_scratch(finalize_prologue(self.region)), frame
            )

    def compile(self) -> CompiledFunction:
        """Compile the graph into a function that takes NumPy arrays and numbers."""
        with self._enter_compilation():
            return CompiledFunction(self.region, self._require_signature("compile"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the graph to `path` as JSON, which `sdfg.load` reads."""
        saved_graph = json.loads(
            serialize_value(SavedGraph.from_region(self.region, self._require_signature("save")))
        )
        text = json.dumps(
            {"sdfg-format": section_format.VERSION, "graph": saved_graph}, separators=(",", ":")
        )
        write_atomically(Path(path), text.encode())

    def _require_signature(self, method_name: str) -> Signature:
        if self.signature is None:
            raise ValueError(
                f"cannot {method_name} a region of a program; load its function instead"
            )
        return self.signature

    def __str__(self) -> str:
        return format_body(self.body)

    def __repr__(self) -> str:
        name = self.signature.name if self.signature else "a region"
        return f"<SDFG of {name} at {self.region.loc}, with loops {', '.join(self.loops)}>"

    def _repr_svg_(self) -> str:
        return drawing.render_svg(drawing.draw_dataflow(self.body))


def _require_range(description: str, value: object, maximum: int) -> None:
    if type(value) is not int or not 1 <= value <= maximum:
        raise ValueError(f"{description} must be an integer from 1 to {maximum}, not {value!r}")
