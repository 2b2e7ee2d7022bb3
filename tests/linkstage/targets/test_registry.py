"""The table of built-in back ends, and the loader that selects from it."""

import subprocess
import sys

import pytest

from sdfg.linkstage.api.backend_loader import can_cache_plans, load_backend, load_backend_chain
from sdfg.linkstage.support.options import Options, UsageError
from sdfg.linkstage.targets.backend import FunctionBackend
from sdfg.linkstage.targets.registry import (
    BACKENDS,
    FUNCTION_TARGETS,
    check_target_name,
    has_device_memory,
)


@pytest.mark.parametrize("target", BACKENDS)
def test_backend_agrees_with_its_table_entry(target):
    backend = load_backend(Options(target=target))
    assert backend.name == target
    assert backend.info.has_device_memory == has_device_memory(target)
    assert isinstance(backend, FunctionBackend) == (target in FUNCTION_TARGETS)


@pytest.mark.parametrize(
    ("target", "expected_names"),
    [
        ("cpu", ["cpu"]),
        ("none", ["cpu"]),
        ("opencl", ["opencl", "cpu"]),
        ("fpga", ["fpga", "cpu"]),
    ],
)
def test_backend_chain_ends_with_host(target, expected_names):
    backends = load_backend_chain(Options(target=target))
    assert [backend.name for backend in backends] == expected_names
    assert not backends[-1].info.has_device_memory


@pytest.mark.parametrize("target", BACKENDS)
def test_only_devices_without_host_math_allow_inexact_math(target):
    default_info = load_backend(Options(target=target)).info
    assert default_info.allows_inexact_math == default_info.has_device_memory
    assert not load_backend(Options(target=target, host_math=True)).info.allows_inexact_math


def test_unknown_target_error_lists_valid_names():
    with pytest.raises(UsageError, match="abacus: the targets are cpu, cuda, hip, opencl, fpga"):
        check_target_name("abacus")


def test_unknown_board_is_rejected_when_backend_loads():
    with pytest.raises(UsageError, match="u999"):
        load_backend(Options(target="fpga", device_arch="u999"))


def test_plans_of_plugin_target_are_not_cached():
    assert can_cache_plans(Options(target="fpga"))
    assert not can_cache_plans(Options(target="plugin_target"))


def test_loading_cpu_and_gpu_backends_does_not_import_isl():
    script = (
        "import sys\n"
        "from sdfg.linkstage.link import load_backend, parse_options\n"
        "for target in ('cpu', 'cuda', 'hip', 'opencl'):\n"
        "    load_backend(parse_options([f'--sdfg-target={target}']))\n"
        "print('islpy' in sys.modules)\n"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "False\n"
