"""Discovery of the kernels in a Python file, and of the C signatures in their annotations."""

import inspect
import os
import sys
import traceback
from dataclasses import dataclass
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

from sdfg.ir.abi import is_c_identifier
from sdfg.ir.nodes import Location
from sdfg.linkstage.support.options import UsageError
from sdfg.linkstage.targets.c.expressions import is_keyword
from sdfg.python_frontend.annotations import Annotation
from sdfg.python_frontend.dtypes import PYTHON_TYPES, TYPES
from sdfg.python_frontend.input_guards import is_kernel


@dataclass(frozen=True)
class Parameter:
    name: str
    annotation: Annotation
    is_weak: bool  # The annotation is a built-in Python number type.


@dataclass(frozen=True)
class Export:
    name: str
    function: FunctionType
    parameters: tuple[Parameter, ...]
    result: Annotation | None  # None if the function has no return annotation.
    loc: Location

    @property
    def symbols(self) -> list[str]:
        """The size symbols that are not also parameter names, in order of first appearance."""
        sizes = (size for parameter in self.parameters for size in parameter.annotation.shape)
        names = dict.fromkeys(name for size in sizes for name in size.names)
        return [
            name for name in names if all(name != parameter.name for parameter in self.parameters)
        ]


def load_exports(path: str) -> list[Export]:
    """Execute the file at `path` as a module, and return the kernels that it exports."""
    module = ModuleType(f"{Path(path).stem}")
    module.__file__ = path
    sys.modules.setdefault(module.__name__, module)
    sys.path.insert(0, os.path.dirname(os.path.abspath(path)))
    sys.dont_write_bytecode = True
    source = Path(path).read_bytes()
    try:
        exec(compile(source, path, "exec", dont_inherit=True), vars(module))
        exports = [_create_export(*binding, path) for binding in list(vars(module).items())]
    except UsageError:
        raise
    except (Exception, SystemExit) as error:
        raise UsageError(_format_import_error(path, error)) from None
    if not any(exports):
        example = "a: sdfg.f64[N]"
        raise UsageError(
            f"{path}: the file has no kernel with annotated parameters, as in `{example}`"
        )
    return list(filter(None, exports))


def require_export(value: Any) -> Export:
    function = value.__wrapped__ if is_kernel(value) else value
    if not isinstance(function, FunctionType):
        raise TypeError(f"sdfg.build takes a function, not {type(value).__name__}")
    if export := _create_export(
        function.__name__.lstrip("_"), value, function.__code__.co_filename
    ):
        return export
    raise UsageError(f"{function.__name__} needs annotated parameters, as in `a: sdfg.f64[N]`")


def _format_import_error(path: str, error: BaseException) -> str:
    if isinstance(error, SyntaxError):
        return f"{error.filename or path}:{error.lineno or 1}: {error.msg}"
    lines = [x.lineno for x in traceback.extract_tb(error.__traceback__) if x.filename == path]
    return f"{path}:{(lines or [1])[-1]}: {type(error).__name__}: {error}"


def _create_export(name: str, value: Any, path: str) -> Export | None:
    function = value.__wrapped__ if is_kernel(value) else value
    if not isinstance(function, FunctionType) or function.__code__.co_filename != path:
        return None
    annotations = inspect.get_annotations(function, eval_str=True)
    has_sdfg_annotation = any(isinstance(hint, Annotation) for hint in annotations.values())
    if not (
        bool(annotations) if is_kernel(value) else has_sdfg_annotation and not name.startswith("_")
    ):
        return None
    loc = Location(path, function.__code__.co_firstlineno, 1)
    if not is_c_identifier(name) or is_keyword(name) or name.lower().startswith("sdfg_"):
        raise UsageError(f"{loc}: {name} cannot be the name of a C function; rename it")
    parameters = []
    for parameter in inspect.signature(function).parameters.values():
        annotation = _parse_annotation(annotations.get(parameter.name))
        if annotation is None or parameter.kind not in (
            parameter.POSITIONAL_ONLY,
            parameter.POSITIONAL_OR_KEYWORD,
        ):
            raise UsageError(
                f"{loc}: {parameter.name} of {name} must be a plain parameter with an "
                "annotation such as sdfg.f64[N, M], sdfg.i32, int or float"
            )
        parameters.append(
            Parameter(parameter.name, annotation, annotations[parameter.name] in PYTHON_TYPES)
        )
    result = _parse_annotation(annotations.get("return"))
    if annotations.get("return") is not None and (result is None or result.shape):
        raise UsageError(f"{loc}: {name} can return only one number; store the rest in parameters")
    sizes = {
        x for parameter in parameters for size in parameter.annotation.shape for x in size.names
    }
    for size in (parameter for parameter in parameters if parameter.name in sizes):
        if size.annotation.shape or not size.annotation.type.is_integer:
            raise UsageError(f"{loc}: {size.name} is a size of {name}, so it must be an integer")
    return Export(name, function, tuple(parameters), result, loc)


def _parse_annotation(hint: Any) -> Annotation | None:
    if isinstance(hint, Annotation):
        return hint
    types = {dtype.type: type for dtype, type in TYPES.items()} | PYTHON_TYPES
    return Annotation(types[hint]) if isinstance(hint, type) and hint in types else None
