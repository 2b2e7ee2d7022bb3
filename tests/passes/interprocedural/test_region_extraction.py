"""A region starts from the values that are known at its hook."""

from sdfg.ir.call_summaries import walk_hook_spans
from sdfg.passes.core.region import Machine, Settings
from sdfg.passes.interprocedural.region_extraction import RegionExtractor
from tests.passes.harness import HOST, format_part, lift_source
from tests.support.c_kernels import I

FILL = f"void fill(int n, double *a) {{ {I} a[i] = 0; }}"


def extract_first_region(source, **options):
    unit = lift_source(source)
    function = unit.functions[0]
    hook, statements = next(walk_hook_spans(function.body))
    settings = Settings(Machine(), HOST)
    return RegionExtractor(unit, **options).extract_region(function, hook, statements, settings)


def test_constant_argument_of_static_function_is_propagated_without_guard():
    region = extract_first_region(f"static {FILL} void run(double *a) {{ fill(8, a); }}")
    assert format_part(region, "body").startswith("n = 8\n")
    assert "guard" not in format_part(region, "prologue")


def test_constant_argument_of_exported_function_is_guarded():
    source = f"{FILL} void run(double *a) {{ fill(8, a); }}"
    region = extract_first_region(source, is_whole_program=True)
    assert format_part(region, "body").startswith("n = 8\n")
    assert format_part(region, "prologue") == "guard n == 8  # n has its link-time value 8\n"


def test_differing_arguments_stay_inputs():
    source = f"static {FILL} void run(double *a) {{ fill(8, a); fill(9, a); }}"
    assert "n" in {var.shown for var in extract_first_region(source).inputs}


def test_only_scalars_that_are_read_later_are_live_out():
    source = f"int count(int n) {{ int x = 0, y = 0; {I} {{ x += i; y += i; }} return x; }}"
    assert [var.shown for var in extract_first_region(source).live_out] == ["x"]
