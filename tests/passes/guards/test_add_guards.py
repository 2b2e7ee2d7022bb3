"""The prologue checks the extents, overlap and no-wrap assumptions of the analyses."""

from tests.passes.harness import assert_pass_produces, assert_pass_refuses


def test_written_array_is_checked_for_overlap():
    code = "for (int i = 0; i < 100; i++) a[i] = b[i + 1];"
    expected = """
        b_first = 1
        b_last = 100
        a_first = 0
        a_last = 99
        disjoint = call sdfg_disjoint(2, b, 0, 0, 1, 1, b_first, b_last, 8, 0, 8, a, 1, 1, 1, 1, a_first, a_last, 8, 0, 8)
        guard disjoint  # no overlap or out-of-bounds subscript in a, b
        """  # noqa: E501
    assert_pass_produces(code, "add_guards", expected, part="prologue")


def test_assumption_becomes_guard():
    code = "for (unsigned i = 0; i < 100; i++) s += a[i + (unsigned)n];"
    expected = """
        low = n
        high = n + 99
        guard 1  # sizes and offsets are at most 2^48 in magnitude
        guard low > high || min(low, high) >= 0 && min(low, high) <= 4294967295 && (max(low, high) >= 0 && max(low, high) <= 4294967295)  # i + n fits in u32
        s = 0.0
        loop i in 0:100
          s = s + a[i + n]
        """  # noqa: E501
    assert_pass_produces(code, "add_guards", expected, part="all")


def test_subscript_beyond_its_row_is_refused():
    code = """
        double (*m)[8] = (void *)a;
        for (int i = 0; i < 8; i++)
          for (int j = 0; j < 9; j++) m[i][j] = 0;
        """
    expected = "2: the last subscript of m spans 0 to 8, but a row has 8 elements"
    assert_pass_refuses(code, "add_guards", expected)


def test_assumption_that_never_holds_is_refused():
    code = "for (int i = 0; i < 100; i++) a[(unsigned)i - 5u] = 0;"
    expected = "1: the assumption that i - 5 fits in u32 never holds"
    assert_pass_refuses(code, "add_guards", expected)
