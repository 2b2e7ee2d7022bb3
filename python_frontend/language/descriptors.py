"""Computed attributes and items of captured objects.

The C extension reads each input once, before the kernel modifies any array. So a property,
`__get__`, `__getattr__` or `__getitem__` written in Python is inlined at each use.
"""

import inspect
from collections.abc import Callable
from enum import Enum
from functools import cached_property, partial
from types import FunctionType, ModuleType
from typing import Any

from sdfg.ir import build
from sdfg.python_frontend.arrays.values import CapturedObject, Value, describe_value
from sdfg.python_frontend.errors import TranslationError, UnsupportedError, create_unsupported_error
from sdfg.python_frontend.input_guards import ABSENT, read_member
from sdfg.python_frontend.language.scope import Scope


def find_python_method(value: Any, name: str) -> FunctionType | None:
    """Return the method `name` of the class of `value` if it is written in Python, or else None."""
    method = inspect.getattr_static(type(value), name, None)
    is_defined = any(name in vars(base) for base in type(value).__mro__)
    return method if is_defined and isinstance(method, FunctionType) else None


def call_method(scope: Scope, owner: CapturedObject, name: str, *args: Value) -> Value:
    return scope.evaluator.call_function(
        scope, _read_class_member(scope, owner, name), [owner, *args], {}
    )


def _read_class_member(scope: Scope, owner: CapturedObject, name: str) -> Value:
    """Return the member `name` of the class of `owner`, bypassing the descriptor protocol."""
    captures, classes = scope.captures, type(owner.object).__mro__
    index = next(index for index, base in enumerate(classes) if name in vars(base))
    hierarchy = captures.read_attribute(captures.read_attribute(owner, "__class__"), "__mro__")
    members = captures.read_attribute(captures.read_member(hierarchy, index, False), "__dict__")
    return captures.read_member(members, name, False)


def read_attribute(scope: Scope, owner: CapturedObject, name: str) -> Value:
    """Return `getattr(owner, name)`, or ABSENT if the attribute does not exist."""
    captures, instance = scope.captures, owner.object
    member = inspect.getattr_static(instance, name, ABSENT)
    class_member = next((vars(x)[name] for x in type(instance).__mro__ if name in vars(x)), None)
    is_stored = isinstance(instance, ModuleType) or (
        isinstance(instance, Enum) and name in ("name", "value")
    )
    if is_stored:
        return captures.read_attribute(owner, name)
    if isinstance(class_member, cached_property):
        return _read_cached_property(scope, owner, name, is_cached=member is not class_member)

    may_be_computed = find_python_method(instance, "__getattr__") or find_python_method(
        class_member, "__get__"
    )
    if may_be_computed and type(instance).__dictoffset__ and not isinstance(instance, type):
        # This read adds a guard on whether the instance's `__dict__` has the attribute.
        captures.read_member(captures.read_attribute(owner, "__dict__"), name, False)

    def call_getter() -> Value:
        getter = captures.read_attribute(_read_class_member(scope, owner, name), "fget")
        return scope.evaluator.call_function(scope, getter, [owner], {})

    def call_descriptor_get() -> Value:
        descriptor = _read_class_member(scope, owner, name)
        owner_class = captures.read_attribute(owner, "__class__")
        return call_method(scope, descriptor, "__get__", owner, owner_class)

    if find_python_method(instance, "__getattribute__"):
        inline: Callable[[], Value] = partial(call_method, scope, owner, "__getattribute__", name)
    elif member is ABSENT and find_python_method(instance, "__getattr__"):
        inline = partial(call_method, scope, owner, "__getattr__", name)
    elif member is class_member and find_python_method(member, "__get__"):
        inline = call_descriptor_get
    elif member is class_member and isinstance(member, property):
        inline = call_getter
    elif find_python_method(member, "__get__") and isinstance(instance, type):
        raise create_unsupported_error(
            f"the descriptor {name} of a class", "pass its value as an argument"
        )
    else:
        return captures.read_attribute(owner, name)
    return _inline_or_read_attribute(scope, owner, name, inline, isinstance(member, property))


def _read_cached_property(scope: Scope, owner: CapturedObject, name: str, is_cached: bool) -> Value:
    captures = scope.captures
    if is_cached and not captures.has_read(owner, name):
        return captures.read_member(captures.read_attribute(owner, "__dict__"), name, False)
    if not captures.has_read(owner, name) and captures.has_stores():
        raise create_unsupported_error(
            f"the first use of the cached property {name} after a store to an argument",
            "read it before the store, or before the call",
        )
    return captures.read_attribute(owner, name)


def _inline_or_read_attribute(
    scope: Scope, owner: CapturedObject, name: str, inline: Callable[[], Value], is_property: bool
) -> Value:
    """Call `inline` to translate the getter of the attribute `name` of `owner`.

    If the getter is unsupported but only returns a stored object, the attribute is read on kernel
    entry instead.
    """
    cx, location = scope.cx, scope.cx.loc
    try:
        with cx.capture_nodes() as nodes, cx.constraints.assume_locally(build.TRUE):
            try:
                return inline()
            except TranslationError as error:
                if error.error_type is UnsupportedError:
                    nodes.clear()
                raise
    except TranslationError as error:
        if error.error_type is not UnsupportedError:
            raise
        first, second = (read_member(owner.object, name, True) for _ in range(2))
        # Small integers are the same object even if they are computed.
        if first is not second or (is_property and isinstance(first, int | str | None)):
            reason = f"{error} (in the attribute {name} of {describe_value(owner)})"
            raise TranslationError(reason) from None
        cx.loc = location
        return scope.captures.read_attribute(owner, name)
    finally:
        cx.emit(*nodes)
