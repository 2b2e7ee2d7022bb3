"""The SVG rendering of an SDFG."""

from xml.etree import ElementTree

import pytest
from IPython.core.formatters import DisplayFormatter

import sdfg
from tests.support.smoothing import SMOOTH_C, build_optimized

pytestmark = pytest.mark.usefixtures("working_directory")


def test_sdfg_renders_as_svg_in_ipython():
    build_optimized(SMOOTH_C)
    mime_bundle, _ = DisplayFormatter().format(sdfg.load("optimized", "smooth"))
    texts = {
        text.strip() for text in ElementTree.fromstring(mime_bundle["image/svg+xml"]).itertext()
    }
    assert texts >= {"from", "to", "[i - 1][j]"}
