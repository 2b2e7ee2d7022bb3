"""Builds the object of one Fortran source: the host compiler's code, hooks, and a `.sdfg` section.

The user's command has already finished, so every `.mod` file exists. The `.mod` files of the hooked
copy go to a scratch directory.
"""

import os
import re
import subprocess
from dataclasses import replace
from pathlib import Path

from sdfg.drivers.compile.fortran_dump import Dumper
from sdfg.drivers.compile.fortran_options_text import substitute_options_text
from sdfg.drivers.compile.host_probe import HostProbe
from sdfg.drivers.compile.job import CompileJob, run_host_compiler
from sdfg.drivers.flags import fortran as fortran_flags
from sdfg.drivers.flags.host_options import query_options
from sdfg.ir.nodes import Unit
from sdfg.lifting.fortran.hook_insertion import HookedSource
from sdfg.lifting.fortran.parsing.dump_comparison import collect_binding_orders
from sdfg.lifting.fortran.parsing.outline import Outline, convert_to_block_form
from sdfg.lifting.fortran.parsing.source import read_statements, write_statements
from sdfg.lifting.fortran.semantics.linkage import emit_definition_aliases
from sdfg.lifting.fortran.semantics.source_facts import mark_procedure_pointers
from sdfg.lifting.fortran.unit import LiftRequest, lift_unit

# Only the preprocessor takes these, and it has run before the hooked copy is compiled.
_PREPROCESSOR_ONLY = re.compile(r"-(no)?cpp|-(P|C|CC|H|v|d[DNIU])|-fpreprocessed")


def build_hooked_object(job: CompileJob) -> None:
    """Write `job.object_path`, or raise UnsupportedOptionError."""
    flags, module_directories = _split_module_directories(job.flags)
    host_options = query_options(job.compiler, flags, "f95")
    form = fortran_flags.derive_source_form(job.source, host_options.flags, module_directories)
    is_preprocessed = fortran_flags.is_preprocessed(job.source, host_options.flags)
    flags = [flag for flag in flags if not _PREPROCESSOR_ONLY.fullmatch(flag)]
    include_flags = [f"-I{directory or '.'}" for directory in form.include_path[:1]]
    compiler = [
        *job.compiler,
        "-w",
        *include_flags,
        *flags,
        *(f"-I{directory}" for directory in module_directories),
    ]
    compiler += [f"-J{job.scratch_directory}", "-ffixed-form" if form.is_fixed else "-ffree-form"]
    dialect, host = fortran_flags.derive_dialect(host_options, _find_vector_header(compiler))
    original = Path(job.source.name).absolute()
    if is_preprocessed:
        original = job.scratch_directory / "original.f90"
        run_host_compiler(
            [*compiler, "-E", "-cpp", "-x", "f95-cpp-input", job.source.name, "-o", original]
        )
    compiler += ["-x", "f95"]
    dumper = Dumper(compiler, job.source.name, form, job.scratch_directory)
    statements = convert_to_block_form(
        read_statements(original.read_bytes(), job.source.name, form)
    )
    outline, original_dump = Outline(statements), dumper.dump_file(original)
    dump = dumper.dump_outline(outline, original_dump)
    if (substituted := substitute_options_text(statements, original_dump, job)) is not statements:
        outline = Outline(substituted)
        dump = dumper.dump_outline(outline)
    scopes = dumper.read_scopes(dump, outline)
    text = write_statements(outline.statements, job.source.name, form)
    key = job.compute_key(text + dump.text.encode("latin-1"))
    options = (job.sdfg_options, job.options.force, job.options.is_excluded)
    request = LiftRequest(outline, scopes, job.source.name, key, dialect, host, *options)
    probe = HostProbe(job, host_options, [*compiler, original], outline.statements)
    request = replace(request, adapt_functions=probe.adapt_functions)
    if not dump.is_complete:  # Then the order of the bindings cannot be checked.
        request = replace(request, first_hookable_index=outline.find_last_bound_type_end())
    binding_orders = collect_binding_orders(original_dump.text)
    assembly = _compile_hooked_source(job, request, dumper, probe, binding_orders)
    if mark_procedure_pointers(scopes, assembly.read_text("latin-1")):
        assembly = _compile_hooked_source(job, request, dumper, probe, binding_orders)
    job.write_object(
        [
            *job.compiler,
            *(flag for flag in flags if flag.startswith(("-Wa,", "-B"))),
            "-c",
            assembly,
        ]
    )


def _compile_hooked_source(
    job: CompileJob,
    request: LiftRequest,
    dumper: Dumper,
    probe: HostProbe,
    binding_orders: set[tuple[str, ...]],
) -> Path:
    """Return a file with the assembly of the hooked source, its stubs and its `.sdfg` section."""
    copy, assembly = job.scratch_directory / "copy.f90", job.scratch_directory / "hooked.s"
    # Link-time optimization would not see the stubs, which are added to the assembly.
    command = [*dumper.compiler, *job.layout_flags, "-fno-lto", "-fpreprocessed"]
    unit, hooked = _write_hooked_source(job, request, copy, dumper, binding_orders)
    while not probe.compile_hooked([*command, copy], assembly):
        unit, hooked = _write_hooked_source(job, request, copy, dumper, binding_orders)
    marker_assembly = emit_definition_aliases(unit, assembly.read_text("latin-1"))
    with assembly.open("a") as file:
        file.write(marker_assembly + hooked.assembly)
    return assembly


def _write_hooked_source(
    job: CompileJob,
    request: LiftRequest,
    copy: Path,
    dumper: Dumper,
    binding_orders: set[tuple[str, ...]],
) -> tuple[Unit, HookedSource]:
    """Write `copy`, and the .mod files that its hooks use.

    gfortran orders a type's bindings by a pseudo-random sequence, which every name before them
    advances. Other files expect `binding_orders`, so hooks that disturb them are left out.
    """
    outline, module = request.outline, job.scratch_directory / "hooks.f90"
    for untouched in (
        request.first_hookable_index,
        outline.find_last_bound_type_end(),
        len(outline.statements),
    ):
        unit, hooked = lift_unit(replace(request, first_hookable_index=untouched))
        copy.write_bytes(write_statements(hooked.statements, job.source.name, dumper.form))
        module.write_text(hooked.module)
        flags = ["-fsyntax-only", "-ffree-line-length-none", f"-J{job.scratch_directory}"]
        run_host_compiler([*job.compiler, *flags, module])
        hooked_dump = dumper.dump_file(copy).text if binding_orders else ""
        if binding_orders <= collect_binding_orders(hooked_dump):
            return unit, hooked
    raise RuntimeError("the hooked copy orders its type-bound procedures unlike the source")


def _split_module_directories(flags: list[str]) -> tuple[list[str], list[str]]:
    other_flags, directories, remaining = [], [], iter(flags)
    for flag in remaining:
        if flag.startswith("-J"):
            directories.append(flag[2:] or next(remaining))
        else:
            other_flags.append(flag)
    return other_flags, directories


def _find_vector_header(compiler: list[str]) -> Path | None:
    dry_run = subprocess.run(
        [*compiler, "-###", "-c", "-x", "f95", os.devnull], capture_output=True
    )
    match = re.search(rb'-fpre-include=([^"\s]+)', dry_run.stderr)
    return Path(os.fsdecode(match[1])) if match else None
