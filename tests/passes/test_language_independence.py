"""An algorithm gets the same schedule in C and in Fortran."""

import re
from pathlib import Path

import pytest

from tests.support import c_kernels, fortran_kernels
from tests.support.c_kernels import I, J, K
from tests.support.programs import FORCED_OPTIONS

pytestmark = pytest.mark.usefixtures("working_directory")

INTERIOR_LOOP = "for (int {0} = 1; {0} < n - 1; {0}++)"
ALGORITHMS = {
    "matmul": (
        f"{J} {I} {K} c[j * n + i] += a[k * n + i] * b[j * n + k];",
        "do k = 1, n; do i = 1, n; do j = 1, n\n"
        "c(i, j) = c(i, j) + a(i, k) * b(k, j)\n end do; end do; end do",
        "map i_lane [vector]",
    ),
    "stencil in a time loop": (
        f"{K} {{ {INTERIOR_LOOP.format('j')} {INTERIOR_LOOP.format('i')}"
        " b[j * n + i] = (a[j * n + i - 1] + a[(j + 1) * n + i]) / 2;"
        f" {INTERIOR_LOOP.format('j')} {INTERIOR_LOOP.format('i')} a[j * n + i] = b[j * n + i]; }}",
        "do k = 1, n\n b(2:n - 1, 2:n - 1) = (a(:n - 2, 2:n - 1) + a(2:n - 1, 3:)) / 2\n"
        "a(2:n - 1, 2:n - 1) = b(2:n - 1, 2:n - 1)\n end do",
        "map j [threads]",
    ),
    "vertical sweep": (
        f"{I} for (int j = 1; j < n; j++) a[j * n + i] += a[(j - 1) * n + i] * b[j * n + i];",
        "do 1 j = 2, n\n do 1 i = 1, n\n 1 a(i, j) = a(i, j) + a(i, j - 1) * b(i, j)",
        "map i_strip [threads]",
    ),
}


def extract_schedule(run_kernel, code, name):
    """Run `code` with `run_kernel`, and return the generated region's loop headers and stores,
    without bounds or subscripts.
    """
    result, _ = run_kernel(code, options=(*FORCED_OPTIONS, f"--sdfg-save-temps={name}"))
    dump_path = max(Path(name).glob("k.*finish_entry.sdfg"), key=lambda path: path.stat().st_size)
    assert result.max_threads > 1
    body = dump_path.read_text().partition("\nbody\n")[2]
    matches = re.findall(r"(?m)^( *(?:map|loop) \w+).*?( \[\w+\])?$|^( *\w+)\[.* = ", body)
    return ["".join(groups) for groups in matches]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_schedule_is_independent_of_source_language(algorithm):
    c_code, fortran_code, expected = ALGORITHMS[algorithm]
    c_schedule = extract_schedule(c_kernels.run_kernel, c_code, "c")
    assert c_schedule == extract_schedule(fortran_kernels.run_kernel, fortran_code, "fortran")
    assert expected in map(str.strip, c_schedule)
