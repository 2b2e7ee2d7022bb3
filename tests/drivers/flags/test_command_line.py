"""Parsing of gcc command lines and response files."""

from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from sdfg.drivers.flags.command_line import Mode, format_response_file, parse_command_line
from sdfg.linkstage.support.options import UsageError


@pytest.mark.parametrize(
    ("line", "mode", "sources", "output"),
    [
        ("-c a.c b.cpp -I inc.c", Mode.COMPILE, ["a.c"], None),
        ("a.c b.o -oprog -MF deps.c", Mode.LINK, ["a.c"], "prog"),
        ("-x c a.txt -x none b.txt --output=p", Mode.LINK, ["a.txt"], "p"),
        ("-S -c a.c", Mode.OTHER, ["a.c"], None),
        ("-v", Mode.OTHER, [], None),
    ],
)
def test_parser_extracts_mode_sources_and_output(line, mode, sources, output):
    command = parse_command_line(line.split())
    assert (command.mode, [source.name for source in command.sources], command.output) == (
        mode,
        sources,
        output,
    )
    assert list(command.host_args) == line.split()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.text("a \t\n\\'\"é$", min_size=1), min_size=1))
def test_response_file_round_trips_arbitrary_arguments(working_directory, expected):
    Path("arguments").write_bytes(format_response_file(expected))
    assert [argument.name for argument in parse_command_line(["@arguments"]).arguments] == expected


def test_recursive_response_file_is_rejected(working_directory):
    Path("loop").write_text("@loop")
    with pytest.raises(UsageError, match="nested more than 50 deep"):
        parse_command_line(["@loop"])
