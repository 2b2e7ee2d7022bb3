"""Compiles a source once more with dumps, to see the choices that decide the plain build's bits.

That costs one compilation, and only for a file whose lifted code depends on such a choice.
"""

import platform
import re
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path

from sdfg.drivers.compile.job import CompileJob, run_host_compiler
from sdfg.drivers.flags.common import find_last_flag
from sdfg.drivers.flags.host_options import HostOptions
from sdfg.ir.expressions import Const, OpFlags
from sdfg.ir.nodes import SDFG, Body
from sdfg.ir.walk import find_operations, walk
from sdfg.lifting.host_code.assembly import Assembly
from sdfg.lifting.host_code.extrema import ExtremumRewriter, depends_on_operand_order
from sdfg.lifting.host_code.extremum_order import ExtremumTable
from sdfg.lifting.host_code.finite_math import has_real_comparison, recognize_extrema
from sdfg.lifting.host_code.hook_removal import HookRemover
from sdfg.lifting.host_code.library_calls import (
    PowerRewriter,
    apply_matmul_limits,
    find_powers,
    is_matmul_assumption,
    read_matmul_limits,
)
from sdfg.lifting.host_code.operand_swaps import (
    find_changed_reductions,
    restore_operand_order,
    strip_annotations,
)
from sdfg.lifting.host_code.real_powers import (
    RealPowerRewriter,
    find_unfolded_powers,
    has_variable_exponent,
)
from sdfg.lifting.host_code.source_lines import LineIndex, SourceLine, get_source_line
from sdfg.lifting.host_code.vector_variants import (
    VariantRewriter,
    find_math_calls,
    restrict_vector_math,
)
from sdfg.lifting.host_code.vectorizer_dump import (
    VectorCalls,
    find_changed_sites,
    read_vector_calls,
)
lazy from sdfg.lifting.fortran.parsing.source import Statement

_DUMP_OPTIONS = {
    "original": "-fdump-tree-original-lineno",
    "optimized": "-fdump-tree-optimized-lineno",
    "ch_vect": "-fdump-tree-ch_vect-lineno",
    "vect": "-fdump-tree-vect-details-lineno",
    "remarks": "-fopt-info-loop-optimized",
}
_VECTOR_DUMPS = ("ch_vect", "vect", "optimized", "remarks")
_VECTOR_SYMBOL, _MATMUL_SYMBOL, _POWER_SYMBOL = "_ZGV", "_gfortran_matmul_", "__powi"
_UNORDERED_NEST = re.compile(r"([\w$]+:|if\(.*\))?(forall|do,?concurrent)\(")
_DEBUG_LEVEL = r"-g(gdb)?\d?|-gdwarf(-\d)?"
_SYMBOL_TABLE, _LTO_SECTION = b".symtab", b".gnu.lto_"
_SYNTAX = ["-masm=att"] if platform.machine() == "x86_64" else []


class HostProbe:
    def __init__(
        self,
        job: CompileJob,
        options: HostOptions,
        command: Sequence[str | Path],
        statements: Iterable[Statement] = (),
    ) -> None:
        """Create the probe for `command`: the compiler, the user's flags and the original source.
        `statements` are those of a Fortran source."""
        self._job, self._command = job, command
        self._is_finite_math = options.macros.get("__FINITE_MATH_ONLY__") == "1"
        self._unordered = {
            get_source_line(statement.loc)
            for statement in statements
            if _UNORDERED_NEST.match(statement.normalized_text)
        }
        self._lines = LineIndex(())
        self._assembly: Assembly | None = None
        self._vector_calls: VectorCalls | None = None
        self._extrema: ExtremumRewriter | None = None
        self._cost_models = ["cheap", "unlimited"]  # Each is tried once, before hooks are removed.
        self._unhooking = HookRemover()
        self._math_lines: set[SourceLine] = set()

    def adapt_functions(self, functions: Sequence[SDFG]) -> list[SDFG]:
        """Return `functions`, which have no hooks placed yet, with the plain build's choices."""
        nodes = tuple(node for function in functions for node in function.body)
        self._lines = LineIndex(node.loc for node in walk(nodes))
        self._math_lines = {get_source_line(node.loc) for node, _ in find_math_calls(nodes)}
        if self._assembly is None and (dumps := self._choose_dumps(nodes)) is not None:
            self._assembly = self._compile_baseline(dumps)
            self._vector_calls = self._read_vector_calls("plain") if "vect" in dumps else None
        if self._vector_calls:
            variants = VariantRewriter(functions, self._vector_calls, self._unordered)
            functions = variants.rewrite_functions()
        elif self._math_lines:
            functions = restrict_vector_math(functions, self._assembly)
        limits = read_matmul_limits(self._read_dump("original"), self._lines)
        rewriters: list[Callable[[Body], Body]] = [partial(apply_matmul_limits, limits=limits)]
        if optimized := self._read_dump("optimized"):
            rewriters.append(PowerRewriter(optimized, self._lines).rewrite_function)
        if self._assembly:
            self._extrema = ExtremumRewriter(ExtremumTable(self._assembly))
            if self._is_finite_math:
                rewriters.append(recognize_extrema)
            rewriters.append(RealPowerRewriter(self._assembly).rewrite_function)
            rewriters.append(self._extrema.rewrite_function)
        for rewrite_body in rewriters:
            functions = [
                replace(function, body=rewrite_body(function.body)) for function in functions
            ]
        return self._unhooking.remove_hooks(functions)

    def _choose_dumps(self, nodes: Body) -> set[str] | None:
        """Return the dumps that `nodes` need beside the assembly, or None if they need neither."""
        math_calls = [op for _, op in find_math_calls(nodes)]
        has_vector_calls = bool(math_calls) and self._may_reference_symbol(_VECTOR_SYMBOL)
        # glibc declares its vector functions to C only under -ffast-math.
        is_exact = self._job.source.fortran_language and not any(
            OpFlags.REASSOCIATE in op.flags for op in math_calls
        )
        dumps = set(_VECTOR_DUMPS if has_vector_calls and is_exact else ())
        exponents = [op.args[1] for _, op in find_powers(nodes)]
        has_variable = any(not isinstance(exponent, Const) for exponent in exponents)
        if has_variable or (exponents and self._may_reference_symbol(_POWER_SYMBOL)):
            dumps.add("optimized")
        if any(map(is_matmul_assumption, walk(nodes))) and self._may_reference_symbol(
            _MATMUL_SYMBOL
        ):
            dumps.add("original")
        needs_assembly = has_vector_calls or any(
            depends_on_operand_order(op) or has_variable_exponent(op)
            for op in find_operations(nodes)
        )
        needs_assembly |= self._is_finite_math and has_real_comparison(nodes)
        return dumps if dumps or needs_assembly else None

    def compile_hooked(self, command: Sequence[str | Path], assembly: Path) -> bool:
        """Run `command` to compile the hooked copy to `assembly`. Return False if the hooks
        changed how the host compiler rounds; `adapt_functions` then removes more of them."""
        changed = self._compile_and_compare(command, assembly)
        # Hooks let addresses escape, so that a loop may need an overlap test to be vectorized.
        while changed and self._vector_calls and self._cost_models:
            option = f"-fvect-cost-model={self._cost_models.pop(0)}"
            if not self._compile_and_compare([*command, option], assembly, checks_extrema=True):
                return True
        return not (changed and self._unhooking.widen_scope(changed))

    def _compile_and_compare(
        self, command: Sequence[str | Path], assembly: Path, checks_extrema: bool = False
    ) -> set[SourceLine]:
        """Return the statements of `assembly` that round otherwise than in the plain build. With
        `checks_extrema`, that includes a MAX or MIN reduction that has another vector width."""
        options = self._prepare_dumps("hooked", _VECTOR_DUMPS if self._vector_calls else ())
        has_debug_info = not find_last_flag(self._job.flags, _DEBUG_LEVEL, "-g0").endswith("0")
        if self._assembly:
            options += [*_SYNTAX, "-fverbose-asm", *([] if has_debug_info else ["-g1"])]
        run_host_compiler([*command, *options, "-S", "-o", assembly])
        text, changed = assembly.read_text("latin-1"), set[SourceLine]()
        if self._vector_calls:
            changed |= find_changed_sites(self._vector_calls, self._read_vector_calls("hooked"))
        elif _VECTOR_SYMBOL in text and not self._may_reference_symbol(_VECTOR_SYMBOL):
            changed |= self._math_lines
        if self._assembly and self._extrema:
            hooked = Assembly(text, self._lines)
            changed |= find_unfolded_powers(self._assembly, hooked)
            tables = (self._extrema.table, ExtremumTable(hooked))
            if checks_extrema:
                changed |= find_changed_reductions(*tables, self._extrema.sites)
            text = restore_operand_order(text, *tables, self._extrema.sites)
            assembly.write_text(strip_annotations(text, has_debug_info), "latin-1")
        return changed

    @cached_property
    def _baseline_output(self) -> bytes | None:
        """The user's object or program, or None if it does not show which symbols the code
        references.
        """
        path = self._job.baseline_output
        content = path.read_bytes() if path and path.is_file() else b""
        return content if _SYMBOL_TABLE in content and _LTO_SECTION not in content else None

    def _may_reference_symbol(self, symbol: str) -> bool:
        return self._baseline_output is None or symbol.encode() in self._baseline_output

    def _get_dump_path(self, build: str, name: str) -> Path:
        return self._job.scratch_directory / f"{build}-{name}.txt"

    def _prepare_dumps(self, build: str, names: Collection[str]) -> list[str]:
        """Delete the dumps `names` of `build`, since gcc appends, and return their options."""
        paths = {name: self._get_dump_path(build, name) for name in sorted(names)}
        for path in paths.values():
            path.unlink(missing_ok=True)
        return [f"{_DUMP_OPTIONS[name]}={path}" for name, path in paths.items()]

    def _compile_baseline(self, dumps: Collection[str]) -> Assembly:
        output = self._job.scratch_directory / "plain.s"
        options = [*self._prepare_dumps("plain", dumps), *_SYNTAX, "-g1", "-fverbose-asm"]
        run_host_compiler([*self._command, *options, "-fno-lto", "-S", "-o", output])
        return Assembly(output.read_text("latin-1"), self._lines)

    def _stream_dump(self, build: str, name: str) -> Iterator[str]:
        """Yield the lines of the dump `name` of `build`. A gcc pass that did not run writes no
        dump.
        """
        if (path := self._get_dump_path(build, name)).exists():
            with path.open(errors="surrogateescape") as file:
                yield from file

    def _read_dump(self, name: str) -> list[str]:
        return list(self._stream_dump("plain", name))

    def _read_vector_calls(self, build: str) -> VectorCalls:
        before, details, optimized, remarks = (self._stream_dump(build, x) for x in _VECTOR_DUMPS)
        return read_vector_calls(before, details, optimized, remarks, self._lines)
