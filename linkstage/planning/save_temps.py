"""The files that --sdfg-save-temps writes for a region: its SDFG after every pass."""

import re
from itertools import count
from pathlib import Path

from sdfg.ir.nodes import Hook, Location, Unit
from sdfg.ir.printer import format_body
from sdfg.passes.core.pass_manager import Observer
from sdfg.passes.core.region import Region


def get_region_stem(unit: Unit, hook: Hook) -> str:
    """Return the common file name prefix for the region of `hook` in `unit`."""
    return f"{get_location_stem(hook.loc, unit.key)}-{hook.number}"


def get_location_stem(loc: Location, key: str) -> str:
    name = re.sub(r"[^\w.-]", "_", Path(loc.file).name, flags=re.ASCII)[:100]
    return f"{name}-{loc.line}-{key[:6]}"


def format_region(region: Region) -> str:
    prologue = region.prologue + region.inspector + region.checks
    sections = {"entry": prologue, "body": region.body, "exit": region.epilogue}
    return "".join(f"{name}\n{format_body(body, '  ')}" for name, body in sections.items())


def create_stage_writer(directory: str, stem: str) -> Observer:
    stage_numbers = count()

    def write_stage(pass_name: str, region: Region) -> None:
        text = format_region(region)
        Path(directory, f"{stem}.{next(stage_numbers):02d}-{pass_name}.sdfg").write_text(
            text, "utf-8"
        )

    return write_stage
