"""Recovery of the syntax tree of a Python function object."""

import ast
import dis
import inspect
import linecache
import warnings
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from types import CodeType, FunctionType

from sdfg.python_frontend.errors import TranslationError, create_unsupported_error

type Definition = ast.FunctionDef | ast.Lambda

# A notebook compiles each statement separately, which changes the bytecode of method calls.
_IGNORED_OPCODES = ("PUSH_NULL", "EXTENDED_ARG", "NOP", "CACHE")
_SUSPENDING_FLAGS = inspect.CO_GENERATOR | inspect.CO_COROUTINE | inspect.CO_ASYNC_GENERATOR


def find_definition(function: FunctionType) -> Definition:
    code = function.__code__
    if code.co_flags & _SUSPENDING_FLAGS:
        raise create_unsupported_error(
            f"the generator or coroutine {code.co_name}", "write a plain function"
        )
    has_text = False
    for text in filter(None, _read_sources(function)):
        has_text = True
        with suppress(SyntaxError):
            tree, module = _parse_source(text, code.co_filename)
            if any(_is_same_code(code, other) for other in _walk_code_objects(module)):
                return _find_innermost_definition(tree, code)
    if has_text:
        raise TranslationError(f"{code.co_filename} has changed since it was imported; reload it")
    raise TranslationError(
        f"Python has kept no source of {code.co_name}, as for standard input and exec(); "
        "define it in a file, a notebook or the interactive prompt"
    )


def _read_sources(function: FunctionType) -> Iterator[str]:
    """Yield the source of the file of `function`: first as cached at decoration time, then as it is
    now.
    """
    yield "".join(linecache.getlines(function.__code__.co_filename))
    with suppress(OSError):
        yield "".join(inspect.findsource(function)[0])


@lru_cache(maxsize=16)
def _parse_source(text: str, file: str) -> tuple[ast.Module, CodeType]:
    with warnings.catch_warnings(action="ignore"):  # The import has already reported them.
        tree = ast.parse(text, file)
        return tree, compile(tree, file, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT, dont_inherit=True)


def _walk_code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _walk_code_objects(constant)


def _is_same_code(code: CodeType, other: CodeType) -> bool:
    if (code.co_name, code.co_firstlineno) != (other.co_name, other.co_firstlineno):
        return False
    is_rewritten = any(name.startswith("@py") for name in code.co_names)  # By pytest.
    return is_rewritten or code == other or _list_instructions(code) == _list_instructions(other)


def _list_instructions(code: CodeType) -> list[object]:
    return [
        _list_instructions(instruction.argval)
        if isinstance(instruction.argval, CodeType)
        else (instruction.opname, None if instruction.opcode in dis.hasjump else instruction.argval)
        for instruction in dis.get_instructions(code)
        if instruction.opname not in _IGNORED_OPCODES
    ]


def _find_innermost_definition(tree: ast.Module, code: CodeType) -> Definition:
    """Return the innermost definition in `tree` that matches `code`. One line may contain several
    lambdas.
    """
    positions = [
        (line, column, end_line, end)
        for line, end_line, column, end in code.co_positions()
        if line and end_line and column is not None and end and (line, column) != (end_line, end)
    ]

    def matches_code(node: Definition) -> bool:
        if isinstance(node, ast.FunctionDef):
            first_line = min(
                [node.lineno, *(decorator.lineno for decorator in node.decorator_list)]
            )
            return (node.name, first_line) == (code.co_name, code.co_firstlineno)
        start = (node.lineno, node.col_offset)
        end = (node.end_lineno or 0, node.end_col_offset or 0)
        contains_all = all(start <= position[:2] and position[2:] <= end for position in positions)
        return code.co_name == "<lambda>" and node.lineno == code.co_firstlineno and contains_all

    nodes = (
        x for x in ast.walk(tree) if isinstance(x, ast.FunctionDef | ast.Lambda) and matches_code(x)
    )
    names = list(code.co_varnames[: code.co_argcount])
    candidates = [x for x in nodes if [a.arg for a in (*x.args.posonlyargs, *x.args.args)] == names]
    return candidates[-1]
