"""Recognition of calls to the C library's allocator."""

from collections.abc import Callable

from sdfg.ir import build
from sdfg.ir.abi import get_linker_symbol
from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Allocate, Assume, Body, Branch, Call, Node, Opaque, Tasklet
from sdfg.ir.types import Type
from sdfg.ir.walk import collect_exit_labels, get_outputs, map_bodies, walk

_ALLOCATORS = ("malloc", "calloc", "aligned_alloc", "memalign", "valloc")
_MAX_SCOPED_BYTES = 1 << 36  # Above this, the original code runs and handles the failure.


class AllocatorModel:
    def __init__(self, is_replaced: Callable[[str], bool]) -> None:
        self._is_standard = not any(map(is_replaced, (*_ALLOCATORS, "free")))

    def is_allocation(self, call: Call) -> bool:
        returns_pointer = call.result is not None and call.result.type is Type.PTR
        return (
            self._is_standard
            and returns_pointer
            and get_linker_symbol(call.function) in _ALLOCATORS
        )

    def is_deallocation(self, call: Call) -> bool:
        has_one_argument = len(call.args) == 1 and not call.argument_specs
        return self._is_standard and has_one_argument and get_linker_symbol(call.function) == "free"

    def scope_allocations(self, body: Body) -> Body:
        """Return `body` with an `Allocate` node for each `malloc` and `free` pair in one statement
        sequence.
        """
        body = tuple(map_bodies(node, self.scope_allocations) for node in body)
        pairs = [
            pair for index in range(len(body)) if (pair := self._find_malloc_free_pair(body, index))
        ]
        if not pairs:
            return body
        first_index, last_index = pairs[0][0], max(end for _, end, _ in pairs)
        pointers = {var for _, _, aliases in pairs for var in aliases}
        if not all(_is_leak_free(node, pointers) for node in body[first_index:last_index]):
            return body
        starts, ends = {start for start, _, _ in pairs}, {end for _, end, _ in pairs}
        scoped_body: Body = ()
        for index in reversed(range(first_index, last_index)):
            node = body[index]
            if index in starts:
                assert isinstance(node, Call) and node.result
                size = Var(f"size#{node.result.name}")
                scoped_body = (
                    Tasklet(size, build.cast(node.args[0], Type.I64), node.loc),
                    Assume(
                        size,
                        0,
                        _MAX_SCOPED_BYTES,
                        node.loc,
                        f"malloc requests at most {_MAX_SCOPED_BYTES >> 30} GiB",
                    ),
                    Allocate(node.result, size, scoped_body, node.loc),
                )
            elif index not in ends:
                scoped_body = (node, *scoped_body)
        return (*body[:first_index], *scoped_body, *body[last_index + 1 :])

    def _find_malloc_free_pair(self, body: Body, index: int) -> tuple[int, int, set[Var]] | None:
        """Match `p = malloc(size)` at `index` of `body`. Return `index`, the index of `free(p)`,
        and the variables that hold the pointer.
        """
        match body[index : index + 2]:
            case (
                Call(result=Var() as result, args=(_,)) as call,
                Tasklet(target=Var() as pointer) as copy,
            ):
                if not (self.is_allocation(call) and get_linker_symbol(call.function) == "malloc"):
                    return None
            case _:
                return None
        for end, node in enumerate(body[index + 2 :] if copy.value == result else (), index + 2):
            if isinstance(node, Call) and self.is_deallocation(node) and node.args == (pointer,):
                return index, end, {result, pointer}
            if any(
                pointer in get_outputs(descendant)
                for descendant in walk((node,))
                if not isinstance(descendant, Opaque)
            ):
                break
        return None


def _is_leak_free(node: Node, pointers: set[Var]) -> bool:
    """Return whether `node` cannot jump past a `free`, except when one of `pointers` is null."""
    if not collect_exit_labels((node,)):
        return True
    if not isinstance(node, Branch) or collect_exit_labels(node.otherwise):
        return False
    return build.fold_null_tests(node.condition, pointers) == build.FALSE
