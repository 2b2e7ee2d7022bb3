"""Finds the labels that structured control flow can express."""

from collections import defaultdict

from sdfg.lifting.c.libclang import AstNode, CursorKind

LABEL_KINDS = (CursorKind.LABEL, CursorKind.CASE, CursorKind.DEFAULT)


def flatten_labels(statements: list[AstNode]) -> list[AstNode]:
    """Return `statements` with each label and case as a separate item before the statement that it
    labels.
    """
    flattened = []
    for statement in statements:
        while statement.kind in LABEL_KINDS:
            flattened.append(statement)
            statement = statement.children[-1]
        flattened.append(statement)
    return flattened


def find_forward_labels(body: AstNode) -> set[str]:
    """Return the labels in `body` that are reached only from earlier in their own block. A jump to
    such a label is an exit from the statements that precede it.
    """
    gotos: dict[str, list[int]] = defaultdict(list)
    spans: dict[str, list[tuple[int, int]]] = defaultdict(list)
    for node in body.walk_subtree():
        if node.kind == CursorKind.LABEL_ADDRESS:
            return set()
        if node.kind == CursorKind.GOTO:
            gotos[node.children[0].name].append(node.start)
        elif node.kind == CursorKind.LABEL:
            spans[node.name].append((0, 0))
        elif node.kind == CursorKind.COMPOUND:
            for label in flatten_labels(node.children):
                if label.kind == CursorKind.LABEL:
                    spans[label.name].append((node.start, label.start))
    # A label directly in a block has two entries; it has more only if `__label__` reuses its name.
    return {
        name
        for name, label_spans in spans.items()
        if len(label_spans) == 2
        and all(label_spans[0][0] < offset < label_spans[0][1] for offset in gotos[name])
    }


def collect_case_labels(body: AstNode) -> list[AstNode]:
    """Return the case labels, at any nesting depth, of the switch with the given `body`."""
    cases, stack = [], [body]
    while stack:
        node = stack.pop()
        if node.kind in (CursorKind.CASE, CursorKind.DEFAULT):
            cases.append(node)
        if node.kind != CursorKind.SWITCH and not node.is_expression:
            stack.extend(reversed(node.children))
    return cases
