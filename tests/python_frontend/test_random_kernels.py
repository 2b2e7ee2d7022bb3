import pytest

from tests.python_frontend.random_kernels import compare_seed


@pytest.mark.parametrize("seed", range(24))
def test_random_kernel_matches_numpy(seed, tmp_path):
    compare_seed(seed, tmp_path)
