"""The implementation of `sdfg.load`."""

import json
import os
from pathlib import Path

from sdfg.ir import section_format
from sdfg.ir.nodes import Unit, While
from sdfg.ir.serialize import decode_json
from sdfg.ir.sync_hooks import remove_unit_sync_hooks
from sdfg.ir.validate import InvalidSDFG
from sdfg.ir.walk import find_nodes
from sdfg.linkstage.api.function_regions import SavedGraph, build_function_region
from sdfg.linkstage.api.graph import SDFG
from sdfg.linkstage.link import read_units
from sdfg.linkstage.program.elf import Binary, read_binary
from sdfg.linkstage.program.merge_units import InputFile, Program
from sdfg.linkstage.support.options import Options, UsageError
from sdfg.passes.core.compilation import enter_compilation


def load(path: str | os.PathLike[str], function: str | None = None) -> SDFG:
    """Load the SDFG that `SDFG.save` wrote to `path`, or `function` from the object, archive or
    executable at `path`, with its calls inlined. `function` may be omitted if only one function has
    loops.
    """
    if is_saved_graph(path := Path(path)):
        return _load_saved_graph(path)
    binary, errors = read_binary(path), list[str]()
    units = [unit for unit, _ in read_units(binary, errors.append)]
    if errors or not units:
        raise UsageError(f"{path}: {(errors or ['the file contains no SDFG; compile with -O'])[0]}")
    try:
        return load_function(units, binary, function)
    except UsageError as error:
        raise UsageError(f"{path}: {error}") from None


def is_saved_graph(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(1) == b"{"


@enter_compilation()
def load_function(units: list[Unit], binary: Binary, name: str | None) -> SDFG:
    merged_unit = Program(
        [InputFile(remove_unit_sync_hooks(x), Options(), x.key) for x in units], binary
    ).unit
    loop_functions = [
        function for function in merged_unit.functions if any(find_nodes(function.body, While))
    ]
    named_functions = [
        x for x in merged_unit.functions if name in (x.shown, x.symbol, f"{x.loc.file}:{x.shown}")
    ]
    if len(matches := named_functions if name else loop_functions) != 1:
        candidate_names = (
            f"{x.loc.file}:{x.shown}" if named_functions else x.shown
            for x in named_functions or loop_functions
        )
        problem = (
            f"no function is named {name}"
            if name and not named_functions
            else "specify exactly one function"
        )
        raise UsageError(
            f"{problem}; the functions with loops are: {', '.join(candidate_names) or 'none'}"
        )
    return SDFG(*build_function_region(merged_unit, matches[0]))


def _load_saved_graph(path: Path) -> SDFG:
    try:
        if path.stat().st_size > section_format.MAX_JSON_BYTES:
            raise ValueError("the file is larger than 1 GiB")
        data = json.loads(path.read_bytes())
        if data["sdfg-format"] > section_format.VERSION:
            raise ValueError(f"format {data['sdfg-format']} needs a later sdfg-cc")
        saved_graph = decode_json(data["graph"], SavedGraph)
        return SDFG(saved_graph.build_region(), saved_graph.signature)
    except (ValueError, LookupError, TypeError, RecursionError, InvalidSDFG) as error:
        raise UsageError(f"{path}: not a saved SDFG: {error}") from None
