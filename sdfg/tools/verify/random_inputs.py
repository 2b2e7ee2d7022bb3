"""The search for seeded inputs that pass a region's guards, and the execution of the region's
versions on them.
"""

import ctypes
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from sdfg.ir.expressions import Const, Op, Var, get_operands, walk_subexpressions
from sdfg.ir.nodes import Guard
from sdfg.ir.types import Type
from sdfg.ir.walk import find_nodes, memlets
from sdfg.linkstage.api.argument_frame import ArgumentFrame
from sdfg.linkstage.support.options import UsageError
from sdfg.passes.core.region import Region
from sdfg.passes.symbolic.polynomial import Poly

SIZES = ((23, 9, 4), (41, 14))  # Each input set uses its first size within the access budget.
ACCESS_BUDGET, MAX_ACCESS_BUDGET = 2_000_000, 60_000_000  # The maximum is for constant sizes.
MIN_ACCESS_COUNT = 400
MAX_TRIALS = 300
MAX_PERTURBED_SIZES = 8
TIMEOUT_SECONDS = 30  # For one run of an optimized version.
FAULT_STATUS = -1_000_000

RegionFunction = Any  # A function of the loaded library, which takes a frame.
SearchParameter = Var | int  # A frame slot, or a memory address.


@dataclass(frozen=True)
class Inputs:
    seed: int
    size: int
    access_budget: int = ACCESS_BUDGET
    parameters: dict[SearchParameter, int] = field(default_factory=dict)

    def __str__(self) -> str:
        return ", ".join(
            f"{parameter.shown} = {value}"
            for parameter, value in self.parameters.items()
            if isinstance(parameter, Var)
        )


@dataclass(frozen=True)
class InstrumentedCode:
    """The functions of a region that report each memory access to the run time."""

    store_tables: RegionFunction  # Initializes the constant tables.
    run_reference: RegionFunction
    run_guards: RegionFunction
    compare_results: RegionFunction


class TestHarness:
    def __init__(
        self,
        library: ctypes.CDLL,
        code: InstrumentedCode,
        final_region: Region,
        slots: Sequence[Var],
        allows_inexact: bool,
    ) -> None:
        self._library, self._code, self._final_region = library, code, final_region
        self._variables, self._allows_inexact = slots, allows_inexact
        library.sdfg_reset_inputs.restype = library.sdfg_create_array.restype = ctypes.c_void_p
        library.sdfg_run_with_timeout.restype = ctypes.c_long
        self._frame = ArgumentFrame(slots)
        self.guards = list(find_nodes(final_region.prologue, Guard))
        self.failed_guard: Guard | None = None  # The first guard that the best inputs fail.

    def _get_global(self, name: str) -> ctypes.c_long:
        return ctypes.c_long.in_dll(self._library, name)

    def _run_function(self, function: RegionFunction, frame: ArgumentFrame, timeout: float) -> int:
        arguments = ctypes.c_void_p(frame.address), ctypes.c_long(int(1000 * timeout))
        result: int = self._library.sdfg_run_with_timeout(function, *arguments)
        return result

    def _copy_frame(self) -> ArgumentFrame:
        copy = ArgumentFrame(self._variables)
        copy.bytes[:] = self._frame.bytes
        return copy

    def _load_inputs(self, inputs: Inputs) -> None:
        arguments = (inputs.seed, inputs.size, inputs.access_budget, self._allows_inexact)
        if not self._library.sdfg_reset_inputs(*map(ctypes.c_long, arguments)):
            raise UsageError("random inputs need 64 GiB of address space; raise `ulimit -v`")
        memory_parameters = [item for item in inputs.parameters.items() if isinstance(item[0], int)]
        self._get_global("sdfg_size_input_count").value = len(memory_parameters)
        self._get_parameter_table(len(memory_parameters))[:] = [
            number for pair in memory_parameters for number in pair
        ]
        rng = random.Random(inputs.seed)
        for var in self._variables:
            if var.type is Type.PTR:
                self._frame[var] = self._library.sdfg_create_array()
            elif var.type.is_floating:
                self._frame[var] = rng.uniform(0.25, 1.25)
            elif var.type.size <= 8:
                self._frame[var] = var.type.wrap(inputs.parameters.setdefault(var, inputs.size))

    def _get_parameter_table(self, count: int) -> Any:
        return (ctypes.c_long * (2 * count)).in_dll(self._library, "sdfg_size_inputs")

    def score_inputs(self, inputs: Inputs) -> tuple[int, int]:
        """Return the number of guards that `inputs` pass, or -1 if the reference code fails, and
        the capped number of memory accesses.

        The reference results become the expected ones, and newly encountered parameters are added
        to `inputs`.
        """
        self._load_inputs(inputs)
        self._run_function(self._code.store_tables, self._copy_frame(), 1)
        self._library.sdfg_snapshot_memory(ctypes.c_long(1))
        status = self._run_function(
            self._code.run_reference, self._copy_frame(), 0.2 + inputs.access_budget / 1e7
        )
        access_count = self._get_global("sdfg_access_count").value
        if status != FAULT_STATUS:
            self._library.sdfg_snapshot_memory(ctypes.c_long(0))
            self._library.sdfg_restore_inputs(ctypes.c_long(0))
            self._get_global("sdfg_access_count").value = 0
            status = self._run_function(
                self._code.run_guards, self._copy_frame(), 0.2 + inputs.access_budget / 1e7
            )
        table = self._get_parameter_table(self._get_global("sdfg_size_input_count").value)[:]
        inputs.parameters.update(zip(table[::2], table[1::2], strict=True))
        passed_count = (
            -1 if status == FAULT_STATUS else -status - 1 if status < 0 else len(self.guards)
        )
        return passed_count, min(access_count, MIN_ACCESS_COUNT) if passed_count >= 0 else 0

    def find_difference(self, function: RegionFunction) -> str | None:
        """Describe how the results of `function` differ from the reference on the last scored
        inputs. Return "" if they agree, and None if a guard of `function` fails.
        """
        self._library.sdfg_restore_inputs(ctypes.c_long(1))
        if (
            status := self._run_function(function, frame := self._copy_frame(), TIMEOUT_SECONDS)
        ) == FAULT_STATUS:
            return f"the code crashes, or exceeds the timeout of {TIMEOUT_SECONDS} s"
        if status <= 0:
            return None
        self._library.sdfg_compare_memory()
        self._run_function(self._code.compare_results, frame, 1)
        text = ctypes.string_at(ctypes.addressof(self._get_global("sdfg_mismatch_message")))
        return text.decode(errors="replace")

    def generate_inputs(self, seed: int) -> Iterator[Inputs]:
        """Yield input sets from `seed` that pass all guards. Each is the last scored one when it is
        yielded.
        """
        for set_index, sizes in enumerate(SIZES):
            candidates = [self._create_initial_inputs(seed + set_index, size) for size in sizes]
            if set_index == 0:
                smallest_inputs = self._create_initial_inputs(seed, sizes[-1])
                candidates.append(replace(smallest_inputs, access_budget=MAX_ACCESS_BUDGET))
            initial_inputs = next(
                (candidate for candidate in candidates if self.score_inputs(candidate)[0] >= 0),
                candidates[len(sizes) - 1],
            )
            if (inputs := self._search_inputs(initial_inputs)) is None:
                return
            yield inputs

    def _create_initial_inputs(self, seed: int, size: int) -> Inputs:
        """Return inputs from `seed` in which every size equals `size`, and every stride is
        contiguous for that size.
        """
        parameters: dict[SearchParameter, int] = {}
        for memlet, _ in memlets(self._final_region.body):
            for rank, step in enumerate(reversed(memlet.indices)):
                has_expected_value = (
                    isinstance(stride := step.stride, Op) and stride.name == "usually"
                )
                stride = get_operands(stride)[0] if has_expected_value else stride
                match Poly.from_value(stride).terms:
                    case (((Var() as var,), factor),) if var in self._variables and factor > 0:
                        parameters.setdefault(var, max(memlet.type.size * size**rank // factor, 1))
        for guard in self.guards:
            match guard.condition:
                case Op(name="eq", args=(Var() as var, Const(value=value))) if (
                    var in self._variables
                ):
                    parameters[var] = value
        return Inputs(seed, size, ACCESS_BUDGET, parameters)

    def _search_inputs(self, best: Inputs) -> Inputs | None:
        """Improve `best` by hill climbing, one parameter at a time, until all guards pass. Return
        None if they never do.
        """
        rng, goal, size = random.Random(best.seed), (len(self.guards), MIN_ACCESS_COUNT), best.size
        guard_constants = (
            x
            for guard in self.guards
            for x in walk_subexpressions(guard.condition)
            if isinstance(x, Const)
        )
        values = [
            0,
            0,
            1,
            1,
            1,
            2,
            4,
            8,
            *(x.value for x in guard_constants if 0 < x.value < 1 << 16),
        ]
        values += (
            n**power * unit for n in (size, size + 4) for power in (1, 2) for unit in (1, 1, 4, 8)
        )
        score = self.score_inputs(best)
        trial_count = MAX_TRIALS if best.access_budget == ACCESS_BUDGET else 0

        def try_value(parameter: SearchParameter, value: int) -> None:
            nonlocal best, score
            trial = replace(best, parameters=best.parameters | {parameter: value})
            if (trial_score := self.score_inputs(trial)) >= score:
                best, score = trial, trial_score

        for _ in range(trial_count if score[0] >= 0 else trial_count // 10):
            if score == goal or not best.parameters:
                break
            try_value(rng.choice([*best.parameters]), rng.choice(values))
        if score == goal and trial_count > 0:
            # Equal sizes would hide a bug that swaps two of them.
            equal_sizes = [
                parameter for parameter, value in best.parameters.items() if value == size
            ]
            for parameter in equal_sizes[:MAX_PERTURBED_SIZES]:
                try_value(parameter, size - rng.randint(1, 3))
        if self.score_inputs(best)[0] == len(self.guards) and score[1] > 0:
            return best
        self.failed_guard = self.guards[score[0]] if 0 <= score[0] < len(self.guards) else None
        return None
