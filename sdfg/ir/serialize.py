"""The JSON form of the IR.

An object is a list: its class's tag, then its fields in the order of their declaration. The tag
is the class attribute `stored_tag`, or else the class's name. A change to a tag, to the order of
fields or to an enum's values is a change of format, which `section_format.VERSION` must follow.
Later formats have only added fields at the end, which take their defaults in an earlier one unless
`migrations` derives them.
"""

import json
from dataclasses import fields, is_dataclass
from enum import Enum
from functools import cache
from types import UnionType
from typing import Any, get_args, get_origin, get_type_hints

from sdfg.ir.migrations import migrate_object


@cache
def _get_field_names(kind: type) -> tuple[str, ...]:
    return tuple(field.name for field in fields(kind))


@cache
def _get_tag(kind: type) -> str:
    return str(vars(kind).get("stored_tag", kind.__name__))


def _encode_dataclass(value: Any) -> list[Any]:
    kind: type = type(value)
    return [_get_tag(kind), *[getattr(value, name) for name in _get_field_names(kind)]]


def serialize_value(value: Any) -> bytes:
    text = json.dumps(value, default=_encode_dataclass, separators=(",", ":"), check_circular=False)
    return text.encode()


@cache
def _get_field_types(kind: type) -> tuple[Any, ...]:
    hints = get_type_hints(kind)
    return tuple(hints[name] for name in _get_field_names(kind))


@cache
def _get_classes_by_tag(annotation: Any) -> dict[str, type]:
    members = get_args(annotation) if get_origin(annotation) is UnionType else (annotation,)
    return {
        _get_tag(kind): kind for kind in members if isinstance(kind, type) and is_dataclass(kind)
    }


def _decode_value(data: Any, annotation: Any) -> Any:
    if isinstance(data, list):
        if classes := _get_classes_by_tag(annotation):
            kind = classes[data[0]]
            types = _get_field_types(kind)[: len(data) - 1]
            value = kind(*(_decode_value(*pair) for pair in zip(data[1:], types, strict=True)))
            missing_fields = _get_field_names(kind)[len(types) :]
            return migrate_object(value, missing_fields) if missing_fields else value
        if get_origin(annotation) is tuple:
            item = get_args(annotation)[0]
            return tuple(_decode_value(element, item) for element in data)
    elif isinstance(annotation, type) and issubclass(annotation, Enum):
        return annotation(data)
    elif isinstance(data, annotation):
        return data
    elif get_origin(annotation) is UnionType:  # Of a plain value and None.
        return _decode_value(data, get_args(annotation)[0])
    raise TypeError(f"expected {annotation}")


def decode_json[T](data: Any, kind: type[T]) -> T:
    """Return the instance of `kind` that `data` describes. Raise ValueError if it
    describes none."""
    try:
        result: T = _decode_value(data, kind)
    except (TypeError, LookupError) as error:
        raise ValueError(f"not a valid {kind.__name__}") from error
    return result
