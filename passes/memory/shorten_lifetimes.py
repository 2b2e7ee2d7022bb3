"""Limit the memory of each array of a Python kernel to the range from its first to its last use.

The scopes of a chain of temporaries nest, so all would be allocated at once, where NumPy holds two.
"""

from dataclasses import replace

from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Allocate, Body, Call, Node, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_used, get_direct_reads, rewrite, walk
from sdfg.passes.memory.reserve_scratch import has_stack_size

ACQUIRE_ARRAY, DISCARD_ARRAY = "sdfg_acquire_array", "sdfg_discard_array"


def shorten_lifetimes(body: Body) -> Body:
    """Return `body` with calls of ACQUIRE_ARRAY and DISCARD_ARRAY in each heap allocation."""
    return rewrite(body, _mark_lifetime)


def _mark_lifetime(node: Node) -> Body:
    if not isinstance(node, Allocate) or has_stack_size(node):
        return (node,)
    acquire = Call(ACQUIRE_ARRAY, (node.pointer,), None, node.loc)
    discard = Call(DISCARD_ARRAY, (node.pointer,), None, node.loc)
    body = node.body
    if not any(_may_copy_pointer(inner_node, node.pointer) for inner_node in walk(body)):
        body = _insert_at_use(body, discard, node.pointer, is_last=True)
    return (replace(node, body=_insert_at_use(body, acquire, node.pointer, is_last=False)),)


def _may_copy_pointer(node: Node, pointer: Var) -> bool:
    has_pointer_result = isinstance(node, Tasklet) and node.target.type is Type.PTR
    return (has_pointer_result or isinstance(node, Call)) and pointer in get_direct_reads(node)


def _insert_at_use(body: Body, call: Call, pointer: Var, is_last: bool) -> Body:
    """Insert `call` before the first use of `pointer` in `body`, or after the last if `is_last`."""
    indices = [index for index, node in enumerate(body) if pointer in collect_used((node,))]
    if not indices:
        return body
    user = body[index := indices[-1 if is_last else 0]]
    nodes: Body = (user, call) if is_last else (call, user)
    if isinstance(user, Allocate) and pointer not in get_direct_reads(user):
        nodes = (replace(user, body=_insert_at_use(user.body, call, pointer, is_last)),)
    return (*body[:index], *nodes, *body[index + 1 :])
