"""Each compilation has its own names and isl context, and releases them when it ends."""

import gc
import weakref
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import sdfg
from sdfg.ir.nodes import Loop
from sdfg.ir.walk import find_nodes
from sdfg.passes.core.compilation import Compilation, enter_compilation, get_compilation
from sdfg.passes.core.region import create_variable
from sdfg.passes.symbolic import affine

N = sdfg.symbol("N")


@pytest.fixture
def compilation():
    """Override the directory's fixture, so that no compilation is active."""


@pytest.fixture
def started_compilations(monkeypatch):
    """Collect a weak reference to each compilation that starts."""
    references, initialize = [], Compilation.__init__

    def record_compilation(self):
        initialize(self)
        references.append(weakref.ref(self))

    monkeypatch.setattr(Compilation, "__init__", record_compilation)
    return references


def scale_matrix(a: sdfg.f64[N, N]):
    for i in range(N):
        for j in range(N):
            a[i, j] *= 2


def test_fresh_name_requires_active_compilation():
    with pytest.raises(RuntimeError, match="no compilation is active"):
        create_variable("i")


def test_fresh_names_sort_by_creation_and_restart_in_each_compilation():
    @enter_compilation()
    def create_names():
        return [create_variable("i").name for _ in range(12)]

    names = create_names()
    assert names == sorted(set(names)) == create_names()


def test_nested_scope_joins_active_compilation():
    with enter_compilation() as outer:
        with enter_compilation() as inner:
            assert inner is outer
        assert get_compilation() is outer


def test_threads_share_neither_isl_parameters_nor_operation_limit():
    barrier = Barrier(2, timeout=60)

    @enter_compilation()
    def analyze_variables(names, operation_limit):
        variables = {name: create_variable(name) for name in "nm"}
        for name in names:  # Equal variables get different parameter names in the two threads.
            affine.convert_expr(variables[name])
        get_compilation().limit_isl_operations(operation_limit)
        barrier.wait()
        if any(get_compilation().is_isl_limit_exceeded() for _ in range(10)):
            return None
        return {
            x.shown for x in affine.collect_parameters(affine.build_less_than(*variables.values()))
        }

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(analyze_variables, ("nm", "mn"), (1, 0))) == [None, {"n", "m"}]


def test_later_transformation_reuses_no_name():
    original = sdfg.build(scale_matrix)
    tiled = original.with_body(original.tile("i", size=8).body).tile("i", size=2)
    indices = [loop.index for loop in find_nodes(tiled.body, Loop)]
    assert len(set(indices)) == len(indices) == 4
    matrix = np.ones((11, 11))
    tiled.optimize().compile()(matrix)
    assert (matrix == 2).all()


def test_kernels_compiled_in_threads_release_their_compilations(started_compilations):
    def run_kernel(dtype):
        return sdfg.kernel(lambda x: x[1:] + x[:-1])(np.ones(9, dtype)).sum()

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run_kernel, ("f4", "i8"))) == [16, 16]
    gc.collect()
    assert [reference() for reference in started_compilations] == [None, None]
