"""The unit of optimization: the statements behind one hook, with their guards and settings."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import Enum, auto
from typing import Any

from sdfg.ir import build
from sdfg.ir.call_summaries import CallSummaries
from sdfg.ir.expressions import Expr, Memlet, Var, variables
from sdfg.ir.nodes import Body, Guard, HostCompilerInfo, Location, Loop, Remark, Schedule
from sdfg.ir.types import Type
from sdfg.ir.walk import find_nodes
from sdfg.passes.core.compilation import get_compilation
from sdfg.passes.core.target_info import TargetInfo
from sdfg.passes.core.tuning_parameters import TuningParameters

THREAD_COUNT = Var("threads#runtime")  # An input of every region.


def create_variable(name: str, type: Type = Type.I64) -> Var:
    """Return a variable of `type` with a unique name based on `name`.

    The suffix is zero-padded, so later variables sort later whatever was optimized before.
    """
    return Var(get_compilation().create_name(name.partition("#")[0]), type)


class RefusalKind(Enum):
    """The category of a refusal, for the decisions that depend on it."""

    OTHER = auto()
    NOT_FUSED = auto()  # The statements of a multi-statement region do not fuse.


class Refusal(Exception):
    """A transformation is illegal or unprofitable. `reason` completes "not done, because"."""

    def __init__(self, reason: str, loc: Location, kind: RefusalKind = RefusalKind.OTHER) -> None:
        super().__init__(f"{loc}: {reason}")
        self.reason = reason
        self.loc = loc
        self.kind = kind


@dataclass(frozen=True)
class Machine:
    """The parameters of the host CPU that the cost models use."""

    vector_bytes: int = 32
    vector_registers: int = 16
    has_fma: bool = True
    cache_bytes: int = 1 << 20  # The size of the largest cache that is private to a core.


@dataclass(frozen=True)
class Settings:
    """The options and the target description under which a region is optimized."""

    machine: Machine
    host: HostCompilerInfo
    force: bool = False  # Ignore profitability.
    may_speculate: bool = False  # Nothing can observe floating-point exception flags.
    target: TargetInfo = field(default_factory=TargetInfo)
    # The program's observable state that a device lacks. Only targets with device memory read it.
    observes_fp_state: bool = False
    observes_errno: bool = False
    tuning: TuningParameters = field(default_factory=TuningParameters)
    # Indexed by nest key.
    nest_tuning: Mapping[str, TuningParameters] = field(default_factory=dict)


@dataclass(frozen=True)
class PromotedScalar:
    """A scalar in memory that the region keeps in a variable."""

    stored_tag = "Cell"

    memlet: Memlet
    initial: Var
    current: Var | None  # Set only if the region writes the scalar.
    is_dereferenceable: bool  # Loading it in the prologue cannot fault.
    loc: Location


@dataclass(frozen=True)
class Extent:
    """The variables that hold the minimum and the maximum of one subscript."""

    low: Var
    high: Var


@dataclass(frozen=True)
class RegionFacts:
    """The results of whole-program analyses for a region. The defaults assume nothing."""

    object_sizes: Mapping[Var, int] = field(default_factory=dict)  # By address; 0 if unknown.
    constant_arrays: Mapping[Var, tuple[Expr, ...]] = field(default_factory=dict)  # By address.
    call_summaries: CallSummaries | None = None  # None if the region has no calls to inline.
    expected_values: Mapping[Memlet, Expr] = field(default_factory=dict)  # From the call sites.
    # The points-to sets of the input pointers that have one.
    points_to: Mapping[Var, frozenset[str]] = field(default_factory=dict)
    temporaries: frozenset[Var] = frozenset()  # Pointers to arrays that only the region reads.
    invariant_inputs: frozenset[Var] = frozenset()  # Constant during the lifetime of those arrays.


@dataclass(frozen=True)
class Region:
    """The code behind one hook.

    The `prologue` may fall back to the host's code, so it has no side effects. Once its guards
    pass, `body` runs.
    """

    body: Body
    loc: Location
    inputs: frozenset[Var]  # Defined on entry, and never assigned by the body.
    live_out: frozenset[Var]
    settings: Settings
    facts: RegionFacts = field(default_factory=RegionFacts)
    prologue: Body = ()
    promoted_scalars: tuple[PromotedScalar, ...] = ()
    extents: Mapping[str, tuple[Extent, ...]] = field(default_factory=dict)  # Indexed by container.
    inspector: Body = ()  # Runs after `prologue`; separate so that it can be scheduled.
    checks: Body = ()  # Guards that run after the inspector.
    epilogue: Body = ()
    remarks: tuple[Remark, ...] = ()  # Remarks on loops that no longer exist.
    is_user_transformed: bool = False  # A user's pass changed it, so it is always kept.
    flops_and_bytes: tuple[Expr, ...] = ()  # Of one execution; empty if unknown.
    # The back end's results, keyed by their dataclass. See `get_target_data`.
    target_data: Mapping[type, Any] = field(default_factory=dict)

    def get_target_data[T](self, data_class: type[T]) -> T:
        """Return the entry of type `data_class`, or a default instance if no pass has set one."""
        data: T = self.target_data.get(data_class) or data_class()
        return data

    def update_target_data(self, data_class: type[Any], **changes: Any) -> Region:
        """Return a copy in which the entry of type `data_class` has the field values `changes`.

        An entry that equals the default is not stored, so `|` merges the data of two regions.
        """
        data = replace(self.get_target_data(data_class), **changes)
        target_data = {**self.target_data, data_class: data}
        if data == data_class():
            del target_data[data_class]
        return replace(self, target_data=target_data)

    def add_guard(
        self, condition: Expr, reason: str, loc: Location, depends_on: frozenset[Var] | None = None
    ) -> Region:
        """Return the region with a guard on `condition`, which excludes some paths.

        If the guard may pass on one entry and fail on the next, the original code may read elements
        of a temporary that the region has not written, so the temporaries are dropped. `depends_on`
        overrides the variables that decide the guard.
        """
        if condition == build.TRUE:
            return self
        operands = variables(condition) if depends_on is None else depends_on
        facts = self.facts
        if not operands <= facts.invariant_inputs:
            facts = replace(facts, temporaries=frozenset())
        return replace(self, prologue=(*self.prologue, Guard(condition, reason, loc)), facts=facts)

    @property
    def is_outer_loop_sequential(self) -> bool:
        """Whether no pass has scheduled the loop at the region's own location."""
        outer_loops = (loop for loop in find_nodes(self.body, Loop) if loop.loc == self.loc)
        return all(
            loop.schedule is Schedule.SEQUENTIAL and not loop.is_scheduled for loop in outer_loops
        )

    @property
    def all_remarks(self) -> list[Remark]:
        return [
            *self.remarks,
            *(remark for loop in find_nodes(self.body, Loop) for remark in loop.remarks),
        ]
