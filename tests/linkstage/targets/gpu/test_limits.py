"""Kernel launches respect device limits, and preserve the program's current context."""

import pytest

from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Location, Tasklet
from sdfg.linkstage.targets.gpu.kernels import KernelWriter
from sdfg.passes.core.region import Refusal
from sdfg.passes.offload.serial_kernels import build_serial_kernel
from tests.linkstage.targets.gpu.mock_driver import build_mock_driver
from tests.linkstage.targets.gpu.test_kernels import MATMUL, STENCIL, create_program
from tests.support.programs import build_offloaded

GRID_3D_PROGRAM = """\
#include <stdio.h>
#include <stdlib.h>
void fill(int nz, int ny, int nx, int (*a)[ny][nx]) {
  for (int k = 0; k < nz; k++)
    for (int j = 0; j < ny; j++)
      for (int i = 0; i < nx; i++) a[k][j][i] = a[k][j][i] * 3 + i + 5 * j + 7 * k;
}
int main(int argc, char **argv) {
  int nz = atoi(argv[1]), ny = atoi(argv[2]), nx = atoi(argv[3]);
  int *a = calloc((long)nz * ny * nx, sizeof *a);
  unsigned long hash = 0;
  fill(nz, ny, nx, (void *)a);
  for (volatile long i = 0; i < (long)nz * ny * nx; i++) hash = hash * 31 + a[i];
  printf("%lx\\n", hash);
}
"""
# This program selects its own context or device, and prints the current one between regions.
CONTEXT_SWITCH_PROGRAM = """\
#include <dlfcn.h>
#include <stdio.h>
static double a[5000];
int main(void) {
  void *library = dlopen("LIBRARY", RTLD_NOW);
  int (*set_current)(long) = dlsym(library, "SETTER");
  int (*get_current)(long *) = dlsym(library, "GETTER");
  static long current;
  for (int t = 0; t < 4; t++) {
    set_current(t);
    for (int u = 0; u < 3; u++) {
      for (int i = 0; i < 5000; i++) a[i] = a[i] / 2 + i;
      printf("%a\\n", a[70 + u]);
    }
    get_current(&current);
    printf("%ld\\n", current);
  }
}
"""


def install_mock_driver(directory, target, monkeypatch):
    for name, value in build_mock_driver(directory, target).items():
        monkeypatch.setenv(name, value)


def test_grids_with_extreme_aspect_ratio_run(build_for_gpu):
    compare_outputs = build_for_gpu({"main.c": GRID_3D_PROGRAM})
    for shape in ("300 1 1", "4300000 1 1"):
        assert compare_outputs(*shape.split()).sum_counter("runs") == 1


def test_launches_respect_driver_limits(working_directory, monkeypatch):
    install_mock_driver(working_directory, "cuda", monkeypatch)
    compare_outputs = build_offloaded("cuda", {"main.c": GRID_3D_PROGRAM})
    for shape in ("300 1 1", "300 2 1", "4300000 1 1"):
        assert compare_outputs(*shape.split()).sum_counter("runs") == 1
    monkeypatch.setenv("MOCK_MAX_THREADS", "96")
    assert compare_outputs("3", "50", "300").sum_counter("runs") == 1


def test_small_opencl_work_groups_run_untiled(working_directory, monkeypatch):
    compare_outputs = build_offloaded("opencl", create_program(f"{MATMUL} {STENCIL}"))
    for limit in ("48", "1"):
        monkeypatch.setenv("POCL_MAX_WORK_GROUP_SIZE", limit)
        assert compare_outputs("67").sum_counter("runs") > 0


@pytest.mark.parametrize(
    ("dialect", "library", "setter", "getter"),
    [
        ("cuda", "libcuda.so.1", "cuCtxSetCurrent", "cuCtxGetCurrent"),
        ("hip", "libamdhip64.so", "hipSetDevice", "hipGetDevice"),
    ],
)
def test_region_restores_current_context(
    working_directory, monkeypatch, dialect, library, setter, getter
):
    install_mock_driver(working_directory, dialect, monkeypatch)
    text = CONTEXT_SWITCH_PROGRAM.replace("LIBRARY", library).replace("SETTER", setter)
    assert (
        build_offloaded(dialect, {"main.c": text.replace("GETTER", getter)})().sum_counter("runs")
        == 12
    )


def test_kernel_with_too_many_parameters_is_refused(compilation):
    location = Location("main.c", 4, 1)
    body = tuple(Tasklet(Var("last"), Var(f"input{index}"), location) for index in range(520))
    with pytest.raises(Refusal, match="4176 bytes, above the limit of 4096"):
        KernelWriter(build_serial_kernel(body), frozenset()).emit_kernel(0)
