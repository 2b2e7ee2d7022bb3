"""The `@sdfg.kernel` decorator."""

import linecache
from collections.abc import Callable
from functools import partial, wraps
from types import FunctionType
from typing import Any, overload

from sdfg.linkstage.targets.registry import FUNCTION_TARGETS, has_device_memory
lazy from sdfg.python_frontend.device_arrays import (
    export_result,
    find_array_library,
    get_current_stream,
)
lazy from sdfg.python_frontend.jit.dispatch import Dispatcher
lazy from sdfg.python_frontend.jit.extension import get_process_state


@overload
def kernel[**P, R](function: Callable[P, R], /, *, target: str = "cpu") -> Callable[P, R]: ...
@overload
def kernel[**P, R](*, target: str = "cpu") -> Callable[[Callable[P, R]], Callable[P, R]]: ...
def kernel(function: Any = None, /, *, target: str = "cpu") -> Any:
    """Compile `function` on its first call, and again for other element types, ranks or layouts.

    With `target="cuda"`, the kernel takes and returns CuPy arrays or CUDA tensors. The undecorated
    function is available as `__wrapped__`.
    """
    if target not in FUNCTION_TARGETS:
        valid_targets = " or ".join(map(repr, FUNCTION_TARGETS))
        raise ValueError(f"the target of a kernel is {valid_targets}, not {target!r}")
    if function is None:
        return partial(kernel, target=target)
    if not isinstance(function, FunctionType):
        raise TypeError(f"sdfg.kernel takes a function or a lambda, not {type(function).__name__}")
    # Cache the source now, since the file may be edited before the first call.
    linecache.checkcache(function.__code__.co_filename)
    linecache.getlines(function.__code__.co_filename, function.__globals__)
    dispatcher = None

    @wraps(function)
    def call_kernel(*args: Any, **keywords: Any) -> Any:
        nonlocal dispatcher
        dispatcher = dispatcher or Dispatcher(function, target)
        result = dispatcher.run(dispatcher.dispatch_table, function, args, keywords)
        return dispatcher.prepare_and_run(args, keywords) if result is NotImplemented else result

    @wraps(function)
    def call_on_device(*args: Any, **keywords: Any) -> Any:
        library = find_array_library((args, tuple(keywords.values())))
        get_process_state().set_stream(get_current_stream(library))
        return export_result(call_kernel(*args, **keywords), library)

    return call_on_device if has_device_memory(target) else call_kernel
