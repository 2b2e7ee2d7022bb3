"""Calls across files and languages are inlined, under every argument-passing convention."""

import pytest

from tests.support.programs import compare_runs, read_report, run_command, run_unchecked
from tests.support.projects import (
    assert_inlined,
    collect_remarks,
    compare_project,
    compile_objects,
    count_region_runs,
    create_c_main,
    create_fortran_main,
    get_compiler_command,
    write_sources,
)

pytestmark = pytest.mark.usefixtures("working_directory")

FOR_I = "for (int i = 0; i < n; i++)"
SCALE_ROUTINE = """
    subroutine scale(n, s, x)
      real(8) :: s, x(*)
      do i = 1, n
        x(i) = s * x(i) + i
      end do
    end
    """
# A BLAS-style routine: a character option, argument checks, and an error exit.
BLAS_STYLE_FILES = {
    "update.f": """\
C     C := C + A*B, or with the transpose of A.
      SUBROUTINE UPDATE(TRANS, M, N, K, A, LDA, B, LDB, C, LDC)
      CHARACTER TRANS
      DOUBLE PRECISION A(LDA,*), B(LDB,*), C(LDC,*)
      LOGICAL SAME, PLAIN
      PLAIN = SAME(TRANS, 'N')
      INFO = 0
      IF (.NOT.PLAIN .AND. .NOT.SAME(TRANS, 'T')) THEN
         INFO = 1
      ELSE IF (M .LT. 0) THEN
         INFO = 2
      END IF
      IF (INFO .NE. 0) THEN
         CALL FAIL('UPDATE', INFO)
         RETURN
      END IF
      IF (M .EQ. 0 .OR. N .EQ. 0) RETURN
      DO 10 J = 1, N
         DO 10 L = 1, K
            DO 10 I = 1, M
               IF (PLAIN) THEN
                  C(I,J) = C(I,J) + A(I,L)*B(L,J)
               ELSE
                  C(I,J) = C(I,J) + A(L,I)*B(L,J)
               END IF
   10 CONTINUE
      END
""",
    "errors.f90": """
        logical function same(a, b)
          character :: a, b
          same = a == b .or. ichar(a) - 32 == ichar(b)
        end
        subroutine fail(name, info)
          character(*) :: name
          print *, name, info
        end
        """,
}


def test_scalar_callee_is_vectorized_in_caller_loop():
    callee = {"point.c": "double bend(double x) { return x > 0 ? x * x : -x; }"}
    main = create_c_main(f"{FOR_I} a[i] = bend(b[i]);", "double bend(double);")
    assert assert_inlined(callee | main, "vectorized")["inlines"] == ["bend"]


def test_vector_routines_are_fused_and_temporary_is_contracted():
    routines = f"""
        void square(int n, double *x, double *y) {{ {FOR_I} y[i] = x[i] * x[i]; }}
        void add(int n, double *x, double *y) {{ {FOR_I} y[i] += x[i]; }}
        """
    code = """
        double *t = malloc(cells * sizeof *t);
        for (int step = 0; step < 3; step++) { square(cells, b, t); add(cells, t, a); }
        """
    main = create_c_main(
        code, "void square(int, double *, double *), add(int, double *, double *);"
    )
    assert_inlined({"vector.c": routines} | main, "fused", "contracted t", line=2)


@pytest.mark.parametrize(
    "reader", ["c[0] = t[cells - 1];", "keep(t); c[0] = kept();", "c[0] = (t + 1)[1];"]
)
def test_live_out_temporary_keeps_its_values(reader):
    routines = f"""
        void square(int n, double *x, double *y) {{ {FOR_I} y[i] = x[i] * x[i]; }}
        void add(int n, double *x, double *y) {{ {FOR_I} y[i] += x[i]; }}
        static double *volatile saved;
        void keep(double *x) {{ saved = x; }}
        double kept(void) {{ return saved[3]; }}
        """
    code = f"""
        double *t = malloc(cells * sizeof *t);
        for (int step = 0; step < 3; step++) {{ square(cells, a, t); add(cells, t, a); }}
        {reader}
        """
    declarations = (
        "void square(int, double *, double *), add(int, double *, double *), keep(double *);"
    )
    main = create_c_main(code, declarations + "double kept(void);")
    assert_inlined({"vector.c": routines} | main, "fused", line=2)


def test_time_loop_over_sweep_and_copy_is_time_tiled():
    routines = """
        subroutine sweep(n, u, v)
          real(8) :: u(n, n), v(n, n)
          v(2:n-1, 2:n-1) = (u(:n-2, 2:n-1) + u(3:, 2:n-1) + u(2:n-1, :n-2) - u(2:n-1, 3:)) / 3
        end
        subroutine copy(n, v, u)
          real(8) :: u(n, n), v(n, n)
          u = v
        end
        """
    main = create_fortran_main("do it = 1, 7\n call sweep(n, a, b)\n call copy(n, b, a)\nend do")
    assert_inlined({"grid.f90": routines} | main, "tiled in time", "threaded")


@pytest.mark.parametrize(
    "update",
    [
        "axpy(n, b[i * n + j], a + j * n, c + i * n);",
        "c[i * n + j] = dot(n, a + i * n, b + j * n);",
    ],
)
def test_loops_over_axpy_and_dot_are_tiled_as_matmul(update):
    routines = f"""
        void axpy(int n, double s, double *x, double *y) {{ {FOR_I} y[i] += s * x[i]; }}
        double dot(int n, double *x, double *y) {{
          double s = 0; {FOR_I} s += x[i] * y[i]; return s;
        }}
        """
    declarations = (
        "void axpy(int, double, double *, double *); double dot(int, double *, double *);"
    )
    main = create_c_main(f"{FOR_I} for (int j = 0; j < n; j++) {update}", declarations)
    assert_inlined({"vector.c": routines} | main, "tiled", "threaded")


@pytest.mark.parametrize("storage_class", ["", "static"])
def test_global_scratch_array_is_privatized_with_copy_out(storage_class):
    routines = f"""
        {storage_class} double scratch[99], first;
        void mirror(int n, double *x) {{
          first = x[0];
          {FOR_I} scratch[i] = x[i] + first;
          {FOR_I} x[i] = scratch[n - 1 - i];
        }}
        void show(void) {{ printf("%a %a\\n", scratch[0], first); }}
        """
    main = create_c_main(
        f"{FOR_I} mirror(n, a + i * n);\nshow();", "void mirror(int, double *), show();"
    )
    assert_inlined({"mirror.c": routines} | main, "threaded", "private scratch")


def test_callee_heap_array_is_privatized():
    routine = f"""
        int mirror(int n, double *x) {{
          double *t = malloc(n * sizeof *t);
          if (!t) return 1;
          {FOR_I} t[i] = x[i];
          {FOR_I} x[i] = t[n - 1 - i];
          free(t);
          return 0;
        }}
        """
    main = create_c_main(f"{FOR_I} mirror(n, a + i * n);", "int mirror(int, double *);")
    assert_inlined({"mirror.c": routine} | main, "threaded")


@pytest.mark.parametrize(
    "arguments",
    [
        "n, b(1, j), a(1, j)",  # Sequence association.
        "n, 2d0, a(:, j)",
        "n - 1, 2d0, a(2:, j)",
        "n, 2d0, a(j, :)",  # The next two sections need copy-in and copy-out.
        "(n + 1) / 2, 2d0, a(::2, j)",
        "n, dble(j), a(n:1:-1, j)",
    ],
)
def test_call_with_array_section_argument_is_inlined(arguments):
    main = create_fortran_main(f"do j = 1, n\n call scale({arguments})\nend do")
    assert_inlined({"scale.f90": SCALE_ROUTINE} | main, "threaded")


def test_module_procedure_with_assumed_shape_and_optional_is_inlined():
    module = """
        module physics
          real(8), allocatable :: weight(:)
          real(8), private :: bias = 0.5d0
          integer :: calls = 0
        contains
          subroutine relax(x, y, rate)
            real(8), intent(inout) :: x(0:)
            real(8), intent(in) :: y(:)
            real(8), intent(in), optional :: rate
            x = x + weight * y + bias
            if (present(rate)) x(0) = rate
            calls = calls + 1
          end subroutine
        end module
        """
    code = """
        allocate (weight(-2:n - 3), source=1.5d0)
        do j = 1, n
          call relax(a(j, :), b(:, j))
          call relax(y=b(j, :), x=c(:, j), rate=2d0)
        end do
        print *, calls
        """
    assert_inlined({"physics.f90": module} | create_fortran_main(code, uses="use physics"), line=2)


@pytest.mark.parametrize(
    ("block", "members"),
    [("/state/", "both(2), offsets(99)"), ("", "both(2), offsets(99)"), ("", "both(101)")],
)
def test_common_block_aliases_under_different_member_names(block, members):
    routine = f"""
        subroutine shift(n, x)
          real(8) :: x(n), pair(2), table(99)
          common {block} pair, table
          x = x * pair(2) + table(:n)
          pair(1) = x(1)
        end
        """
    declarations = f"real(8) :: both, offsets\ncommon {block} {members}"
    code = """
        both = 0.25d0
        do j = 1, n
          both(2) = j
          call shift(n, a(1, j))
          b(1, j) = both(1)
        end do
        """
    assert_inlined({"shift.f90": routine} | create_fortran_main(code, declarations), line=2)


def test_fortran_calls_c_through_bind_c():
    routine = f"""
        double gain = 1;
        void blend(int n, const double *s, double *x) {{ {FOR_I} x[i] = x[i] * gain + *s; }}
        """
    module = """
        module c_side
          use iso_c_binding
          real(c_double), bind(c, name="gain") :: factor
          interface
            subroutine mix(n, s, x) bind(c, name="blend")
              import
              integer(c_int), value :: n
              real(c_double) :: s, x(*)
            end subroutine
          end interface
        end module
        """
    code = "factor = 3\ndo j = 1, n\n call mix(n, b(j, j), a(:, j))\nend do"
    files = {"blend.c": routine, "c_side.f90": module} | create_fortran_main(
        code, uses="use c_side"
    )
    assert_inlined(files, "threaded", line=2, flags=["-fcommon"])


def test_c_calls_fortran_by_reference():
    declarations = "void scale_(int *, double *, double *);"
    main = create_c_main(f"{FOR_I} {{ int m = n; scale_(&m, b + i, a + i * n); }}", declarations)
    assert_inlined({"scale.f90": SCALE_ROUTINE} | main, "threaded")


@pytest.mark.parametrize("option", ["'N'", "'transposed'"])
def test_submatrix_call_with_argument_checks_is_threaded(option):
    code = f"""
        h = n / 2
        do it = 1, min(h, 2)
          call update({option}, h, h, h, a(h + 1, 1), n, a(1, h + 1), n, a(h + 1, h + 1), n)
        end do
        """
    assert_inlined(BLAS_STYLE_FILES | create_fortran_main(code, "integer :: h"), "threaded", line=2)


def test_error_exit_matches_baseline():
    code = "do it = 1, 2\n call update('N', n - 5, n, n, a, n, b, n, c, n)\nend do"
    assert_inlined(BLAS_STYLE_FILES | create_fortran_main(code), "threaded")


def test_error_exit_in_late_iteration_matches_baseline():
    routine = f"""
        void twice(int row, int rows, int n, double *x) {{
          if (row >= rows) {{ printf("row %d after %a\\n", row, x[-1]); exit(3); }}
          {FOR_I} x[i] *= 2;
        }}
        """
    code = f"int rows = argc > 1 ? n : 50;\n{FOR_I} twice(i, rows, n, a + i * n);"
    main = create_c_main(code, "void twice(int, int, int, double *);")
    assert_inlined({"twice.c": routine} | main, "threaded", line=2)
    expected, actual = run_unchecked("./baseline"), run_unchecked("./optimized")
    assert (actual.returncode, actual.stdout) == (3, expected.stdout)


def test_region_is_specialized_on_constant_arguments():
    routine = f"void spread(int n, int step, double *x) {{ {FOR_I} x[i * step] += 1; }}"
    main = create_c_main("spread(n * n, 1, a);", "void spread(int, int, double *);")
    result, report = compare_project({"spread.c": routine} | main)
    assert any("has its link-time value" in guard for guard in report["spread.c:1"]["guards"])
    assert result.sum_counter("runs") > 0 == result.sum_counter("fallbacks")


def test_unlifted_caller_may_violate_specialization():
    routine = f"void spread(int n, int step, double *x) {{ {FOR_I} x[i * step] += 1; }}"
    unlifted_caller = """
        void spread(int, int, double *);
        __attribute__((optimize("O0"))) void hidden(int n, double *x) {
          __asm__ volatile("" : "+r"(n));
          ({ spread(n, 0, x); spread(n, 2, x); });
        }
        """
    declarations = "void spread(int, int, double *), hidden(int, double *);"
    main = create_c_main("spread(n * n, 1, a);\nhidden(n, b);", declarations)
    result, _ = compare_project({"spread.c": routine, "hidden.c": unlifted_caller} | main)
    assert result.sum_counter("runs") > 0


def test_distinct_allocations_need_no_overlap_check():
    declarations = f"static void add(int n, double *x, double *y) {{ {FOR_I} y[i] += x[i]; }}"
    code = """
        double *x = calloc(cells, 8), *y = calloc(cells, 8);
        add(cells, x, y); a[0] = y[0];
        """
    result, report = compare_project(create_c_main(code, "#line 77\n" + declarations))
    assert not [guard for guard in report["main.c:77"]["guards"] if "overlap" in guard]
    assert result.sum_counter("runs") > 0


def test_aliased_arguments_preserve_iteration_order():
    routine = f"void shift(int n, double *x, double *y) {{ {FOR_I} y[i + 1] = x[i] + 1; }}"
    declarations = "void shift(int, double *, double *);"
    main = create_c_main(f"{FOR_I} shift(n - 1, a + i * n, a + i * n);", declarations)
    assert_inlined({"shift.c": routine} | main)


def test_inlining_preserves_per_file_fp_contraction():
    """Only the callee's flags allow contracting a multiply and an add into an FMA, which rounds
    once.
    """
    write_sources({"error.c": "double error(double x) { return x * x - 1.0000000298023226; }"})
    code = f"""
        {FOR_I} b[i] = 1 + 0x1.0000001p-26;
        {FOR_I} a[i] = error(b[i]), c[i] = b[i] * b[i] - 1.0000000298023226;
        """
    write_sources(create_c_main(code, "double error(double);"))
    for use_wrapper, program in ((False, "baseline"), (True, "optimized")):
        objects = compile_objects(["error.c"], use_wrapper, "-march=native")
        objects += compile_objects(["main.c"], use_wrapper, "-march=native", "-ffp-contract=off")
        run_command(*get_compiler_command(["main.c"], use_wrapper), *objects, "-o", program)
    assert compare_runs().sum_counter("runs") > 0
    assert read_report("optimized")["main.c:2"]["optimized"]


def test_report_lists_call_chain_and_blocking_call():
    files = {
        "inner.c": f"""
            void scale(int n, double *x) {{ {FOR_I} x[i] *= 2; }}
            void trace(double *x) {{ printf("%a\\n", *x); }}
            """,
        "outer.c": """
            void scale(int, double *), trace(double *);
            void quiet(int n, double *x) { scale(n, x); }
            void loud(int n, double *x) { trace(x); }
            """,
    }
    code = f"{FOR_I} quiet(n, a + i * n);\n{FOR_I} loud(n, a + i * n);"
    declarations = "void quiet(int, double *), loud(int, double *);"
    result, report = compare_project(files | create_c_main(code, declarations), sizes=(9,))
    (inlined_entry,) = report["inner.c:1"]["elsewhere"]
    assert (inlined_entry["region"], count_region_runs(result)) == ("main.c:1", 1)
    assert [tuple(call.values()) for call in inlined_entry["calls"]] == [
        ("quiet", "main.c:1"),
        ("scale", "outer.c:2"),
    ]
    blocked_entry = report["main.c:2"]
    assert (blocked_entry["place"], blocked_entry["optimized"]) == ("inner.c:2", False)
    assert blocked_entry["reason"].startswith("it calls printf")
    assert [call["function"] for call in blocked_entry["calls"]] == ["loud", "trace"]
    assert (
        b"through loud (main.c:2) > trace (outer.c:3)"
        in run_unchecked("sdfg", "report", "optimized").stdout
    )
    assert "threaded" in collect_remarks(report)


def test_swapped_pointers_are_written_back_before_free():
    code = f"""
        double *x = calloc(cells, 8), *y = calloc(cells, 8);
        for (int step = 0; step < n; step++) {{
          {FOR_I} y[i] = x[i] + a[i];
          double *old = x; x = y; y = old;
        }}
        a[0] = x[0]; free(x); free(y);
        """
    assert count_region_runs(compare_project(create_c_main(code))[0], 2) == 1


def test_loop_variant_row_length_defers_optimization_to_callee():
    routine = """
        subroutine fill(m, x)
          real(8) :: x(m, m)
          do j = 1, m
            x(:, j) = x(:, j) + j
          end do
        end
        """
    main = create_fortran_main("do k = 1, n\n call fill(k, a)\nend do")
    result, report = compare_project({"fill.f90": routine} | main)
    assert report["main.F90:1"]["reason"].startswith("a stride of x(:,j) is not invariant")
    assert report["fill.f90:3"]["optimized"]
    assert result.sum_counter("runs") > 0
