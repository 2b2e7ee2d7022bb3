from functools import partial

import pytest

from tests.support.programs import build_offloaded


@pytest.fixture
def gpu_target(request):
    return request.config.getoption("--target")


@pytest.fixture
def build_for_gpu(working_directory, gpu_target):
    return partial(build_offloaded, gpu_target)
