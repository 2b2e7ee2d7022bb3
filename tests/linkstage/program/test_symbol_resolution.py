"""Lifted and unlifted objects link together, and a call is inlined only from the definition that
the linker selects.
"""

import os
from pathlib import Path

import pytest

from tests.support.programs import (
    compare_runs,
    read_report,
    require_tool,
    run_command,
    run_with_stats,
)
from tests.support.projects import (
    assert_inlined,
    compare_project,
    compile_objects,
    count_region_runs,
    create_c_main,
    get_compiler_command,
    write_sources,
)

pytestmark = pytest.mark.usefixtures("working_directory")

FOR_I = "for (int i = 0; i < n; i++)"
MAIN = create_c_main(f"{FOR_I} a[i] = bend(b[i]);", "double bend(double);")
STRONG_DEFINITION = {"bend.c": "double bend(double x) { return x * x + 1; }"}
ALTERNATIVE_DEFINITION = {"other.c": "double bend(double x) { return x - 5; }"}
WEAK_DEFINITION = {"weak.c": "__attribute__((weak)) double bend(double x) { return x * 7; }"}
LINKER_FLAGS = [f"-fuse-ld={name}" for name in ("bfd", "gold", "lld")]


def link_and_compare(files, *link_flags, prepare=lambda objects: objects):
    """Link `files` with `link_flags` as the baseline and as the optimized program, and compare
    their outputs. Return the last run and the report entry of main.c:1.

    `prepare` maps the object files to the link's inputs.
    """
    require_tool("ld.lld", "lld")
    write_sources(files)
    for use_wrapper, program in ((False, "baseline"), (True, "optimized")):
        run_command(
            *get_compiler_command(files, use_wrapper),
            *prepare(compile_objects(files, use_wrapper)),
            *link_flags,
            "-o",
            program,
        )
    return compare_runs(), read_report("optimized")["main.c:1"]


@pytest.mark.parametrize(
    "flags",
    [
        *LINKER_FLAGS,
        "-static",
        "-static-pie -fPIE",
        "-no-pie -fno-pie",
        "-flto",
        "-s",
        "-rdynamic",
        "-fvisibility=hidden",
        "-ffunction-sections -Wl,--gc-sections",
        "-ffunction-sections -fuse-ld=lld -Wl,--icf=all,--gc-sections",
    ],
)
def test_call_is_inlined_under_all_link_modes(flags):
    require_tool("ld.lld", "lld")
    assert_inlined(STRONG_DEFINITION | MAIN, sizes=(70,), flags=flags.split())


@pytest.mark.parametrize("linker", LINKER_FLAGS)
def test_strong_definition_overrides_weak_definition(linker):
    result, _ = link_and_compare(WEAK_DEFINITION | MAIN | STRONG_DEFINITION, linker)
    assert count_region_runs(result) == 1


def test_weak_definition_in_caller_file_is_overridden():
    main = {"main.c": WEAK_DEFINITION["weak.c"] + MAIN["main.c"]}
    assert count_region_runs(link_and_compare(main | STRONG_DEFINITION)[0]) == 1


def test_first_weak_definition_is_selected():
    second_definition = {"second.c": WEAK_DEFINITION["weak.c"].replace("7", "9")}
    assert count_region_runs(link_and_compare(second_definition | MAIN | WEAK_DEFINITION)[0]) == 1


@pytest.mark.parametrize("ar_mode", ["rc", "rcT"])
def test_only_extracted_archive_member_is_inlined(ar_mode):
    def create_archive(objects):
        run_command("ar", ar_mode, library := f"lib{objects[0]}.a", *objects[1:])
        return objects[0], library

    assert (
        count_region_runs(
            link_and_compare(
                MAIN | ALTERNATIVE_DEFINITION | STRONG_DEFINITION, prepare=create_archive
            )[0]
        )
        == 1
    )


def test_calls_are_inlined_after_relocatable_link():
    def merge_objects(objects):
        run_command("ld", "-r", *objects, "-o", "merged.o")
        return ["merged.o"]

    assert (
        count_region_runs(
            link_and_compare(WEAK_DEFINITION | MAIN | STRONG_DEFINITION, prepare=merge_objects)[0]
        )
        == 1
    )


@pytest.mark.parametrize("linker", LINKER_FLAGS)
def test_wrapped_function_is_not_bypassed(linker):
    wrapper = "double __real_bend(double); double __wrap_bend(double x) { return -__real_bend(x); }"
    _, entry = link_and_compare(
        MAIN | STRONG_DEFINITION | {"wrap.c": wrapper}, linker, "-Wl,--wrap=bend"
    )
    assert entry["reason"] == "it calls bend, which the linker wraps"


def test_defsym_alias_resolves_to_its_target():
    target_definition = {"other.c": ALTERNATIVE_DEFINITION["other.c"].replace("bend", "straight")}
    assert (
        count_region_runs(
            link_and_compare(
                MAIN | WEAK_DEFINITION | target_definition, "-Wl,--defsym=bend=straight"
            )[0]
        )
        == 1
    )


@pytest.mark.parametrize(
    ("compiler", "name", "text"),
    [
        ("gcc", "foreign.c", ALTERNATIVE_DEFINITION["other.c"]),
        ("g++", "foreign.cc", 'extern "C" ' + ALTERNATIVE_DEFINITION["other.c"]),
        ("gcc", "foreign.s", '.globl bend\nbend: ret\n.section .note.GNU-stack,"",%progbits'),
    ],
)
def test_unlifted_strong_definition_is_selected_and_reported(compiler, name, text):
    require_tool(compiler)
    write_sources({name: text})
    run_command(compiler, "-O2", "-c", name)
    main = create_c_main(f"{FOR_I} a[i] = bend(b[i]);\n{FOR_I} c[i] *= 2;", "double bend(double);")
    result, entry = link_and_compare(WEAK_DEFINITION | main, "foreign.o")
    assert entry["reason"] == "it calls bend, which was not lifted where it is defined"
    assert (count_region_runs(result), count_region_runs(result, 2)) == (0, 1)


def test_same_named_statics_remain_distinct():
    text = """
        static double gain = {0};
        static double helper(double x) {{ return x * gain + {0}; }}
        double bend{0}(double x) {{ return helper(x); }}
        void set{0}(double x) {{ gain = x; }}
        """
    files = {f"part{number}.c": text.format(number) for number in (1, 2)}
    declarations = "double bend1(double), bend2(double); void set2(double);"
    assert_inlined(
        files | create_c_main(f"set2(n);\n{FOR_I} a[i] = bend1(bend2(b[i]));", declarations), line=2
    )


def test_stores_to_statics_are_visible_under_lto():
    source = """
        static double last;
        double keep(double x) { return last = x * 2; }
        double kept(void) { return last; }
        """
    code = f"keep(1);\n{FOR_I} a[i] = keep(b[i]);\nc[0] = kept();"
    main = create_c_main(code, "double keep(double), kept(void);")
    assert_inlined({"keep.c": source} | main, line=2, flags=["-flto"])


def test_indirect_call_is_not_inlined_but_callee_is_optimized():
    library = """
        void each_row(int n, double *x, void (*visit)(int, double *)) {
          for (int row = 0; row < n; row++) visit(n, x + row * n);
        }
        """
    declarations = f"""
        void each_row(int, double *, void (*)(int, double *));
        static void twice(int n, double *x) {{ {FOR_I} x[i] *= 2; }}
        """
    main = create_c_main("twice(3, b);\neach_row(n, a, twice);", declarations)
    result, report = compare_project({"rows.c": library} | main)
    assert not report["rows.c:2"]["optimized"]
    assert result.sum_counter("runs") > 70


def test_ifunc_is_not_inlined():
    ifunc_source = """
        static double square(double x) { return x * x; }
        static void *choose(void) { return square; }
        double bend(double) __attribute__((ifunc("choose")));
        """
    _, entry = link_and_compare(WEAK_DEFINITION | MAIN | {"chosen.c": ifunc_source})
    assert (
        entry["reason"]
        == "it calls bend, which is an indirect function that is resolved at load time"
    )


def build_shared_libraries(*names):
    """Build a baseline and an optimized shared library for each of `names`, whose function `NAME`
    calls `NAME_bend` from another file.
    """
    for name in names:
        entry_function = f"void {name}(int n, double *x) {{ {FOR_I} x[i] = {name}_bend(x[i]); }}"
        files = {
            f"{name}.c": f"double {name}_bend(double); {entry_function}",
            f"{name}_bend.c": f"double {name}_bend(double x) {{ return x * x + {len(name)}; }}",
        }
        write_sources(files)
        for use_wrapper, directory in ((False, "baseline.d"), (True, "optimized.d")):
            os.makedirs(directory, exist_ok=True)
            objects = compile_objects(files, use_wrapper, "-fPIC")
            run_command(
                *get_compiler_command(files, use_wrapper),
                "-shared",
                *objects,
                "-o",
                f"{directory}/lib{name}.so",
            )


def run_with_libraries(names, *sources):
    calls = "".join(f"{name}(n * n, a);" for name in names)
    write_sources(create_c_main(calls, "".join(f"void {name}(int, double *);" for name in names)))
    for program in ("baseline", "optimized"):
        search_flags = (f"-L{program}.d", f"-Wl,-rpath,{Path(f'{program}.d').absolute()}")
        run_command(
            "gcc",
            "main.c",
            *sources,
            *search_flags,
            *(f"-l{name}" for name in names),
            "-o",
            program,
        )
    return compare_runs()


def test_two_optimized_shared_libraries_run_in_one_process():
    build_shared_libraries("first", "second")
    result = run_with_libraries(["first", "second"])
    assert {region["region"] for region in result.regions if region["runs"]} == {
        "first.c:1",
        "second.c:1",
    }


def test_symbol_interposition_triggers_fallback():
    build_shared_libraries("first")
    write_sources({"own.c": "double first_bend(double x) { return -x; }"})
    result = run_with_libraries(["first"], "own.c")
    assert (result.sum_counter("runs"), result.sum_counter("fallbacks")) == (0, 1)


def test_dlclose_is_safe_with_live_worker_threads():
    build_shared_libraries("first")
    code = """
        for (int round = 0; round < 3; round++) {
          void *library = dlopen("optimized.d/libfirst.so", RTLD_NOW);
          ((void (*)(int, double *))dlsym(library, "first"))(n * n, a);
          dlclose(library);
          usleep(2000);
        }
        """
    write_sources(create_c_main(code, "#include <dlfcn.h>\n#include <unistd.h>"))
    run_command("gcc", "main.c", "-o", "loader")
    result = run_with_stats("./loader")
    assert result.max_threads > 1
    assert result.output == run_command("./loader", SDFG_DISABLE=1)
