"""The default thread count, on mock systems and under OpenMP thread binding."""

import os
from pathlib import Path

import pytest

from sdfg.linkstage.targets.cpu.hook_table import create_support_sources
from sdfg.linkstage.toolchain.compile_sources import save_sources
from tests.support.programs import FORCED_OPTIONS, run_command, run_with_stats

MOCKED_FUNCTIONS = ("open", "getppid", "sysconf", "sched_getaffinity")
CGROUP_V2 = {
    "proc/self/cgroup": "0::/jobs/job_7/step\n",
    "proc/self/mountinfo": f"1 0 0:1 / / rw - overlay overlay lowerdir={'x' * 5000}\n"
    "2 1 0:2 / /cgroup rw shared:9 - cgroup2 cgroup2 rw\n",
    "cgroup/jobs/job_7/step/cpu.max": "max 100000\n",
}
CGROUP_V1 = {
    "proc/self/cgroup": "5:cpuset:/other\n4:cpu,cpuacct:/pod/container/task\n0::/\n",
    "proc/self/mountinfo": "2 1 0:2 / /cgroup/cpuset rw - cgroup cgroup rw,cpuset\n"
    "3 1 0:3 /pod /cgroup/cpu rw - cgroup cgroup rw,cpu,cpuacct\n",
    "cgroup/cpu/container/task/cpu.cfs_quota_us": "-1\n",
    "cgroup/cpu/container/cpu.cfs_quota_us": "150000\n",
    "cgroup/cpu/container/cpu.cfs_period_us": "50000\n",
}
NESTED_QUOTAS = {
    "cgroup/jobs/job_7/cpu.max": "1200000 100000\n",
    "cgroup/jobs/cpu.max": "550000 100000\n",
}
SIBLING_PROCESSES = {"proc/100/task/100/children": "201 202 203 204 "}
WRAPPER_SCRIPT = {"proc/100/environ": "A=1\0MPI_LOCALNRANKS=4\0", "proc/100/status": "PPid:\t90\n"}
FOUR_RANKS = {"MPI_LOCALNRANKS": 4}
SLURM = {"SLURM_STEP_TASKS_PER_NODE": "16(x2),4,2"}
CASES = {
    "all CPUs": (64, {}, {}),
    "affinity mask": (6, {}, {"MASK_0": "2-7"}),
    "explicit count": (9, CGROUP_V1, {"OMP_NUM_THREADS": "9,2"}),
    "ancestor's quota, version 2": (6, CGROUP_V2 | NESTED_QUOTAS, {}),
    "ancestor's quota, version 1": (3, CGROUP_V1, {}),
    "quota shared by ranks": (3, CGROUP_V2 | NESTED_QUOTAS, {"MPI_LOCALNRANKS": 2}),
    "Open MPI": (8, {}, {"OMPI_COMM_WORLD_LOCAL_SIZE": 8}),
    "Hydra inside a Slurm step": (16, {}, FOUR_RANKS | {"SLURM_STEP_TASKS_PER_NODE": 1}),
    "MVAPICH": (32, {}, {"MV2_COMM_WORLD_LOCAL_SIZE": 2}),
    "PALS": (5, {}, {"PALS_LOCAL_SIZE": 12}),
    "Slurm, repeated count": (4, {}, SLURM | {"SLURM_NODEID": 1}),
    "Slurm, later node": (16, {}, SLURM | {"SLURM_NODEID": 2}),
    "Slurm, part of a node": (4, {}, SLURM | {"SLURM_NODEID": 3, "SLURM_CPUS_ON_NODE": 8}),
    "more ranks than CPUs": (1, {}, {"PALS_LOCAL_SIZE": 128}),
    "malformed count": (64, {}, {"SLURM_STEP_TASKS_PER_NODE": "(x,"}),
    "bound ranks": (8, SIBLING_PROCESSES, FOUR_RANKS | {"MASK_0": "0-7", "MASK_201": "0-7"}),
    "mask inherited from launcher": (2, {}, FOUR_RANKS | {"MASK_0": "0-7", "MASK_100": "0-7"}),
    "mask shared by two ranks": (
        4,
        SIBLING_PROCESSES,
        FOUR_RANKS | {"MASK_0": "0-7", "MASK_201": "0-7", "MASK_202": "0-7"},
    ),
    "bound wrapper script": (8, WRAPPER_SCRIPT, FOUR_RANKS | {"MASK_0": "0-7", "MASK_100": "0-7"}),
    "bound launcher": (8, {}, FOUR_RANKS | {"MASK_0": "8-15", "MASK_100": "0-0"}),
    "cpuset shared by ranks": (
        3,
        CGROUP_V2 | {"cgroup/jobs/job_7/cpuset.cpus.effective": "0-10,20\n"},
        FOUR_RANKS | {"MASK_0": "0-11"},
    ),
}


@pytest.fixture(scope="module")
def mock_program(tmp_path_factory):
    directory = tmp_path_factory.mktemp("mock")
    sources = create_support_sources([], [], [], b"")
    save_sources(sources, directory)
    files = (Path(__file__).parent / "programs" / "mock_system.c", *directory.glob("*.c"))
    flags = (*sources[0].flags, "-U_FORTIFY_SOURCE", f"-I{directory}")
    wrap_flags = (f"-Wl,--wrap={name}" for name in MOCKED_FUNCTIONS)
    run_command("gcc", *flags, *files, *wrap_flags, "-o", directory / "mock", "-lm")
    return directory / "mock"


def write_files(files):
    for name, text in files.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


@pytest.mark.parametrize(("expected", "files", "environment"), CASES.values(), ids=CASES)
def test_default_thread_count_respects_system_limits(
    mock_program, working_directory, expected, files, environment
):
    write_files(files)
    assert int(run_command(mock_program, **environment)) == expected


@pytest.mark.parametrize(("megabytes", "expected_threads"), [(1, 64), (20, 4), (100, 1), (200, 0)])
def test_reservation_stays_below_cgroup_memory_limit(
    mock_program, working_directory, megabytes, expected_threads
):
    limits = {
        "cgroup/jobs/memory.max": f"{300 << 20}\n",
        "cgroup/jobs/memory.stat": f"anon {100 << 20}\nfile {200 << 20}\n",
    }
    write_files(CGROUP_V2 | limits)
    assert int(run_command(mock_program, str(megabytes << 20))) == expected_threads


BOUND_PROGRAM = r"""
#define _GNU_SOURCE
#include <dirent.h>
#include <omp.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>
static double values[100000];
int main(void) {
  cpu_set_t mask;
  sched_getaffinity(0, sizeof mask, &mask);
  printf("%d %d", omp_get_proc_bind() != 0, CPU_COUNT(&mask));
  for (int i = 0; i < 100000; i++) values[i] = 1 / (i + 0.5);
  DIR *threads = opendir("/proc/self/task");
  for (struct dirent *entry; (entry = readdir(threads));) {
    const int thread = atoi(entry->d_name);
    if (thread && thread != getpid() && !sched_getaffinity(thread, sizeof mask, &mask))
      printf(" %d", CPU_COUNT(&mask));
  }
  return values[1] == 0;
}
"""


def test_workers_do_not_inherit_binding_of_main_thread(working_directory):
    Path("main.c").write_text(BOUND_PROGRAM)
    run_command("sdfg-cc", "-O2", *FORCED_OPTIONS, "main.c", "-lgomp")
    expected_threads = run_with_stats("./a.out", thread_count="").max_threads
    result = run_with_stats("./a.out", thread_count="", OMP_PROC_BIND="true")
    worker_mask_sizes = [len(os.sched_getaffinity(0))] * (expected_threads - 1)
    assert result.max_threads == expected_threads
    assert list(map(int, result.output.split())) == [1, 1, *worker_mask_sizes]
