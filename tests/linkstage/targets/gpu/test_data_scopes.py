"""Arrays stay device-resident through time loops, and are synchronized for every host access."""

import os

import pytest

from tests.linkstage.targets.gpu import random_time_loops
from tests.support.programs import read_report

pytestmark = pytest.mark.slow

C_LOOP = """\
#include <stdio.h>
#include <time.h>
int atoi(const char *);
void smooth(int, const double *, double *), age(void);
static double a[5000] = {[77] = 1}, b[5000];
int main(int argc, char **argv) {
  int steps = atoi(argv[1]);
  for (int t = 0; t < steps; t++) {
    smooth(5000, a, b);
    age();
    HOST
    smooth(5000, b, a);
  }
  printf("%a\\n", a[78]);
}
"""
FORTRAN_FIELDS = """\
module fields
  real(8), allocatable :: u(:, :), v(:, :)
contains
  subroutine relax()
    integer :: i, j
    do j = 2, size(u, 2) - 1
      do i = 2, size(u, 1) - 1
        v(i, j) = (u(i - 1, j) + u(i + 1, j) + u(i, j - 1) + u(i, j + 1)) / 4
      end do
    end do
  end subroutine
end module
"""
FORTRAN_LOOP = """\
program main
  use fields
  character(9) :: argument
  integer :: step, steps
  real(8) :: now
  call get_command_argument(1, argument)
  read (argument, *) steps
  allocate (u(70, 70), v(70, 70), source=0d0)
  u(30, 30) = 1
  do step = 1, steps
    call relax()
    call cpu_time(now)
    HOST
    u = v
  end do
  print *, u(31, 31), u(31, 30)
end program
"""


def create_c_time_loop(statement):
    return {"main.c": C_LOOP.replace("HOST", statement), "kernels.c": random_time_loops.KERNELS}


def create_fortran_time_loop(statement):
    return {"fields.f90": FORTRAN_FIELDS, "main.f90": FORTRAN_LOOP.replace("HOST", statement)}


@pytest.mark.parametrize(
    ("files", "upload_bytes", "download_bytes"),
    [
        (create_c_time_loop('printf("step %d\\n", t);'), 0, 0),
        (create_c_time_loop('printf("%a\\n", b[77]);'), 0, 8),
        (create_c_time_loop('b[70 + t] += 1; puts("");'), 8, 8),
        (create_c_time_loop("if (t == 1) fwrite(b + 77, 8, 1, stdout);"), 0, 0),
        (
            create_c_time_loop("{ struct timespec now; clock_gettime(CLOCK_MONOTONIC, &now); }"),
            0,
            0,
        ),
        (create_c_time_loop("fwrite(b + 70, sizeof *b, 30, stdout);"), 0, 240),
        (
            create_c_time_loop("for (int i = 2; i < 3000; i++) b[i] += b[i - 1] / 4; clock();"),
            23992,
            23992,
        ),
        (
            create_c_time_loop(
                '{ double total(int, const double *), x; x = total(2000, b); printf("%a", x); }'
            ),
            0,
            16000,
        ),
        (create_fortran_time_loop("print *, v(50:11:-1, 30)"), 0, 320),
        (create_fortran_time_loop("write (7) v(:, 29:30)"), 0, 1120),
        (create_fortran_time_loop("print *, 'step', step"), 0, 0),
        (create_fortran_time_loop("write (6, '(a, es25.17)') 'probe', v(31, 30)"), 0, 8),
        (create_fortran_time_loop("if (step == 2) print *, v(:, 30)"), 0, 0),
    ],
)
def test_time_step_transfers_only_host_accessed_bytes(
    build_for_gpu, files, upload_bytes, download_bytes
):
    compare_outputs = build_for_gpu(files)
    short_run, long_run = compare_outputs("3"), compare_outputs("13")
    assert long_run.sum_counter("runs") >= short_run.sum_counter("runs") + 20
    assert (
        long_run.sum_counter("bytes_to_device") - short_run.sum_counter("bytes_to_device")
        == 10 * upload_bytes
    )
    assert (
        long_run.sum_counter("bytes_to_host") - short_run.sum_counter("bytes_to_host")
        == 10 * download_bytes
    )


def test_report_gives_cause_of_each_transfer(build_for_gpu):
    build_for_gpu(
        create_c_time_loop('printf("%a\\n", b[77]); if (t == 1) fputs((char *)b, stdout);')
    )
    report = read_report("optimized")
    scope_remark, element_remark, flush_remark = report["main.c:8"]["scope"]
    assert scope_remark == "keeps arrays on the device"
    assert element_remark == "one element is copied: the host uses b[77] (at main.c:11)"
    assert flush_remark.startswith("all arrays are evicted from the device: it calls fputs")
    assert report["kernels.c:2"]["transfers"] == ["from in", "to in and out"]


def test_report_names_host_access_that_prevents_data_scope(build_for_gpu):
    compare_outputs = build_for_gpu(
        create_c_time_loop('double probe = b[70 + t]; printf("%a\\n", probe);')
    )
    assert compare_outputs("9").sum_counter("runs") > 0
    assert (
        "the host uses b[70 + t] (at main.c:11)"
        in read_report("optimized")["main.c:8"]["scope"][-1]
    )


@pytest.mark.parametrize("seed", range(*map(int, os.environ.get("SEEDS", "0:4").split(":"))))
def test_random_time_loop_matches_baseline(build_for_gpu, seed):
    assert build_for_gpu(random_time_loops.generate_program(seed))().sum_counter("runs") > 0


def test_report_names_call_that_prevents_data_scope(build_for_gpu):
    files = create_c_time_loop("")
    files["main.c"] = files["main.c"].replace("smooth(5000, a, b);", "logged(a, b);")
    files["main.c"] = files["main.c"].replace("age();", "").replace("smooth(5000, b, a);", "")
    files["main.c"] = files["main.c"].replace("age(void)", "logged(double *, double *)")
    files["kernels.c"] += """int puts(const char *); void *getenv(const char *);
    void logged(double *a, double *b) { smooth(5000, a, b); puts(getenv("PATH")); }"""
    assert build_for_gpu(files)("2").sum_counter("runs") == 2
    (line,) = read_report("optimized")["main.c:8"]["scope"]
    assert line.startswith(
        "arrays are copied back after each region: it calls logged, where it calls"
    )
