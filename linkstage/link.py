"""The link stage's driver: from the executable of the first link to the objects for the second."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from sdfg.ir import section_format
from sdfg.ir.nodes import Unit
from sdfg.ir.serialize import serialize_value
from sdfg.linkstage.api.backend_loader import can_cache_plans, load_backend
from sdfg.linkstage.planning.tuning_file import compute_settings_digest
from sdfg.linkstage.program.elf import Binary
from sdfg.linkstage.results.plan import PlannedLink, PlannedUnit
from sdfg.linkstage.results.report import LoopReport, Report, merge_loop_reports
from sdfg.linkstage.support.cache import Cache, compute_digest, compute_optimizer_digest
from sdfg.linkstage.support.options import UsageError, parse_options
from sdfg.linkstage.targets.backend import BuildContext
from sdfg.linkstage.targets.cpu.hook_table import create_support_sources
from sdfg.linkstage.targets.registry import check_target_name
from sdfg.linkstage.toolchain.compile_sources import Source, compile_sources, save_sources
from sdfg.linkstage.toolchain.host_compiler import find_toolchain

# isl and networkx take longer to load than a cached link takes.
lazy from sdfg.linkstage.planning.planner import plan_valid_units

MessageCallback = Callable[[str], None]


def read_units(binary: Binary, warn: MessageCallback) -> list[tuple[Unit, bytes]]:
    """Return each readable unit of `binary`, with its payload. A corrupt record is skipped after
    one call of `warn`.
    """
    units = []
    for record in dict.fromkeys(section_format.parse_records(binary.section)):
        try:
            if isinstance(record, section_format.CorruptRecord):
                raise ValueError(record.reason)
            if record.kind == section_format.RecordKind.UNIT:
                unit = record.load(Unit)
                check_target_name(parse_options(unit.options).target)
                units.append((unit, record.payload))
        except (ValueError, UsageError, RecursionError) as error:
            warn(f"one object is not optimized, because its SDFGs cannot be read: {error}")
    return units


def plan_program(
    binary: Binary,
    link_options: Sequence[str],
    compiler: Sequence[str],
    cache: Cache,
    warn: MessageCallback,
) -> list[PlannedUnit]:
    """Return the plan of each unit in `binary`. A repeated link reuses the plan in `cache` if its
    toolchain and tuning file are unchanged.
    """
    cache_key = (
        compute_digest(
            compute_optimizer_digest(),
            binary.section,
            binary.symbol_table,
            binary.symbol_names,
            binary.is_shared_library,
            binary.observable_state,
            link_options,
        )
        + ".link"
    )
    get_toolchain = partial(find_toolchain, tuple(compiler))

    cached_link = cache.load_value(cache_key, PlannedLink)
    digests = (
        {unit.options: unit.settings_digest for unit in cached_link.units} if cached_link else {}
    )
    if cached_link and all(
        compute_settings_digest(options, get_toolchain) == cached_digest
        for options, cached_digest in digests.items()
    ):
        for warning in cached_link.warnings:
            warn(warning)
        return list(cached_link.units)
    warnings: list[str] = []
    units = read_units(binary, warnings.append)
    for warning in warnings:
        warn(warning)
    planned_units = plan_valid_units(units, binary, link_options, get_toolchain, cache)
    if all(
        can_cache_plans(unit.options) and not unit.plan.internal_errors for unit in planned_units
    ):
        cache.write_entry(
            cache_key, serialize_value(PlannedLink(tuple(planned_units), tuple(warnings)))
        )
    return planned_units


def merge_unit_reports(planned_units: Sequence[PlannedUnit]) -> tuple[LoopReport, ...]:
    loop_reports = [loop_report for unit in planned_units for loop_report in unit.plan.loop_reports]
    return merge_loop_reports(
        sorted(
            loop_reports,
            key=lambda loop_report: bool(loop_report.region and loop_report.call_chain),
        )
    )


def generate_objects(
    planned_units: Sequence[PlannedUnit],
    link_options: Sequence[str],
    compiler: Sequence[str],
    binary: Binary,
    cache: Cache,
    scratch_directory: Path,
    print_note: MessageCallback,
) -> list[Path]:
    """Compile and return the object files to add to the link. Without any region, they hold only
    the run time.
    """
    active_units = [unit for unit in planned_units if unit.plan.regions]
    regions = [region for unit in active_units for region in unit.plan.regions]
    toolchains = [
        find_toolchain(tuple(compiler), arch)
        for arch in dict.fromkeys(unit.options.arch for unit in active_units or planned_units)
    ]
    features = sorted({name for toolchain in toolchains for name in toolchain.cpu_features})
    link_report = Report(
        merge_unit_reports(planned_units), tuple(link_options), binary.observable_state
    )
    report = section_format.encode_record(section_format.RecordKind.REPORT, link_report)
    has_debug_info = binary.has_line_table  # Many Makefiles pass -g only when compiling.
    # Regions with the same code share a symbol, which must be defined once.
    sources = list({region.function: region.source for region in regions}.values())
    sources += dict.fromkeys(helper for region in regions for helper in region.helpers)
    actions = [action for unit in active_units for action in unit.plan.actions]
    sources += {action.function: action.source for action in actions if action.source}.values()
    sources += create_support_sources(regions, actions, features, report, binary)
    save_directories = frozenset(
        Path(unit.options.save_temps) for unit in planned_units if unit.options.save_temps
    )
    context = BuildContext(toolchains[0], cache, scratch_directory, save_directories, print_note)
    sources += _build_target_sources(active_units, context)
    for directory in save_directories:
        save_sources(sources, directory)
    if flags := (*binary.code_model_flags, *(["-g"] if has_debug_info else [])):
        sources = [replace(source, flags=(*source.flags, *flags)) for source in sources]
    return compile_sources(sources, toolchains[0], cache, scratch_directory)


def _build_target_sources(units: Sequence[PlannedUnit], context: BuildContext) -> list[Source]:
    """Return the sources that the back end of each of `units` adds to the program."""
    units_by_target = defaultdict[str, list[PlannedUnit]](list)
    for unit in units:
        units_by_target[unit.options.target].append(unit)
    backends = {name: load_backend(group[0].options) for name, group in units_by_target.items()}
    # A program can contain only one device run time.
    device_targets = sorted(name for name in backends if backends[name].info.has_device_memory)
    if len(device_targets) > 1:
        raise UsageError(
            f"the objects select the targets {' and '.join(device_targets)};"
            " link with one --sdfg-target"
        )
    return [
        source
        for name, backend in backends.items()
        for source in backend.build_program(units_by_target[name], context)
    ]
