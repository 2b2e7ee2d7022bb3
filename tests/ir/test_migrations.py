"""Kinds are derived from the text of earlier formats, and the current format's text is inert."""

import json
import re
from pathlib import Path

import pytest

import sdfg
from sdfg.ir.nodes import Assume, Guard, GuardKind, Remark, RemarkKind
from sdfg.ir.serialize import decode_json
from sdfg.ir.walk import find_nodes

FORMAT_5_SDFG = Path(__file__).with_name("format_5.sdfg")
LOCATION = ["Location", "k.c", 3, 1]
TRUE = ["Const", 1, "bool"]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("vectorized", RemarkKind.VECTORIZED),
        ("vectorized across its inner loops", RemarkKind.OUTER_VECTORIZED),
        ("tiled", RemarkKind.TILED),
        ("tiled in time", RemarkKind.TIME_TILED),
        ("fused with the loop at k.c:1", RemarkKind.FUSED),
        ("split at its pivot", RemarkKind.SPLIT_AT_PIVOT),
        ("contracted work", RemarkKind.ARRAY_CONTRACTED),
        ("inspected", RemarkKind.OTHER),
    ],
)
def test_remark_without_kind_gets_it_from_text(text, expected):
    remark = decode_json(["Note", LOCATION, text, None], Remark)
    assert (remark.kind, remark.text, remark.reason) == (expected, text, "")


def test_missed_remark_without_reason_gets_it_from_text():
    remark = decode_json(["Note", LOCATION, "not threaded: a: b", LOCATION], Remark)
    assert (remark.kind, remark.reason) == (RemarkKind.NOT_THREADED, "a: b")


@pytest.mark.parametrize(
    ("reason", "expected"),
    [
        ("there is enough work", GuardKind.PROFITABILITY),
        ("no overlap or row overrun in x, y", GuardKind.NO_ALIAS),
        ("no row overrun in x", GuardKind.NO_ALIAS),
        ("callees see the same rows", GuardKind.EQUAL_STRIDES),
        ("MATMUL is small enough for gfortran to inline it", GuardKind.INLINED_MATMUL),
        ("no integer wraps", GuardKind.OTHER),
    ],
)
def test_guard_and_assumption_without_kind_get_it_from_reason(reason, expected):
    assert decode_json(["Guard", TRUE, reason, LOCATION], Guard).kind is expected
    assert decode_json(["Assume", TRUE, 0, 1, LOCATION, reason], Assume).kind is expected


def test_stored_kind_is_not_derived_again():
    remark = decode_json(["Note", LOCATION, "vectorized", None, "other", ""], Remark)
    assert remark.kind is RemarkKind.OTHER


def test_threaded_loop_of_format_5_stays_vectorized():
    graph = sdfg.load(FORMAT_5_SDFG)
    assert [loop.is_vectorized for loop in graph.loops.values()] == [True, False]
    assert GuardKind.NO_ALIAS in {guard.kind for guard in find_nodes(graph.region.prologue, Guard)}
    assert "SDFG_INDEPENDENT for (long i = sdfg_start" in graph.c_source()


def test_remark_text_does_not_affect_generated_code(tmp_path):
    graph, path = sdfg.load(FORMAT_5_SDFG), tmp_path / "reworded.sdfg"
    graph.save(path)
    remark_text = re.compile(r'(\["Note",\[[^]]*\],)"[^"]*"')
    text, count = remark_text.subn(rf"\1{json.dumps('reworded')}", path.read_text())
    path.write_text(text)
    assert count == len(graph.region.all_remarks) > 0
    assert sdfg.load(path).c_source() == graph.c_source()
