"""The nodes of an SDFG: a tree of structured control flow with tasklets as its leaves.

Nodes are immutable and compare by identity, so analyses can cache on them cheaply.
"""

from dataclasses import dataclass
from enum import StrEnum

from sdfg.ir.abi import Argument, Dummy, ExpectedValue, GlobalBinding
from sdfg.ir.expressions import Expr, Memlet, Var


@dataclass(frozen=True, order=True)
class Location:
    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"


class RemarkKind(StrEnum):
    """The transformation that a remark reports as applied or missed.

    Decisions test the kind, never the text. Each value is part of the stored format, and is
    the default text of its remarks.
    """

    OTHER = "other"
    THREADED = "threaded"
    VECTORIZED = "vectorized"
    OUTER_VECTORIZED = "vectorized across its inner loops"
    CONDITION_VECTORIZED = "filtered by vectors"
    UNROLLED = "unrolled"
    UNROLLED_AND_JAMMED = "unrolled and jammed"
    TILED = "tiled"
    TIME_TILED = "tiled in time"
    BLOCKED = "blocked"
    WAVEFRONT = "run as a wavefront"
    FUSED = "fused"
    DISTRIBUTED = "split"
    SPLIT_AT_PIVOT = "split at its pivot"
    INTERCHANGED = "interchanged"
    PEELED = "peeled at its ends"
    ARRAY_CONTRACTED = "contracted"
    ARRAY_PRIVATIZED = "private"
    REDUCTION = "reduction of"
    BUFFERED_REDUCTION = "terms buffered"
    OFFLOADED = "offloaded"
    STREAMED = "streamed"
    TIME_CHAINED = "chained in time"
    SYSTOLIC = "run on processing elements"
    INTERLEAVED = "interleaved"
    PIPELINED = "pipelined"
    USER_PASS = "changed by"
    LIBRARY_NODE = "run by"
    # Missed optimizations.
    NOT_THREADED = "not threaded"
    NOT_VECTORIZED = "not vectorized"
    NOT_STREAMED = "not streamed"
    USER_PASS_REFUSED = "not changed by"
    INITIATION_INTERVAL = "initiation interval"


@dataclass(frozen=True)
class Remark:
    """What was done to the source loop at `loop`, or what prevented it at `cause_loc`."""

    stored_tag = "Note"

    loop: Location
    text: str
    cause_loc: Location | None = None
    kind: RemarkKind = RemarkKind.OTHER
    reason: str = ""  # The reason of the refusal behind a missed optimization; `text` includes it.

    @staticmethod
    def create_applied(loop: Location, kind: RemarkKind, detail: str = "") -> Remark:
        """Return a remark that `kind` was applied to `loop`, with `detail` appended to its text."""
        return Remark(loop, f"{kind} {detail}" if detail else kind.value, None, kind)


class Schedule(StrEnum):
    """How a loop runs. Under any schedule but SEQUENTIAL it is a map, whose iterations may run in
    any order.
    """

    SEQUENTIAL = "sequential"
    PARALLEL = "parallel"  # Independent iterations that are not yet mapped to hardware.
    THREADS = "threads"
    GRID = "grid"  # Over the threads of a GPU.
    VECTOR = "vector"
    UNROLLED = "unrolled"


@dataclass(frozen=True, eq=False)
class Tasklet:
    """Compute `value`, which loads through the memlets in it, and store it in `target`."""

    target: Var | Memlet
    value: Expr
    loc: Location


@dataclass(frozen=True, eq=False)
class Call:
    """A call by name. `is_sequenced` is false where the language leaves its evaluation order to the
    compiler.

    `args` match the callee's parameters, unless `argument_specs` describes them for the link stage
    to bind.
    """

    function: str
    args: tuple[Expr, ...]
    result: Var | None
    loc: Location
    is_sequenced: bool = True
    argument_specs: tuple[Argument, ...] = ()
    updates: tuple[Var, ...] = ()  # The scalars that it passes by reference.
    variant: Expr | None = None  # For the callee's operations with `OpFlags.CALLER_VARIANT`.


@dataclass(frozen=True, eq=False)
class Branch:
    condition: Expr
    then: Body
    otherwise: Body
    loc: Location


@dataclass(frozen=True, eq=False)
class While:
    condition: Expr
    body: Body
    loc: Location


@dataclass(frozen=True, eq=False)
class Loop:
    """Run `body` for `start <= index < stop`. The body changes neither the index nor the bounds.

    The run time partitions a THREADS loop by its `estimated_cycles`. Later passes skip a nest that
    `is_scheduled` as a whole. They skip a loop that `has_opaque_bounds` too, but still visit its
    body.
    """

    index: Var
    start: Expr
    stop: Expr
    body: Body
    loc: Location
    schedule: Schedule = Schedule.SEQUENTIAL
    estimated_cycles: Expr | None = None
    remarks: tuple[Remark, ...] = ()
    is_scheduled: bool = False
    has_opaque_bounds: bool = False

    @property
    def is_vectorized(self) -> bool:
        """Whether a pass has vectorized this loop, which a THREADS schedule does not show."""
        return any(
            note.kind is RemarkKind.VECTORIZED and note.loop == self.loc for note in self.remarks
        )


@dataclass(frozen=True, eq=False)
class Block:
    """A statement sequence, which an `Exit` with the same label terminates."""

    label: str
    body: Body
    loc: Location


@dataclass(frozen=True, eq=False)
class Exit:
    label: str
    loc: Location


@dataclass(frozen=True, eq=False)
class Allocate:
    """An allocation of `size` bytes at `pointer`, which is live while `body` runs."""

    pointer: Var
    size: Expr
    body: Body
    loc: Location


@dataclass(frozen=True, eq=False)
class Opaque:
    """Code that was not lifted. It may access the scalars `reads` and `writes`, any global and any
    memory, and the addresses among `reads` escape.
    """

    reason: str
    reads: tuple[Var, ...]
    writes: tuple[Var, ...]
    loc: Location
    only_frees: bool = False  # It only deallocates the addresses that it reads.
    has_no_array_effects: bool = False  # For example, printing scalars or reading a clock.
    # If not 0, its only array effects are reads of this many memory ranges. The address and the
    # size of each range come last in `reads`.
    section_count: int = 0


class HookRole(StrEnum):
    """The purpose of a hook. All but REGION are synchronization hooks, which only the data scopes
    of a device use.
    """

    REGION = "region"
    DEVICE = "device"  # A region for the GPU alone.
    SYNC = "observer"  # It replaces nothing, and runs before the statement.
    BLOCK_SYNC = "whole observer"  # As SYNC, before a statement that has no region hook.


@dataclass(frozen=True, eq=False)
class Hook:
    """A program point where generated code may replace up to `span` of the following statements.

    The frame holds `slots` in this order. The caller reads back the slots that the statements
    assign.
    """

    number: int
    span: int
    slots: tuple[Var, ...]
    loc: Location
    role: HookRole = HookRole.REGION
    # Its loop may be a data scope, so a second hook follows the loop.
    has_closing_hook: bool = False


class GuardKind(StrEnum):
    """What a guard or an assumption checks, where a later decision depends on that.

    Decisions test the kind, never the reason. Each value is part of the stored format.
    """

    OTHER = "other"
    PROFITABILITY = "profitability"  # The region's estimated cycles outweigh its overhead.
    NO_ALIAS = "noalias"  # Arrays are disjoint, and subscripts stay within their dimensions.
    EQUAL_STRIDES = "equal strides"  # All declarations of one array have the same strides.
    INLINED_MATMUL = "inlined matmul"  # A MATMUL is within gfortran's limit for inline code.


@dataclass(frozen=True, eq=False)
class Assume:
    """The assumption `low <= value <= high`, on which a rewrite depends. It must become a guard."""

    value: Expr
    low: int
    high: int
    loc: Location
    reason: str = "no integer wraps"
    kind: GuardKind = GuardKind.OTHER


@dataclass(frozen=True, eq=False)
class Guard:
    """A run-time check. Unless `condition` holds, the region returns and the original code runs."""

    condition: Expr
    reason: str
    loc: Location
    kind: GuardKind = GuardKind.OTHER


Node = (
    Tasklet
    | Call
    | Branch
    | While
    | Loop
    | Block
    | Exit
    | Allocate
    | Opaque
    | Hook
    | Assume
    | Guard
)
Body = tuple[Node, ...]

_CLOSING_HOOK_OFFSET = 10_000_000  # Greater than the hook count of any file.
RETURN = "return"  # The label that leaves a function.


@dataclass(frozen=True)
class MemoryObject:
    """A named object in memory, whose address is `pointer`. `size` is 0 when it is unknown."""

    stored_tag = "Storage"

    pointer: Var
    size: int
    values: tuple[Expr, ...] = ()  # Its first elements, if it is a small constant table.


class Linkage(StrEnum):
    PRIVATE = "private"  # Every call is a `Call` in this unit.
    LOCAL = "local"  # This unit's calls reach this definition, but there may be other callers.
    EXPORTED = "exported"  # In a shared library, another definition may replace it.
    WEAK = "weak"  # Any link may replace it.


@dataclass(frozen=True, eq=False)
class SDFG:
    """One function. `statics` are its variables that outlive a call. As in a `Var`, a `#` suffix
    only makes `name` unique.

    Other files call it by its `symbol`, if it has one, and bind their arguments to its `dummies`.
    """

    name: str
    params: tuple[Var, ...]
    result: Var | None
    body: Body
    linkage: Linkage
    statics: tuple[Var, ...]
    objects: tuple[MemoryObject, ...]
    loc: Location
    symbol: str = ""
    dummies: tuple[Dummy, ...] = ()
    # Locals that inner procedures use as globals of the unit.
    host_associated: tuple[Var, ...] = ()
    noalias_pointers: tuple[Var, ...] = ()  # As in `Unit`, for arrays that no `Allocate` creates.
    expected_values: tuple[ExpectedValue, ...] = ()  # As in `Unit`, for its local variables.

    @property
    def shown(self) -> str:
        return get_display_name(self.name)


def get_display_name(name: str) -> str:
    """Return `name` without the `#` suffix that makes it unique."""
    return name.partition("#")[0]


@dataclass(frozen=True)
class HostCompilerInfo:
    """The host compiler's settings for one file that affect results or profitability."""

    stored_tag = "Host"

    vector_bytes: int  # The widest vectors that its loop vectorizer uses, or 0.
    rounding_math: bool
    reads_fp_flags: bool  # The file reads the floating-point status other than through libm.


@dataclass(frozen=True, eq=False)
class Unit:
    """One source file. `key` makes its hooks' symbols unique, and `options` are the `--sdfg-*`
    options that it was compiled with."""

    source: str
    key: str
    functions: tuple[SDFG, ...]
    globals: tuple[Var, ...]
    objects: tuple[MemoryObject, ...]
    host: HostCompilerInfo
    options: tuple[str, ...]
    global_bindings: tuple[GlobalBinding, ...] = ()
    accessor_globals: tuple[Var, ...] = ()  # Globals without a symbol, read through the accessor.
    noalias_pointers: tuple[Var, ...] = ()  # Pointers to mutually disjoint arrays.
    address_taken_functions: tuple[str, ...] = ()  # Symbols that are used other than in a `Call`.
    expected_values: tuple[ExpectedValue, ...] = ()  # For its globals. A variable may have several.


def get_hook_symbol(unit_key: str, number: int) -> str:
    return f"__sdfg_{unit_key}_{number}"


def create_closing_hook(hook: Hook) -> Hook:
    return Hook(hook.number + _CLOSING_HOOK_OFFSET, 0, (), hook.loc, HookRole.SYNC)


def get_flag_symbol(unit_key: str, number: int) -> str:
    return get_hook_symbol(unit_key, number) + "_on"


# The values of a hook's flag byte. A forced hook is called whatever its trip count.
FLAG_ON = 1
FLAG_FORCED = 2
MIN_HOOK_WORK = 3000  # An unforced hook is skipped below this estimated operation count.
