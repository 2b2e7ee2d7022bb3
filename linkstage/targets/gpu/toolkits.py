"""Compilation of GPU kernels with the vendor's compiler, into images that are embedded in C."""

import os
import shutil
import subprocess
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from sdfg.ir.section_format import format_c_string
from sdfg.linkstage.support.cache import Cache, compute_digest
from sdfg.linkstage.support.options import Options, UsageError
from sdfg.linkstage.toolchain.compile_sources import (
    COMMON_FLAGS,
    CompileError,
    Source,
    read_runtime_files,
)

SUFFIXES = {"cuda": ".cu", "hip": ".hip", "opencl": ".cl"}
_TOOLKITS = {
    "cuda": ("nvcc", "NVIDIA's CUDA toolkit (Debian's nvidia-cuda-toolkit)"),
    "hip": ("hipcc", "AMD's ROCm (Debian's hipcc)"),
}
_DEFAULT_AMD_ARCHS = ("gfx908", "gfx90a")


def prepend_prelude(kernels: str) -> str:
    return read_runtime_files(("device/kernels.h", "power.h", "device/arithmetic.h")) + kernels


def create_function_runtime_source() -> Source:
    """Return the run time of whole functions, whose arrays already reside on an NVIDIA GPU."""
    return create_runtime_source("cuda", "direct.c")


def create_runtime_source(target: str, entry_file: str = "offload.c") -> Source:
    driver_files = ("opencl.c", "opencl_gpu.c") if target == "opencl" else ("cuda.c",)
    file_names = ("library.c", *driver_files, "memory.c", "grids.c", entry_file)
    text = read_runtime_files(f"device/{name}" for name in file_names)
    flags = (*COMMON_FLAGS, "-O2", f"-DSDFG_TARGET_{target}", f'-DSDFG_TARGET="{target}"')
    return Source("device", text, flags)


def find_kernel_compiler(options: Options) -> list[str]:
    """Return the kernel compiler's command line for `options`. It is empty for OpenCL, whose driver
    compiles at run time.
    """
    if options.target not in _TOOLKITS:
        return []
    name, package = _TOOLKITS[options.target]
    if (path := shutil.which(name)) is None:
        raise UsageError(
            f"--sdfg-target={options.target} needs {name}; install {package}, and put it on PATH"
        )
    arch = options.device_arch
    if options.target == "cuda":  # With PTX, which the driver compiles for any later GPU.
        return [path, "-fatbin", "-fmad=false", "-w", *([f"-arch={arch}"] if arch else [])]
    archs = (
        f"--offload-arch={name_of_arch}"
        for name_of_arch in ([arch] if arch else _DEFAULT_AMD_ARCHS)
    )
    return [
        path,
        "--genco",
        "-O3",
        "-ffp-contract=off",
        "-fhip-fp32-correctly-rounded-divide-sqrt",
        "-w",
        *archs,
    ]


def build_images_source(
    kernels: Mapping[str, str], options: Options, cache: Cache, scratch_directory: Path
) -> Source:
    """Compile `kernels`, which are keyed by region symbol, and return a C source that embeds their
    images.
    """
    command = find_kernel_compiler(options)

    def compile_image(text: str) -> bytes:
        if not command:
            return text.encode()
        key = compute_digest(command, os.stat(command[0]).st_mtime, text)
        if (cached_image := cache.read_entry(key + ".image")) is not None:
            return cached_image
        source = scratch_directory / (key + SUFFIXES[options.target])
        output = scratch_directory / f"{key}.image"
        source.write_text(text)
        process = subprocess.run(
            [*command, source, "-o", output], stdin=subprocess.DEVNULL, capture_output=True
        )
        if process.returncode:
            error_type = (
                UsageError
                if options.device_arch and options.device_arch.encode() in process.stderr
                else CompileError
            )
            raise error_type(
                f"{command[0]} fails:\n" + os.fsdecode(process.stderr + process.stdout)[:2000]
            )
        cache.write_entry(key + ".image", output.read_bytes())
        return output.read_bytes()

    texts = list(dict.fromkeys(kernels.values()))
    with ThreadPoolExecutor(os.process_cpu_count()) as pool:
        images = dict(zip(texts, pool.map(compile_image, map(prepend_prelude, texts)), strict=True))
    lines = (
        f"const char {symbol}_image[] __attribute__((aligned(4096)))"
        f" = {format_c_string(images[text])};\n"
        for symbol, text in kernels.items()
    )
    return Source("images", "".join(lines), COMMON_FLAGS)
