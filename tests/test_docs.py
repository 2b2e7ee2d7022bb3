"""The commands on the tools' documentation pages run as written, and all links resolve."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.programs import PROJECT_ROOT, require_tool, run_command

pytestmark = pytest.mark.slow

PAGES = [
    PROJECT_ROOT / "README.md",
    PROJECT_ROOT / "CHANGELOG.md",
    *sorted(PROJECT_ROOT.glob("docs/*.md")),
]
# For each page, the text that its commands must print, or the files that they must write.
EXPECTED_OUTPUTS = {
    "verify": ("0 differ",),
    "measure": ("GFLOP/s", "trace.json", "profile.json"),
    "view": ("page.html", "loops.txt"),
    "steer": ("cannot parallelize i", "changed by tile_columns", "0 differ", "turn.sdfg"),
    "tune": ("other schedules", "schedules.toml"),
}


@pytest.mark.parametrize("page", EXPECTED_OUTPUTS)
def test_documented_commands_produce_expected_output(page, working_directory, monkeypatch):
    require_tool("make"), require_tool("gfortran")
    shutil.copytree(PROJECT_ROOT / "samples", "samples")
    text, output = (PROJECT_ROOT / "docs" / f"{page}.md").read_text(), b""
    for language, code in re.findall(r"(?ms)^```(sh|python)\n(.*?)^```", text):
        (script := working_directory / "block.py").write_text(code)
        output += run_command(*(("sh", "-e") if language == "sh" else (sys.executable,)), script)
        for directory in re.findall(r"(?m)^cd (.*)", code):
            monkeypatch.chdir(directory)
    for expected in EXPECTED_OUTPUTS[page]:
        assert Path(expected).is_file() or expected.encode() in output, expected


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_anchors_resolve(page):
    prose = re.sub(r"(?s)```.*?```|`[^`\n]*`", "", page.read_text())
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        text = (page.parent / (path or page.name)).read_text()
        titles = (
            re.sub(r"[^\w -]", "", heading.lower()) for heading in re.findall(r"(?m)^#+ (.*)", text)
        )
        assert not anchor or anchor in [title.replace(" ", "-") for title in titles], anchor


def test_sample_pass_has_under_30_lines():
    assert len((PROJECT_ROOT / "samples/own_pass/tile_columns.py").read_text().splitlines()) < 30
