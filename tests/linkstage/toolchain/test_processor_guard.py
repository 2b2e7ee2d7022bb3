"""Generated code uses only the instruction set extensions that the processor guard tests."""

import platform
import re
from pathlib import Path

import pytest

from sdfg.linkstage.toolchain.host_compiler import (
    find_runnable_toolchain,
    find_toolchain,
    query_predefined_macros,
)
from sdfg.linkstage.toolchain.x86_extensions import EXTENSIONS, emit_guard, get_macro_name
from tests.support.programs import require_tool, run_command

pytestmark = [
    pytest.mark.skipif(platform.machine() != "x86_64", reason="the guard is for x86-64"),
    pytest.mark.fault_case,
]

# Compilers define these macros as part of SSE4.2 and of AVX-512F.
IMPLIED_MACROS = {"__CRC32__", "__EVEX256__", "__EVEX512__"}


@pytest.mark.parametrize("compiler", ["gcc", "clang"])
def test_flags_enable_only_tested_extensions(compiler):
    require_tool(compiler)
    baseline_macros = query_predefined_macros([compiler], ["-march=x86-64"])
    for arch in ("native", "x86-64-v3", "alderlake", "sapphirerapids", "znver3", "bdver2"):
        toolchain = find_toolchain((compiler,), arch)
        added_macros = (
            query_predefined_macros([compiler], toolchain.arch_flags).keys()
            - baseline_macros.keys()
        )
        extensions = {name for name in added_macros if re.fullmatch(r"__[A-Z0-9_]+__", name)}
        assert extensions - IMPLIED_MACROS == set(map(get_macro_name, toolchain.cpu_features))
    assert "avxvnni" in find_toolchain((compiler,), "alderlake").cpu_features


def test_guard_agrees_with_compiler_on_each_extension(working_directory):
    source = "#include <cpuid.h>\n#include <stdio.h>\n"
    checks = ""
    for index, (name, cpuid_test) in enumerate(EXTENSIONS.items()):
        source += f"int test_{index}(void) {{ {'\n'.join(emit_guard([name]))} return 1; }}\n"
        mask = "bit_" + name.upper().replace(".", "_").replace("SSE4A", "SSE4a")
        support_mismatch = f'test_{index}() != !!__builtin_cpu_supports("{name}")'
        bit_mismatch = f"{mask} != 1u << {cpuid_test.bit}"
        checks += f'if ({support_mismatch} || {bit_mismatch}) puts("{name}");\n'
    Path("main.c").write_text(f'{source}int main(void) {{ {checks} puts("done"); }}')
    run_command("gcc", "main.c")
    assert run_command("./a.out") == b"done\n"


def test_python_kernels_use_only_native_extensions():
    """No processor has both XOP and AVX-512, so at least one of the two architectures is not
    runnable.
    """
    native_features = set(find_toolchain(("gcc",), "native").cpu_features)
    for arch in ("bdver2", "sapphirerapids"):
        assert set(find_runnable_toolchain(("gcc",), arch).cpu_features) <= native_features
    assert find_runnable_toolchain(("gcc",), "x86-64").cpu_features == []
