"""The trace file that the run time writes under SDFG_TRACE."""

import json
from pathlib import Path

import pytest

from tests.support.programs import run_command, run_unchecked, run_with_stats
from tests.support.smoothing import THREE_CALL_PROGRAM, build_optimized

pytestmark = pytest.mark.usefixtures("working_directory")


def read_trace_events(*categories):
    trace_events = json.loads(Path("trace.json").read_text())["traceEvents"]
    return [
        event
        for event in trace_events
        if event.get("cat") in categories and event["name"] == "k.c:2"
    ]


def test_trace_lists_region_runs_in_order():
    build_optimized(THREE_CALL_PROGRAM)
    result = run_with_stats("./optimized", SDFG_TRACE="trace.json")
    first, second, third = read_trace_events("region", "fallback")
    assert [event["cat"] for event in (first, second, third)] == ["region", "region", "fallback"]
    assert first["ph"] == "X" and first["ts"] + first["dur"] <= second["ts"] < third["ts"]
    assert result.output == run_command("./optimized", SDFG_DISABLE=1)


def test_traced_transfers_match_statistics():
    build_optimized(THREE_CALL_PROGRAM, "--sdfg-target=opencl")
    result = run_with_stats("./optimized", SDFG_TRACE="trace.json")
    (region,) = (
        entry
        for entry in result.regions
        if (entry["region"], entry["target"]) == ("k.c:2", "opencl")
    )
    transferred_bytes = sum(event["args"]["bytes"] for event in read_trace_events("transfer"))
    assert transferred_bytes == region["bytes_to_device"] + region["bytes_to_host"] > 0


def test_unwritable_trace_file_is_reported():
    build_optimized(THREE_CALL_PROGRAM)
    process = run_unchecked("./optimized", SDFG_TRACE="missing/trace.json")
    assert (process.returncode, b"cannot write SDFG_TRACE" in process.stderr) == (0, True)
