"""The planner, which gets the plan of each function from the cache or from a worker process."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sdfg.ir.nodes import SDFG, Call, Hook, Unit, While
from sdfg.ir.serialize import serialize_value
from sdfg.ir.walk import count_nodes, find_nodes, walk
from sdfg.linkstage.api import plugins
from sdfg.linkstage.api.backend_loader import can_cache_plans, load_backend, load_backend_chain
from sdfg.linkstage.planning.compile_region import Extensions, RegionCallback, RegionCompiler
from sdfg.linkstage.planning.select_regions import plan_function
from sdfg.linkstage.planning.tuning_file import compute_settings_digest, read_tuning_parameters
from sdfg.linkstage.program.elf import Binary
from sdfg.linkstage.program.merge_units import InputFile, Program
from sdfg.linkstage.results.plan import Plan, PlannedUnit
from sdfg.linkstage.support.bisection import isolate_failures
from sdfg.linkstage.support.cache import Cache, compute_digest, compute_optimizer_digest
from sdfg.linkstage.support.options import Options, UsageError, parse_options
from sdfg.linkstage.support.progress import show_progress
from sdfg.linkstage.support.workers import Failure, StepRunner, run_in_workers
from sdfg.linkstage.targets.backend import Backend
from sdfg.linkstage.targets.registry import check_target_name
from sdfg.linkstage.toolchain.host_compiler import Toolchain, detect_machine
from sdfg.passes.core.region import Settings
from sdfg.passes.core.tuning_parameters import TuningParameters
from sdfg.passes.interprocedural.region_extraction import RegionExtractor


def plan_valid_units(
    units: Sequence[tuple[Unit, bytes]],
    binary: Binary,
    link_options: Sequence[str],
    get_toolchain: Callable[[str], Toolchain],
    cache: Cache,
) -> list[PlannedUnit]:
    """Return the plan of each of `units`. A unit that cannot be merged with the others gets an
    internal error, and calls into it are not followed.
    """

    def merge_units(indices: list[int]) -> Planner:
        selected_indices = set(indices)
        subset = [
            (unit if index in selected_indices else _strip_code(unit), payload)
            for index, (unit, payload) in enumerate(units)
        ]
        return Planner(subset, binary, link_options, get_toolchain)

    planner, errors = isolate_failures(range(len(units)), merge_units)
    planned_units = planner.plan_units(cache)
    for index, error in errors.items():
        message = f"{units[index][0].source}: {type(error).__name__}: {error}"
        planned_units[index] = replace(planned_units[index], plan=Plan((), (), (message,)))
    return planned_units


def _strip_code(unit: Unit) -> Unit:
    """Return `unit` without its code, keeping only what affects other files, such as its use of the
    rounding mode.
    """
    return Unit(
        unit.source,
        unit.key,
        (),
        (),
        (),
        unit.host,
        unit.options,
        address_taken_functions=unit.address_taken_functions,
    )


class Planner:
    """The planner for all files of one link."""

    def __init__(
        self,
        units: Sequence[tuple[Unit, bytes]],
        binary: Binary,
        link_options: Sequence[str],
        get_toolchain: Callable[[str], Toolchain],
        propagates_constants: bool = True,
    ) -> None:
        self._files = [_create_input_file(unit, payload, link_options) for unit, payload in units]
        self._get_toolchain = get_toolchain
        self.program = program = Program(self._files, binary)
        host = program.unit.host
        is_whole_program = binary.is_linked and not binary.is_shared_library
        self._extractor = RegionExtractor(program.unit, is_whole_program, propagates_constants)
        self._reads_fp_flags = binary.observable_state.fp_flags or host.reads_fp_flags
        self._observed_state = (
            binary.observable_state.fp_state or host.reads_fp_flags,
            binary.observable_state.errno,
        )
        distinct_options = dict.fromkeys(file.options for file in self._files)
        self._settings_digests = {
            options: compute_settings_digest(options, get_toolchain) for options in distinct_options
        }
        # These are loaded before the workers start, so that an error is reported only once.
        self._backends = {options: load_backend_chain(options) for options in distinct_options}
        self._tuning_parameters = {
            options: read_tuning_parameters(options.schedules) for options in distinct_options
        }
        self._extensions = {options: _load_extensions(options) for options in distinct_options}

    def create_compiler(
        self,
        function: SDFG,
        callback: RegionCallback | None = None,
        backend: Backend | None = None,
        tuning: TuningParameters | None = None,
    ) -> RegionCompiler:
        """Return a region compiler for `function` and `backend`, by default the host's back end.
        The parameters `tuning` override the tuning file.
        """
        file = self.program.get_file(function.name)
        toolchain = self._get_toolchain(file.options.arch)
        host = replace(file.unit.host, rounding_math=self.program.unit.host.rounding_math)
        may_speculate = not (self._reads_fp_flags or host.rounding_math)
        backend = backend or self._backends[file.options][-1]
        settings = Settings(
            detect_machine(toolchain),
            host,
            file.options.force,
            may_speculate,
            backend.info,
            *self._observed_state,
        )
        extensions = Extensions()
        if backend.accepts_extensions:
            settings = replace(settings, nest_tuning=self._tuning_parameters[file.options])
            extensions = self._extensions[file.options]
        if tuning:
            settings = replace(settings, nest_tuning={}, tuning=tuning)
        return RegionCompiler(
            function,
            self.program,
            self._extractor,
            toolchain,
            settings,
            backend,
            extensions,
            callback,
        )

    def plan_units(self, cache: Cache, callback: RegionCallback | None = None) -> list[PlannedUnit]:
        """Return the plan of each file. A `callback` receives the pass history of every region, so
        `cache` is not used then."""
        plans = self._plan_functions(cache, callback)
        plans_by_file = defaultdict(list)
        for function in self.program.unit.functions:
            if plan := plans.get(function.name):
                plans_by_file[self.program.get_file(function.name).identity].append(plan)
        units = [
            PlannedUnit(
                _merge_plans(plans_by_file[file.identity]),
                file.options,
                self._settings_digests[file.options],
            )
            for file in self._files
        ]
        backends = {backend.name: backend for chain in self._backends.values() for backend in chain}
        for backend in backends.values():
            units = backend.admit_regions(units)
        return units

    def _plan_functions(self, cache: Cache, callback: RegionCallback | None) -> dict[str, Plan]:
        """Return the plan of each function that has a loop or a hook, by its name."""
        program, plans, uncached_keys = self.program, dict[str, Plan](), dict[SDFG, str]()
        for function in program.unit.functions:
            if any(isinstance(node, Hook | While) for node in walk(function.body)):
                try:
                    cache_key = self._compute_cache_key(function)
                    if callback or not can_cache_plans(program.get_file(function.name).options):
                        cache_key = ""
                    plan = cache.load_value(cache_key, Plan) if cache_key else None
                except Exception as error:
                    plan = Plan((), (), (f"{function.loc}: {type(error).__name__}: {error}",))
                if plan:
                    plans[function.name] = plan
                else:
                    uncached_keys[function] = cache_key
        # The largest functions start first, to balance the load at the end.
        queue = sorted(uncached_keys, key=lambda function: -count_nodes(function.body))
        tasks = [
            partial(self._plan_function, function, uncached_keys[function], cache, callback)
            for function in queue
        ]
        with show_progress("optimizing", len(tasks), "functions") as advance:
            results = run_in_workers(tasks, advance)
        for function, result in zip(queue, results, strict=True):
            if isinstance(result, Failure) and result.is_usage_error:
                raise UsageError(result.cause)
            if isinstance(result, Failure):
                result = Plan((), (), (f"{function.loc}: {result.cause}",))
            plans[function.name] = result
        return plans

    def _compute_cache_key(self, function: SDFG) -> str:
        # In a recursion, a summary depends on the visit order, which must not vary with the
        # workers.
        for call in find_nodes(function.body, Call):
            self._extractor.calls.summarize((call,))
        options, host = self.program.get_file(function.name).options, self.program.unit.host
        environment = (self._settings_digests[options], self._reads_fp_flags, host.rounding_math)
        argument_facts = ""
        if any(find_nodes(function.body, Hook)):
            argument_facts = self._extractor.argument_propagation.get_facts(function).fingerprint
        has_device = any(backend.info.has_device_memory for backend in self._backends[options])
        digest = compute_digest(
            compute_optimizer_digest(),
            self.program.compute_fingerprint(function),
            argument_facts,
            environment,
            self._observed_state if has_device else (),
        )
        return f"{digest}.plan"

    def _plan_function(
        self,
        function: SDFG,
        cache_key: str,
        cache: Cache,
        callback: RegionCallback | None,
        step_runner: StepRunner,
    ) -> Plan:
        """Plan `function`, and store the plan in `cache` if `cache_key` is not empty."""
        options = self.program.get_file(function.name).options
        disabling_option = "--sdfg-target=none" if options.is_disabled else ""
        if self.program.is_excluded(function.name):
            disabling_option = "--sdfg-exclude"
        compilers = [
            self.create_compiler(function, callback, backend) for backend in self._backends[options]
        ]
        plan = plan_function(compilers, self._extractor, step_runner, disabling_option)
        # Stored now, so that it survives an interrupted link.
        if cache_key and not plan.internal_errors:
            cache.write_entry(cache_key, serialize_value(plan))
        return plan


def _load_extensions(options: Options) -> Extensions:
    library_nodes = plugins.load_library_nodes(options.library)
    return Extensions(plugins.load_extra_passes(options.passes, library_nodes), library_nodes)


def _create_input_file(unit: Unit, payload: bytes, link_options: Sequence[str]) -> InputFile:
    options = parse_options([*unit.options, *link_options])
    check_target_name(options.target)
    keeps_sync_hooks = load_backend(options).info.has_device_memory
    try:
        Path(options.save_temps).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UsageError(f"--sdfg-save-temps={options.save_temps}: {error.strerror}") from None
    identity = compute_digest(payload, replace(options, report=False, strict=False))
    return InputFile(unit, options, identity, keeps_sync_hooks)


def _merge_plans(plans: list[Plan]) -> Plan:
    return Plan(
        tuple(region for plan in plans for region in plan.regions),
        tuple(loop_report for plan in plans for loop_report in plan.loop_reports),
        tuple(error for plan in plans for error in plan.internal_errors),
        tuple(action for plan in plans for action in plan.actions),
    )
