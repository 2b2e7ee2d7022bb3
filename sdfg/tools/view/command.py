"""`sdfg view`: a self-contained HTML page with all results of a link."""

import gzip
import html
import json
import re
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import lru_cache
from hashlib import sha256
from importlib.resources import files
from pathlib import Path
from typing import Any

from sdfg.linkstage import link
from sdfg.linkstage.api import drawing
from sdfg.linkstage.planning.compile_region import PassHistory
from sdfg.linkstage.planning.save_temps import format_region
from sdfg.linkstage.results import report
from sdfg.linkstage.results.report import LoopReport
from sdfg.linkstage.targets.registry import has_device_memory
from sdfg.tools import replan
from sdfg.tools.profile.command import Profile
from sdfg.tools.view.call_graph import draw_call_graph

MAX_SOURCE_BYTES = 16 << 20
# An inspected binary must not be able to embed arbitrary files of the user in the page.
_SOURCE_SUFFIX = re.compile(r"\.(c|h|i|inc|py|f|for|ftn|fpp|fh|f\d\d)", re.IGNORECASE)
_PAGE_FILES = files(__package__)


def build_page(
    file: replan.InspectedBinary, source_directories: Sequence[Path], profile: Profile | None
) -> bytes:
    """Return the HTML page for `file`, with `profile` if given. Source files are searched in
    `source_directories`.
    """
    planner = file.create_planner()
    with replan.open_cache() as cache:
        planned_units = planner.plan_units(cache, _render_region)
    for error in (error for unit in planned_units for error in unit.plan.internal_errors):
        file.warn(f"internal error: {error}")
    loop_reports = file.adjust_to_link(link.merge_unit_reports(planned_units))
    regions = [region for unit in planned_units for region in unit.plan.regions]
    region_indices = defaultdict(list)
    for index, region in enumerate(regions):
        region_indices[region.loc].append(index)
    sources = {
        name: _read_source(name, source_directories)
        for name in dict.fromkeys(x.loop.file for x in loop_reports)
    }
    if missing_sources := [name for name, text in sources.items() if text is None]:
        file.warn(
            f"{len(missing_sources)} sources were not found, such as {missing_sources[0]};"
            " give --sources"
        )
    data = {
        "loops": [
            _describe_loop(x, region_indices[x.region] if x.region else []) for x in loop_reports
        ],
        "sources": {name: text and _compress_json(text) for name, text in sources.items()},
        "regions": [
            {"place": str(x.loc), "isOffloaded": x.is_offloaded, "packed": x.tool_output}
            for x in regions
        ],
        "calls": _compress_json(drawing.render_svg(draw_call_graph(planner.program, loop_reports))),
        "profile": profile and _describe_profile(profile),
    }
    script = (_PAGE_FILES / "page.js").read_text("utf-8")
    substitutions = {
        "title": html.escape(file.path.name.encode(errors="replace").decode()),
        "style": (_PAGE_FILES / "page.css").read_text("utf-8"),
        "data": json.dumps(data).replace("<", "\\u003c"),
        "script": script,
        "digest": b64encode(sha256(script.encode()).digest()).decode(),
    }
    return re.sub(
        r"\{\{(\w+)\}\}",
        lambda m: substitutions[m[1]],
        (_PAGE_FILES / "page.html").read_text("utf-8"),
    ).encode()


def _compress_json(value: object) -> str:
    """Return `value` as gzipped JSON in base64. The page decompresses each value only when it is
    displayed.
    """
    return b64encode(gzip.compress(json.dumps(value).encode(), 6, mtime=0)).decode()


def _describe_profile(profile: Profile) -> dict[str, Any]:
    regions = [
        {**asdict(region), "isOffloaded": has_device_memory(region.target)}
        for region in profile.regions
    ]
    return {**asdict(profile), "regions": regions}


def _describe_loop(loop_report: LoopReport, region_indices: list[int]) -> dict[str, Any]:
    status = (
        "optimized"
        if loop_report.region
        else "not optimized"
        if loop_report.is_lifted
        else "not lifted"
    )
    return {
        **asdict(loop_report.loop),
        "function": loop_report.function,
        "status": status,
        "summary": ", ".join(loop_report.done) or f"{status}: {loop_report.reason}",
        "details": [*report.format_clauses(loop_report), *report.format_details(loop_report)],
        "regions": region_indices,
    }


def _read_source(name: str, directories: Sequence[Path]) -> str | None:
    paths = (
        directory / candidate for candidate in (name, Path(name).name) for directory in directories
    )
    for path in paths:
        with suppress(OSError, ValueError):
            is_source = path.is_file() and _SOURCE_SUFFIX.fullmatch(path.resolve().suffix)
            if is_source and path.stat().st_size <= MAX_SOURCE_BYTES:
                return path.read_text("utf-8-sig", "replace")
    return None


@lru_cache(maxsize=256)
def _render_compact_svg(dot: str) -> str:
    return re.sub(r"<!--.*?-->\n|<title>.*?</title>\n", "", drawing.render_svg(dot))


def _render_region(history: PassHistory) -> str:
    """Return the compressed text and drawing of each stage in `history`, and the generated code. A
    pass that changes nothing has neither text nor drawing.
    """

    def render_stages() -> Iterator[dict[str, str]]:
        previous_text = ""
        for name, region in history.stages:
            if (text := format_region(region)) == previous_text:
                yield {"pass": name}
            else:
                previous_text = text
                yield {
                    "pass": name,
                    "text": text,
                    "svg": _render_compact_svg(drawing.draw_dataflow(region.body)),
                }

    generated_region = history.generated
    code = (generated_region.source.text, *(code.text for code in generated_region.device_code))
    return _compress_json(
        {"stages": list(render_stages()), "code": re.sub(r"(?m)^#line .*\n", "", "\n".join(code))}
    )
