"""Memory accesses outside the grids move into single-thread kernels; control stays on the host."""

import re
from textwrap import dedent

from tests.passes.harness import assert_pass_produces, format_part, run_pass
from tests.support.c_kernels import I

TIME_LOOP = "for (int t = 0; t < n; t++)"


def test_store_between_grids_becomes_a_serial_kernel():
    assert_pass_produces(
        f"{TIME_LOOP} {{ a[0] = a[t]; {I} b[i] += a[i]; }}",
        "form_kernels",
        """
        loop t in 0:n
          map one thread in 0:1 [grid]
            a[0] = a[t]
          map i in 0:n [grid]
            b[i] = b[i] + a[i]
        """,
        target="opencl",
    )


def test_branch_around_a_grid_gets_its_condition_from_a_kernel():
    assert_pass_produces(
        f"{TIME_LOOP} if (a[t] > 0) {I} a[i] -= 1;",
        "form_kernels",
        """
        loop t in 0:n
          map one thread in 0:1 [grid]
            loaded = a[t] > 0.0
          if loaded
            map i in 0:n [grid]
              a[i] = a[i] - 1.0
        """,
        target="opencl",
    )


def test_exit_from_a_serial_kernel_is_taken_by_the_host():
    code = f"{TIME_LOOP} while (a[t] > 0) {I} a[i] -= 1;"
    expected = """\
        loop t in 0:n
          block done
            while 1
              map one thread in 0:1 [grid]
                jump = -1
                block end
                  if !(a[t] > 0.0)
                    jump = 0
                    exit end
              if jump == 0
                exit done
              map i in 0:n [grid]
                a[i] = a[i] - 1.0
        """
    text = format_part(run_pass(code, "form_kernels", target="opencl").after, "body")
    assert re.sub(r"#_\d+", "", text) == dedent(expected)
