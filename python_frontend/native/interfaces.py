"""Generation of the C header and the Fortran module that declare the kernels of an object file."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from sdfg.ir.types import C_TYPE_NAMES, Type
from sdfg.linkstage.targets.c.expressions import is_keyword
from sdfg.python_frontend.annotations import Annotation, Size
from sdfg.python_frontend.native.exports import Export

_NOTICE = "Written by sdfg-cc. Changes to it will be lost."
_CPP_RESERVED_NAMES = re.compile(
    r"and|bool|catch|class|complex|delete|explicit|export|false|friend|I|imaginary|mutable|namespace"
    r"|new|not|operator|or|private|protected|public|template|this|throw|true|try|typeid|typename"
    r"|using|virtual|xor|errno|NULL|EOF|u?int\d+_t"
)
_FORTRAN_KINDS = {
    Type.BOOL: "logical(c_bool)",
    Type.F32: "real(c_float)",
    Type.F64: "real(c_double)",
    Type.C64: "complex(c_float_complex)",
    Type.C128: "complex(c_double_complex)",
}


@dataclass(frozen=True)
class Interface:
    export: Export
    written_arrays: frozenset[str]  # The array parameters that the kernel may store to.
    result: Type | None

    @property
    def parameters(self) -> list[tuple[str, Annotation]]:
        sizes = ((name, Annotation(Type.I64)) for name in self.export.symbols)
        return [
            *((parameter.name, parameter.annotation) for parameter in self.export.parameters),
            *sizes,
        ]


def _legalize_names(names: Iterable[str], reserved_names: Iterable[str] = ()) -> dict[str, str]:
    """Map `names` to identifiers that are valid in C, C++ and Fortran.

    Ignoring case, the results differ from one another and from `reserved_names`.
    """
    used_names, result = {name.lower() for name in reserved_names}, {}
    for name in names:
        base = re.sub(r"\W", "_", name, flags=re.ASCII)[:50]
        base = base if base[:1].isalpha() and not base.lower().startswith("c_") else "x" + base
        candidate, suffix = base, 1
        while (
            candidate.lower() in used_names
            or is_keyword(candidate)
            or _CPP_RESERVED_NAMES.fullmatch(candidate)
        ):
            suffix += 1
            candidate = f"{base}_{suffix}"
        used_names.add(candidate.lower())
        result[name] = candidate
    return result


def _format_c_type(type: Type) -> str:
    if type is Type.BOOL:
        return "bool"
    return (
        f"{'' if type.is_signed else 'u'}int{8 * type.size}_t"
        if type.is_integer
        else C_TYPE_NAMES[type]
    )


def emit_c_header(interfaces: Sequence[Interface]) -> str:
    """Return a C header that declares `interfaces`.

    It has no include guard, since C allows repeated declarations.
    """
    lines = [f"/* {_NOTICE} */", "#include <stdbool.h>", "#include <stdint.h>", ""]
    lines += ["#ifdef __cplusplus", 'extern "C" {', "#endif", ""]
    for interface in interfaces:
        names = _legalize_names(name for name, _ in interface.parameters)
        params, shapes = [], []
        for name, annotation in interface.parameters:
            is_const = annotation.shape and name not in interface.written_arrays
            qualifier = "const " if is_const else ""
            pointer = "*" if annotation.shape else ""
            params.append(f"{qualifier}{_format_c_type(annotation.type)} {pointer}{names[name]}")
            extents = "".join(f"[{_format_size(size, names)}]" for size in annotation.shape)
            if extents:
                shapes.append(names[name] + extents)
        result = _format_c_type(interface.result) if interface.result else "void"
        if shapes:
            lines.append(f"/* {', '.join(shapes)} */")
        lines += [f"{result} {interface.export.name}({', '.join(params) or 'void'});", ""]
    return "\n".join([*lines, "#ifdef __cplusplus", "}", "#endif", ""])


def _format_size(size: Size, names: dict[str, str]) -> str:
    return repr(Size(tuple((factor, tuple(map(names.__getitem__, x))) for factor, x in size.terms)))


def _format_fortran_type(type: Type) -> str:
    return _FORTRAN_KINDS.get(type) or f"integer(c_int{8 * type.size}_t)"


def emit_fortran_module(name: str, interfaces: Sequence[Interface]) -> str:
    names = _legalize_names(interface.export.name for interface in interfaces)
    has_name_conflict = name.lower() in map(str.lower, names.values())
    (module,) = _legalize_names(
        [f"{name}_kernels" if has_name_conflict else name], names.values()
    ).values()
    lines = [f"! {_NOTICE}", f"module {module}", "  implicit none", "  interface"]
    for interface in interfaces:
        lines += (
            f"    {line}"
            for line in _emit_fortran_procedure(interface, names[interface.export.name])
        )
    return "\n".join([*lines, "  end interface", f"end module {module}", ""])


def _emit_fortran_procedure(interface: Interface, name: str) -> Iterator[str]:
    """Yield the lines that declare `interface` as the Fortran procedure `name`.

    Array axes are reversed, since Fortran is column-major.
    """
    names = _legalize_names((parameter_name for parameter_name, _ in interface.parameters), [name])
    procedure_kind = "function" if interface.result else "subroutine"
    yield f"{procedure_kind} {name}( &"
    yield from (
        f"    {dummy_name}{',' if position < len(names) else ''} &"
        for position, dummy_name in enumerate(names.values(), 1)
    )
    yield f'    ) bind(c, name="{interface.export.name}")'
    yield "  use, intrinsic :: iso_c_binding"
    for parameter_name, annotation in sorted(
        interface.parameters, key=lambda entry: bool(entry[1].shape)
    ):
        extents = ", ".join(_format_size(size, names) for size in reversed(annotation.shape))
        intent = "inout" if parameter_name in interface.written_arrays else "in"
        declaration = (
            f"intent({intent}) :: {names[parameter_name]}({extents})"
            if extents
            else f"value :: {names[parameter_name]}"
        )
        yield f"  {_format_fortran_type(annotation.type)}, {declaration}"
    if interface.result:
        yield f"  {_format_fortran_type(interface.result)} :: {name}"
    yield f"end {procedure_kind} {name}"
