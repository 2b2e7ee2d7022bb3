"""The build of mocks/driver.c, a mock of the CUDA or HIP driver."""

import os

from tests.support.programs import PROJECT_ROOT, run_command

MOCK_DIRECTORY = PROJECT_ROOT / "tests/linkstage/targets/gpu/mocks"
_LIBRARY_NAMES = {"cuda": "libcuda.so.1", "hip": "libamdhip64.so"}


def build_mock_driver(directory, target="cuda"):
    """Build the mock driver for `target` in `directory`, and return the environment variables that
    select it and the mock compiler.
    """
    flags = ("-std=gnu11", "-shared", "-fPIC", f"-D{target.upper()}")
    library = directory / _LIBRARY_NAMES[target]
    run_command("gcc", *flags, MOCK_DIRECTORY / "driver.c", "-l:libOpenCL.so.1", "-o", library)
    return {"PATH": f"{MOCK_DIRECTORY}:{os.environ['PATH']}", "LD_LIBRARY_PATH": str(directory)}
