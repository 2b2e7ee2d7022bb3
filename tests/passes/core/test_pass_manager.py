"""The pass manager, the pipelines that it runs, and a region's target data."""

from dataclasses import dataclass, replace

import pytest

from sdfg.ir import build
from sdfg.ir.expressions import Const, Var
from sdfg.ir.nodes import Exit, HostCompilerInfo, Location, Tasklet
from sdfg.ir.validate import InvalidSDFG
from sdfg.passes import pipelines
from sdfg.passes.core.pass_manager import Pass, PassManager
from sdfg.passes.core.region import Machine, Refusal, Region, Settings
from sdfg.passes.core.tuning_parameters import TuningParameters
from sdfg.passes.symbolic import affine

LOCATION = Location("k.c", 1, 1)
HOST = HostCompilerInfo(vector_bytes=0, rounding_math=False, reads_fp_flags=False)


def create_empty_region(skipped_passes=()):
    settings = Settings(Machine(), HOST, tuning=TuningParameters(skip=skipped_passes))
    return Region((), LOCATION, frozenset(), frozenset(), settings)


def create_appending_pass(name, is_optional=False):
    """Return a pass that appends an assignment to the variable `name`."""

    def append_assignment(region):
        return replace(region, body=(*region.body, Tasklet(Var(name), build.ONE, LOCATION)))

    return Pass(name, append_assignment, is_optional)


def list_assigned_names(region):
    return [tasklet.target.name for tasklet in region.body]


def test_observer_receives_each_result_in_pipeline_order():
    history = []
    pass_manager = PassManager(
        observer=lambda name, region: history.append((name, list_assigned_names(region)))
    )
    pass_manager.run(create_empty_region(), tuple(map(create_appending_pass, "ab")))
    assert history == [("a", ["a"]), ("b", ["a", "b"])]


def test_tuning_skips_only_optional_passes():
    pipeline = (create_appending_pass("a", is_optional=True), create_appending_pass("b"))
    region = PassManager().run(create_empty_region(skipped_passes=("a", "b")), pipeline)
    assert list_assigned_names(region) == ["b"]


def test_extra_passes_follow_first_occurrence_in_every_run():
    pass_manager = PassManager({"a": tuple(map(create_appending_pass, "xy"))})
    pipeline = tuple(map(create_appending_pass, "aba"))
    for _ in range(2):
        region = pass_manager.run(create_empty_region(), pipeline)
        assert list_assigned_names(region) == list("axyba")


def test_extra_pass_runs_after_skipped_pass():
    pass_manager = PassManager({"a": [create_appending_pass("x")]})
    pipeline = (create_appending_pass("a", is_optional=True),)
    region = pass_manager.run(create_empty_region(skipped_passes=("a",)), pipeline)
    assert list_assigned_names(region) == ["x"]


def test_validation_error_names_the_pass():
    def add_dangling_exit(region):
        return replace(region, body=(Exit("missing_label", LOCATION),))

    with pytest.raises(InvalidSDFG, match="after public_name"):
        PassManager().run(create_empty_region(), (Pass("public_name", add_dangling_exit),))


def test_isl_operation_limit_refuses_region_and_resets_for_next_run(monkeypatch):
    def create_isl_pass(query_count):
        def query_isl(region):
            for value in range(query_count):
                affine.convert_expr(Const(value))
            return region

        return Pass("query_isl", query_isl)

    monkeypatch.setattr("sdfg.passes.core.pass_manager.MAX_ISL_OPERATIONS", 500)
    region = create_empty_region()
    with pytest.raises(Refusal, match="limit of 500 isl operations in the pass query_isl"):
        PassManager().run(region, (create_isl_pass(1000),))
    assert PassManager().run(region, (create_isl_pass(1),)) is region


def test_each_public_name_identifies_one_function():
    passes = {
        pass_
        for value in vars(pipelines).values()
        if isinstance(value, tuple)
        for pass_ in value
        if isinstance(pass_, Pass)
    }
    assert set(pipelines.CPU_REGION) < passes
    assert len({pass_.name for pass_ in passes}) == len({pass_.run for pass_ in passes})
    assert len({pass_.name for pass_ in passes}) == len(passes)


def test_pass_names_of_released_tuning_files_remain_optional():
    released_names = {
        *("block_eliminations", "tile_contractions", "split_at_pivot", "wavefronts"),
        *("buffer_terms", "fuse_loops", "peel_boundaries", "jam_lanes", "tile_time", "mask_loops"),
        *("filter_iterations", "gather_fields", "skip_idle_arms", "specialize_strides"),
        "mask_remainders",
    }
    assert released_names <= set(pipelines.OPTIONAL_PASSES)


def test_target_data_keeps_one_entry_per_class_and_omits_defaults():
    @dataclass(frozen=True)
    class MeshData:
        row_count: int = 0
        column_count: int = 0

    @dataclass(frozen=True)
    class RankData:
        rank_count: int = 1

    region = create_empty_region().update_target_data(MeshData, row_count=2)
    assert region.get_target_data(RankData) == RankData()
    region = region.update_target_data(RankData, rank_count=4)
    region = region.update_target_data(MeshData, column_count=3)
    assert region.target_data == {MeshData: MeshData(2, 3), RankData: RankData(4)}
    assert RankData not in region.update_target_data(RankData, rank_count=1).target_data
