"""Compares dumps to check that a rewritten copy of a file is equivalent to the original."""

import re

from sdfg.lifting.fortran.parsing.dump import parse_dump

# gfortran stores symbols in randomized search trees, whose shape depends on every label. The shape
# determines the numbers of the unnamed symbols that USE imports, the order of a type's vtable, the
# order of defined operators, and which ENTRY symbol lists the shared dummies.
_UNORDERED_SYMBOL = re.compile(
    r"(?m)^( *)symtree: '(?:@\d+'|__v(?:tab|type)_).*\n(?:\1 .*\n| *\n)*"
)
_FORMAL_NAMESPACE = re.compile(r"(?m)^( *)Formal namespace\n(?:\1.*\n| *\n)*")
_DEFINED_OPERATORS = re.compile(r"(?<=User operators:\n)(?:\s*\n *[a-z]+:[\w$ ]+(?=\n))+")
_LABEL = re.compile(r"(?m)^\d+|\b(?:NOP|CONTINUE|END DO)\b|(?<=DO) +\d+ ")


def normalize_dump(dump: str) -> list[str]:
    """Return the tokens of `dump`, without labels and without the parts whose order depends on
    labels.
    """
    dump = _DEFINED_OPERATORS.sub(lambda lines: " ".join(sorted(lines[0].split("\n"))), dump)
    dump = _FORMAL_NAMESPACE.sub("", _UNORDERED_SYMBOL.sub("", dump))
    return _LABEL.sub(" ", dump).split()


def collect_binding_orders(dump: str) -> set[tuple[str, ...]]:
    """Return, for each type with type-bound procedures that `dump` defines, its name followed by
    the names of its bindings in order.
    """
    orders = set()
    for scope in parse_dump(dump, is_complete=False):
        for vtable in scope.symbols:
            if vtable.name.startswith("__vtype_") and not vtable.module:
                entries = (line.split()[0].removeprefix("(") for line in vtable.member_lines)
                # gfortran's own entries begin with an underscore, and their order is fixed.
                if bindings := [name for name in entries if not name.startswith("_")]:
                    orders.add((vtable.name, *bindings))
    return orders
