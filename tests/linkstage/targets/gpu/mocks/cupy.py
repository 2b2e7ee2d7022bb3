"""A mock of the CuPy subset that the kernel tests use, backed by the host memory of driver.c."""

from types import SimpleNamespace

import numpy as np

cuda = SimpleNamespace(get_current_stream=lambda: SimpleNamespace(ptr=0))


class ndarray:
    def __init__(self, array):
        self._array = array

    @property
    def __cuda_array_interface__(self):
        return self._array.__array_interface__

    def __dlpack_device__(self):
        return 2, 0

    def __getitem__(self, key):
        return ndarray(self._array[key])

    def get(self):
        return self._array.copy()


def asarray(value):
    if not (interface := getattr(value, "__cuda_array_interface__", None)):
        return ndarray(np.array(value))
    address = (interface["data"][0] or 1, False)
    holder = SimpleNamespace(__array_interface__=interface | {"data": address}, owner=value)
    return ndarray(np.asarray(holder))


def asnumpy(value):
    return value.get() if isinstance(value, ndarray) else np.asarray(value)
