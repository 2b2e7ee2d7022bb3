"""Stored SDFGs round-trip, and corruption invalidates only the affected record."""

import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sdfg.ir import section_format
from sdfg.ir.nodes import Location, Unit
from sdfg.ir.printer import format_unit
from sdfg.ir.serialize import decode_json, serialize_value
from tests.support.programs import FORCED_OPTIONS, compare_runs, run_command
from tests.support.projects import create_c_main, write_sources

DATA_DIRECTORY = Path(__file__).parent
FORMAT_1_JSON = json.loads((DATA_DIRECTORY / "format_1.json").read_text())
LOCATIONS = [Location(f"file{number}.c", number, 1) for number in range(3)]
RECORDS = [
    section_format.encode_record(section_format.RecordKind.UNIT, location) for location in LOCATIONS
]


def load_valid_records(section):
    return [
        record.load(Location)
        for record in section_format.parse_records(section)
        if isinstance(record, section_format.Record)
    ]


def test_format_1_unit_loads_completely():
    """A failure means that the format has changed: increment `VERSION` and add a migration."""
    unit = decode_json(FORMAT_1_JSON, Unit)
    assert format_unit(unit) == (DATA_DIRECTORY / "format_1.txt").read_text()
    (record,) = section_format.parse_records(
        section_format.encode_record(section_format.RecordKind.UNIT, unit)
    )
    assert serialize_value(record.load(Unit)) == serialize_value(unit)


@given(st.integers(0, 64))
def test_zero_padding_between_records_is_skipped(zeros):
    decoded_records = list(section_format.parse_records(bytes(zeros).join(RECORDS)))
    assert [record.load(Location) for record in decoded_records] == LOCATIONS


@given(st.integers(0, len(RECORDS[1]) - 1), st.integers(1, 255))
def test_corrupt_byte_leaves_other_records_readable(index, xor_mask):
    corrupt_record = bytearray(RECORDS[1])
    corrupt_record[index] ^= xor_mask
    decoded_records = load_valid_records(RECORDS[0] + corrupt_record + RECORDS[2])
    # A corrupted kind field may still be valid.
    assert decoded_records in (LOCATIONS[::2], LOCATIONS)


@given(st.integers(1, len(RECORDS[0]) - 1))
def test_truncated_record_leaves_next_record_readable(length):
    assert load_valid_records(RECORDS[0][:length] + RECORDS[1]) == [LOCATIONS[1]]


def test_unknown_format_version_is_reported():
    (corrupt_record,) = section_format.parse_records(RECORDS[0][:8] + b"\x63\0" + RECORDS[0][10:])
    assert "format 99" in corrupt_record.reason


@given(st.recursive(st.none() | st.integers() | st.sampled_from(["Unit", "x"]), st.lists))
def test_malformed_json_is_rejected(data):
    with pytest.raises(ValueError, match="not a valid Unit"):
        decode_json(data, Unit)


@pytest.mark.parametrize("version", range(1, section_format.VERSION + 1))
def test_object_of_each_format_is_optimized(version, working_directory):
    """Each `hooked_N.i` is the hooked source that the release with format N passed to the host
    compiler.
    """
    run_command("gcc", "-O2", "-w", "-c", DATA_DIRECTORY / f"hooked_{version}.i", "-o", "stored.o")
    assert section_format.MAGIC + bytes([version, 0]) in Path("stored.o").read_bytes()
    write_sources(create_c_main("scale(cells, a);", "void scale(int, double *);"))
    run_command("gcc", "main.c", "stored.o", "-o", "baseline")
    run_command("sdfg-cc", "-O2", *FORCED_OPTIONS, "main.c", "stored.o", "-o", "optimized")
    result = compare_runs()
    assert [region["threads"] for region in result.regions if region["region"] == "k.c:4"] == [5]
