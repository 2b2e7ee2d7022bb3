"""The build of a program's FPGA kernels: with v++ for the board, or else as a C simulation."""

import os
import shlex
import shutil
import subprocess
from collections.abc import Mapping, Sequence
from importlib.resources import files
from pathlib import Path

from sdfg.ir.section_format import format_c_string
from sdfg.linkstage.results.plan import FpgaKernel
from sdfg.linkstage.support.cache import Cache, compute_digest
from sdfg.linkstage.support.options import UsageError
from sdfg.linkstage.toolchain.compile_sources import COMMON_FLAGS, Source, read_runtime_files
from sdfg.linkstage.toolchain.host_compiler import Toolchain
from sdfg.passes.fpga.boards import Board

_RUNTIME = files("sdfg.linkstage.runtime")
_HEADERS = ("fpga/sdfg_hls.h", "fpga/simulation.h", "power.h", "device/arithmetic.h")
_BITSTREAM = "kernels.xclbin"
# The simulation needs no C++ run time, so that any compiler driver can link it.
_SIMULATION_FLAGS = (
    *("-x", "c++", "-std=gnu++14", "-w", "-fPIC", "-fvisibility=hidden", "-O2"),
    *("-ffp-contract=off", "-fno-exceptions", "-fno-rtti", "-DSDFG_IS_SIMULATED"),
)


def find_vitis_compiler() -> str | None:
    return shutil.which("v++")


def generate_project_files(kernels: Sequence[FpgaKernel], board: Board) -> dict[str, str]:
    """Return the text of each file that v++ needs to build `kernels` for `board`, by file name."""
    texts = {Path(name).name: (_RUNTIME / name).read_text() for name in _HEADERS}
    texts |= {f"{kernel.name}.cpp": kernel.text for kernel in kernels}
    banks = f"{board.memory}[0:{board.banks - 1}]"
    ports = (f"sp={kernel.name}_1.{port}:{banks}\n" for kernel in kernels for port in kernel.ports)
    texts["link.cfg"] = "".join(("[connectivity]\n", *ports))
    steps = _list_build_steps(kernels, "$(TARGET)", "$(PLATFORM)")
    rules = (
        f"{output}: {' '.join(inputs)}\n\tv++ {' '.join(arguments)}\n"
        for output, inputs, arguments in steps
    )
    texts["Makefile"] = "\n".join((f"TARGET = hw\nPLATFORM = {board.platform}\n", *[*rules][::-1]))
    return texts


def _list_build_steps(
    kernels: Sequence[FpgaKernel], target: str, platform: str
) -> list[tuple[str, list[str], list[str]]]:
    """Return the output, the inputs and the v++ arguments of each step that builds `kernels`."""
    common_flags = ["-t", target, "--platform", platform]
    objects = [f"{kernel.name}.xo" for kernel in kernels]
    compile_steps = (
        (
            output,
            [f"{kernel.name}.cpp", "sdfg_hls.h"],
            ["-c", *common_flags, "-k", kernel.name, "-I.", "-o", output, f"{kernel.name}.cpp"],
        )
        for kernel, output in zip(kernels, objects, strict=True)
    )
    link_arguments = ["-l", *common_flags, "--config", "link.cfg", "-o", _BITSTREAM, *objects]
    return [*compile_steps, (_BITSTREAM, [*objects, "link.cfg"], link_arguments)]


def write_files(texts: Mapping[str, str], directory: Path) -> None:
    directory.mkdir(exist_ok=True)
    for name, text in texts.items():
        (directory / name).write_text(text)


def deduplicate_kernels(kernels_by_region: Mapping[str, Sequence[FpgaKernel]]) -> list[FpgaKernel]:
    return list(
        {
            kernel.name: kernel for kernels in kernels_by_region.values() for kernel in kernels
        }.values()
    )


def create_simulation_sources(
    kernels_by_region: Mapping[str, Sequence[FpgaKernel]], board: Board, toolchain: Toolchain
) -> list[Source]:
    """Return the sources that simulate the kernels on the CPU. `kernels_by_region` is keyed by
    region symbol.
    """
    probe = [*toolchain.compiler, "-x", "c++", "-E", os.devnull]
    if subprocess.run(probe, stdin=subprocess.DEVNULL, capture_output=True).returncode:
        raise UsageError(
            f"simulating an FPGA needs {toolchain.compiler[0]} to compile C++; install g++"
        )
    headers, sources = generate_project_files((), board), []
    for kernel in deduplicate_kernels(kernels_by_region):
        text = kernel.text + (
            f'extern "C" void {kernel.name}_entry(const void *const *values) {{\n'
            f"  sdfg::call_kernel({kernel.name}, values);\n}}\n"
        )
        for name in (Path(path).name for path in _HEADERS):
            text = text.replace(f'\n#include "{name}"\n', f"\n{headers[name]}", 1)
        sources.append(Source("", text, _SIMULATION_FLAGS))
    # A fortified longjmp refuses to change stacks.
    driver = _create_runtime_source(
        board, ("fpga/simulator.c",), "-DSDFG_IS_SIMULATED=1", "-U_FORTIFY_SOURCE"
    )
    return [
        *sources,
        Source("images", _emit_kernel_tables(kernels_by_region, True), COMMON_FLAGS),
        driver,
    ]


def build_board_sources(
    kernels_by_region: Mapping[str, Sequence[FpgaKernel]],
    board: Board,
    cache: Cache,
    scratch_directory: Path,
) -> list[Source]:
    compiler, kernels = find_vitis_compiler(), deduplicate_kernels(kernels_by_region)
    assert compiler
    texts, directory = generate_project_files(kernels, board), scratch_directory / "fpga"
    key = compute_digest(texts, os.path.realpath(compiler)) + ".xclbin"
    if (bitstream := cache.read_entry(key)) is None:
        write_files(texts, directory)
        for _, _, arguments in _list_build_steps(kernels, "hw", board.platform):
            command = [os.path.abspath(compiler), *arguments]
            process = subprocess.run(
                command, cwd=directory, stdin=subprocess.DEVNULL, capture_output=True
            )
            if process.returncode:
                output = os.fsdecode(process.stdout + process.stderr)[-2000:]
                raise UsageError(f"{shlex.join(command)} fails:\n{output}")
        cache.write_entry(key, bitstream := (directory / _BITSTREAM).read_bytes())
    # ninja compiles in the scratch directory. The digest in the name keys the object's cache entry.
    (scratch_directory / (name := compute_digest(bitstream) + ".bits")).write_bytes(bitstream)
    assembly = (
        ".pushsection .rodata; .balign 4096; .globl sdfg_bitstream, sdfg_bitstream_end;"
        f' .hidden sdfg_bitstream, sdfg_bitstream_end; sdfg_bitstream: .incbin "{name}";'
        " sdfg_bitstream_end: .popsection"
    )
    images = (
        _emit_kernel_tables(kernels_by_region, False)
        + f"__asm__({format_c_string(assembly.encode())});\n"
    )
    driver = _create_runtime_source(board, ("device/opencl.c", "fpga/board.c"))
    return [Source("images", images, COMMON_FLAGS), driver]


def _emit_kernel_tables(
    kernels_by_region: Mapping[str, Sequence[FpgaKernel]], is_simulated: bool
) -> str:
    def emit_entry(kernel: FpgaKernel) -> str:
        labels = ", ".join(
            format_c_string(label.encode()) if label else "0" for label in kernel.labels
        )
        simulation_fields = (
            f", {kernel.name}_entry, (const char *const[]){{{labels}}}" if is_simulated else ""
        )
        return f'  {{"{kernel.name}"{simulation_fields}}},'

    lines = ['#include "sdfg.h"']
    if is_simulated:
        lines += (
            f"void {kernel.name}_entry(const void *const *);"
            for kernel in deduplicate_kernels(kernels_by_region)
        )
    for symbol, kernels in kernels_by_region.items():
        lines += (f"const sdfg_hls_kernel {symbol}_image[] = {{", *map(emit_entry, kernels), "};")
    return "\n".join([*lines, ""])


def _create_runtime_source(
    board: Board, driver_files: tuple[str, ...], *extra_flags: str
) -> Source:
    file_names = (
        "device/library.c",
        *driver_files,
        "fpga/banks.c",
        "device/memory.c",
        "fpga/launch.c",
    )
    file_names += ("device/offload.c",)
    macros = {
        "TARGET": '"fpga"',
        "BOARD": f'"{board.name}"',
        "BANKS": board.banks,
        "BANK_BYTES": f"{board.bank_bytes}L",
    }
    flags = (
        *COMMON_FLAGS,
        "-O2",
        *(f"-DSDFG_{name}={value}" for name, value in macros.items()),
        *extra_flags,
    )
    return Source("device", read_runtime_files(file_names), flags)
