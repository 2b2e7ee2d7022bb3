"""Loop versioning for expected strides."""

from dataclasses import replace

from sdfg.ir import build
from sdfg.ir.expressions import Const, Var
from sdfg.ir.walk import find_stores, rewrite_memlets
from sdfg.passes.cpu.vector.version_strides import version_strides
from tests.passes.harness import assert_pass_produces, assert_unchanged_by, optimize_kernel
from tests.support.c_kernels import I, J

ROWS = f"{I} {J} a[i * n + j] = 1;"
SYMBOLIC_STRIDE = build.expect_value(Var("stride"), 8)


def version_symbolic_strides(region):
    """Give each access the stride of a Fortran assumed-shape array, and then run the pass."""

    def replace_stride(memlet):
        return replace(
            memlet, path=(*memlet.path[:-1], replace(memlet.path[-1], stride=SYMBOLIC_STRIDE))
        )

    return version_strides(replace(region, body=rewrite_memlets(region.body, replace_stride)))


def test_only_version_for_expected_stride_is_vectorized():
    expected = """
        map i in 0:n [threads]
          if usually(stride, 8) == 8
            map j in 0:n [vector]
              a[i][j] = 1.0
          else
            loop j in 0:n
              a[i][j] = 1.0
        """
    assert_pass_produces(ROWS, version_symbolic_strides, expected, after="vectorize_loops")


def test_only_vector_version_has_constant_stride():
    region = optimize_kernel(ROWS, version_symbolic_strides, after="vectorize_loops")
    strides = [store.indices[-1].stride for store in find_stores(region.body)]
    assert strides == [Const(8), SYMBOLIC_STRIDE]


def test_constant_strides_need_no_version():
    assert_unchanged_by(ROWS, "specialize_strides")
