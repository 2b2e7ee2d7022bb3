"""Each memlet gets a container, and one subscript for each dimension."""

from tests.passes.harness import assert_pass_produces, assert_pass_refuses
from tests.support.c_kernels import I, J


def test_flat_subscript_is_delinearized():
    code = f"{I} {J} a[(i + 1) * n + j] = b[j * n + i];"
    expected = """
        loop i in 0:n
          loop j in 0:n
            a[i + 1][j] = b[j][i]
        """
    assert_pass_produces(code, "find_containers", expected)


def test_last_element_of_row_stays_in_its_row():
    code = f"{I} a[i * n + n - 1] = a[i * n];"
    expected = """
        loop i in 0:n
          a[i][n - 1] = a[i][0]
        """
    assert_pass_produces(code, "find_containers", expected)


def test_data_dependent_pointer_is_refused():
    code = f"{I} {{ a += p[i]; *a = 0; }}"
    expected = "1: the pointer a is neither invariant nor an induction variable"
    assert_pass_refuses(code, "find_containers", expected)


def test_overwritten_row_pointer_is_refused():
    prelude = "double **rows;"
    code = f"{I} {{ rows[i + 1] = rows[0]; rows[i][0] = 1; }}"
    expected = "1: the pointer rows[i] may be overwritten in the region"
    assert_pass_refuses(code, "find_containers", expected, prelude=prelude)


def test_variant_stride_is_refused():
    code = f"{I} {{ double (*m)[i + 1] = (void *)a; {J} m[j][0] = 1; }}"
    expected = "1: a stride of m[j][0] is not invariant in the region"
    assert_pass_refuses(code, "find_containers", expected)
