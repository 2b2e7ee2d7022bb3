"""Support for GPU arrays, which a kernel receives as ndarrays that hold a device address."""

import sys
from types import ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from sdfg.python_frontend.errors import UnsupportedError

_CPU, _CUDA, _PINNED_HOST = 1, 2, 3  # DLPack's device types.


class DeviceView(np.ndarray[Any]):
    owner: Any = None

    def __repr__(self) -> str:
        return f"<{self.dtype} array of shape {self.shape} on a GPU>"

    __str__ = __repr__


def is_on_device(value: Any) -> bool:
    """Return whether `value` is an array in GPU memory.

    PyTorch's and JAX's classes define the CUDA array interface for host arrays too, so the DLPack
    device decides.
    """
    value_type = type(value)
    if not hasattr(value_type, "__cuda_array_interface__"):
        return value_type is DeviceView
    get_device = getattr(value, "__dlpack_device__", None)
    return get_device is None or get_device()[0] not in (_CPU, _PINNED_HOST)


def check_lazy_bits(value: Any) -> None:
    """Raise UnsupportedError if the tensor `value` has its lazy conjugate or negative bit set."""
    for suffix, bit in (("conj", "conjugate"), ("neg", "negative")):
        if hasattr(value, f"resolve_{suffix}") and getattr(value, f"is_{suffix}")():
            raise UnsupportedError(
                f"a tensor with the {bit} bit set is not supported in a kernel; "
                f"pass tensor.resolve_{suffix}()"
            )


def create_device_view(value: Any) -> DeviceView:
    check_lazy_bits(value)
    if (device := tuple(value.__dlpack_device__())) != (_CUDA, 0):
        raise ValueError(f"kernels use the first GPU's memory, but an array is on device {device}")
    cuda_interface = value.__cuda_array_interface__
    address, is_read_only = cuda_interface["data"]
    interface = {
        "version": 3,
        "shape": cuda_interface["shape"],
        "typestr": cuda_interface["typestr"],
        "strides": cuda_interface.get("strides"),
        "data": (address or 1, is_read_only),  # An empty array may have no address.
    }
    view = np.asarray(SimpleNamespace(__array_interface__=interface)).view(DeviceView)
    view.owner = value
    return view


def find_array_library(arguments: Any) -> ModuleType | None:
    """Return the module, CuPy or PyTorch, of the first GPU array in `arguments`, if any."""
    if isinstance(arguments, tuple | list):
        return next(filter(None, map(find_array_library, arguments)), None)
    if not is_on_device(arguments):
        return None
    is_tensor = "torch" in sys.modules and isinstance(arguments, sys.modules["torch"].Tensor)
    return sys.modules.get("torch" if is_tensor else "cupy")


def get_current_stream(library: ModuleType | None) -> int:
    library = library or sys.modules.get("cupy")
    if library is None:
        return 0
    if library.__name__ == "torch":
        return int(library.cuda.current_stream().cuda_stream)
    return int(library.cuda.get_current_stream().ptr)


def export_result(result: Any, library: ModuleType | None) -> Any:
    """Convert the arrays in `result` to arrays of `library`, without copying their memory."""
    if isinstance(result, tuple | list):
        return type(result)(export_result(part, library) for part in result)
    if type(result) is DeviceView:
        return result.owner
    if type(result) is not np.ndarray:
        return result
    interface = dict(result.__array_interface__)
    if not result.size:
        interface["data"] = (0, False)
    exporter = _CudaArrayExporter(interface, result)
    if library and library.__name__ == "torch":
        return library.as_tensor(exporter, device="cuda:0")
    return (library or __import__("cupy")).asarray(exporter)


class _CudaArrayExporter:
    def __init__(self, interface: dict[str, Any], owner: object) -> None:
        self.__cuda_array_interface__, self._owner = interface, owner
