"""The resource budget of an FPGA. One bitstream holds all kernels of a program, so regions that
exceed the budget stay on the CPU.
"""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from sdfg.linkstage.results.plan import FpgaKernel, GeneratedRegion, Plan, PlannedUnit, ScopeAction
from sdfg.linkstage.results.report import KernelEstimate, LoopReport
from sdfg.linkstage.support.options import Options, UsageError
from sdfg.passes.fpga.boards import BOARDS, DEFAULT_BOARD, Board, Resources
from sdfg.passes.offload.host_accesses import RELEASE


def get_board(options: Options) -> Board:
    if (name := options.device_arch or DEFAULT_BOARD) not in BOARDS:
        raise UsageError(f"--sdfg-arch={name}: the FPGA boards are {', '.join(BOARDS)}")
    return BOARDS[name]


def get_designs(region: GeneratedRegion) -> tuple[FpgaKernel, ...]:
    """Return the FPGA kernels of `region`: none if it belongs to another target."""
    return tuple(code for code in region.device_code if isinstance(code, FpgaKernel))


def apply_resource_budget(units: Sequence[PlannedUnit]) -> list[PlannedUnit]:
    """Return `units` without the FPGA regions that exceed the board's resources. Regions are
    admitted by descending estimated work, and --sdfg-force admits all.
    """
    fpga_units = [unit for unit in units if any(map(get_designs, unit.plan.regions))]
    if not fpga_units:
        return list(units)
    if len(board_names := sorted({get_board(unit.options).name for unit in fpga_units})) > 1:
        raise UsageError(
            f"the objects request the boards {' and '.join(board_names)}; link with one --sdfg-arch"
        )
    board = BOARDS[board_names[0]]
    admitted_kernels = dict[str, Resources]()
    rejection_reasons = dict[GeneratedRegion, str]()
    regions = (region for unit in fpga_units for region in unit.plan.regions if get_designs(region))
    for region in sorted(regions, key=lambda region: -region.priority):
        candidate_kernels = admitted_kernels | {
            kernel.name: _get_resources(kernel.estimate) for kernel in get_designs(region)
        }
        resources, budget = sum(candidate_kernels.values(), Resources()), board.compute_budget(1)
        if region.is_forced or resources.can_fit_in(budget):
            admitted_kernels = candidate_kernels
        else:
            rejection_reasons[region] = (
                f"with the kernels of higher priority, the {board.name} would need"
                f" {resources.format_excess(budget)}"
            )
    return [replace(unit, plan=_remove_regions(unit.plan, rejection_reasons)) for unit in units]


def _get_resources(estimate: KernelEstimate) -> Resources:
    return Resources(estimate.luts, estimate.dsps, estimate.brams, estimate.urams, estimate.ports)


def _remove_regions(plan: Plan, rejection_reasons: Mapping[GeneratedRegion, str]) -> Plan:
    removed_regions = [region for region in plan.regions if region in rejection_reasons]
    reasons_by_location = {region.loc: rejection_reasons[region] for region in removed_regions}
    cpu_locations = {region.loc for region in plan.regions if not region.is_offloaded}

    def update_loop_report(loop_report: LoopReport) -> LoopReport:
        if loop_report.region is None or loop_report.region not in reasons_by_location:
            return loop_report
        reason = reasons_by_location[loop_report.region]
        base_report = LoopReport(
            loop_report.loop,
            loop_report.function,
            True,
            call_chain=loop_report.call_chain,
            data_scope=loop_report.data_scope,
        )
        if loop_report.region in cpu_locations:
            return replace(
                base_report,
                region=loop_report.region,
                done=("run on the CPU",),
                offload_refusal=reason,
            )
        return replace(base_report, reason=reason)

    # A data scope relies on each removed region to fetch its own arrays.
    releases = (
        ScopeAction(region.hook, region.flag, region.frame_bytes, RELEASE)
        for region in removed_regions
        if region.keeps_arrays_on_device
    )
    return replace(
        plan,
        regions=tuple(region for region in plan.regions if region not in rejection_reasons),
        loop_reports=tuple(map(update_loop_report, plan.loop_reports)),
        actions=(*plan.actions, *releases),
    )
