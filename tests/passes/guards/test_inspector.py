"""An inspector computes the extents of data-dependent subscripts in the prologue."""

from tests.passes.harness import assert_pass_produces, assert_pass_refuses
from tests.support.c_kernels import I, K


def test_inspector_keeps_only_statements_that_compute_subscripts():
    code = f"{I} {{ double x = 2 * b[i]; if (i != 3) a[rows[i]] = x; }}"
    expected = """
        loop i in 0:n
          if i != 3
            a_first = min(a_first, rows[i])
            a_last = max(a_last, rows[i])
        """
    assert_pass_produces(
        code, "add_guards", expected, part="inspector", is_numbered=True, prelude="long *rows;"
    )


def test_time_loop_is_inspected_once():
    code = f"{K} {I} a[rows[i]] = k;"
    expected = """
        if 0 < n
          loop i in 0:n
            a_first = min(a_first, rows[i])
            a_last = max(a_last, rows[i])
        """
    assert_pass_produces(
        code, "add_guards", expected, part="inspector", is_numbered=True, prelude="long *rows;"
    )


def test_overwritten_index_array_is_refused():
    code = f"""
        {I} {{
          a[p[i]] = 1;
          p[i + 1] = i;
        }}
        """
    expected = "2: the subscripts of a[p[i]] depend on p[i], which the region may overwrite"
    assert_pass_refuses(code, "add_guards", expected)


def test_inspector_is_threaded_and_vectorized():
    expected = """
        parts = max(min(64, max(n, 0)), 1)
        allocate b_last_parts, 512 bytes
          allocate b_first_parts, 512 bytes
            map part in 0:parts [threads]
              b_first = b_first
              b_last = b_last
              map i in floordiv(max(n, 0) * part, max(parts, 1)):floordiv(max(n, 0) * (part + 1), max(parts, 1)) [vector]
                b_first = min(b_first, rows[i])
                b_last = max(b_last, rows[i])
              b_first_parts[part] = b_first
              b_last_parts[part] = b_last
            loop part in 0:parts
              b_first = min(b_first, b_first_parts[part])
              b_last = max(b_last, b_last_parts[part])
        """  # noqa: E501
    code, prelude = f"{I} a[i] = b[rows[i]];", "long *rows;"
    assert_pass_produces(
        code, "schedule_inspector", expected, part="inspector", prelude=prelude, force=True
    )
