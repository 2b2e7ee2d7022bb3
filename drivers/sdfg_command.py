"""The `sdfg` command, which inspects, verifies, profiles and tunes objects, archives and
programs."""

import argparse
import json
import sys
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from sdfg.drivers import process
from sdfg.drivers.sdfg_arguments import create_parser
from sdfg.ir.printer import format_unit
from sdfg.linkstage.results import report
from sdfg.linkstage.support.atomic_files import require_writable, write_atomically
from sdfg.linkstage.support.options import PREFIX, UsageError
lazy from sdfg.linkstage import load as loading
lazy from sdfg.linkstage.planning import tuning_file
lazy from sdfg.passes.core.region import Refusal
lazy from sdfg.tools import run_program
lazy from sdfg.tools.profile import command as profile
lazy from sdfg.tools.replan import InspectedBinary
lazy from sdfg.tools.tune import command as tune
lazy from sdfg.tools.verify import command as verify
lazy from sdfg.tools.view import command as view

ParsedArgs = argparse.Namespace


def main() -> NoReturn:
    process.run_main(run_command)


def run_command(argv: list[str]) -> int:
    args, statuses = create_parser().parse_args(argv), list[int]()
    if output := getattr(args, "output", None):
        source = getattr(args, "file", None) or run_program.find_program(args.program)
        may_replace = (
            args.command == "apply" and source.is_file() and loading.is_saved_graph(source)
        )
        require_writable(output, [] if may_replace else [source])
    # Only the main thread receives SIGINT, which must stop the trial runs.
    if args.command == "tune":
        return _run_tune(args)
    process.run_with_deep_stack(lambda: statuses.append(_COMMANDS[args.command](args) or 0))
    return statuses[0]


def _open_binary(path: Path, args: ParsedArgs) -> InspectedBinary:
    passes = [f"{PREFIX}passes={pass_file}" for pass_file in getattr(args, "passes", ())]
    return InspectedBinary.from_path(path, process.print_warning, passes)


def _print_toolchain_path(args: ParsedArgs) -> None:
    print(Path(__file__).with_name("toolchain.cmake"))


def _run_show(args: ParsedArgs) -> None:
    if args.file.is_file() and loading.is_saved_graph(args.file):
        sys.stdout.write(str(loading.load(args.file)))
    else:
        sys.stdout.write(
            "\n".join(format_unit(unit) for unit, _ in _open_binary(args.file, args).read_units())
        )


def _run_report(args: ParsedArgs) -> None:
    loop_reports = _open_binary(args.file, args).get_loop_reports()
    if args.json:
        print(json.dumps(report.convert_to_json(loop_reports), indent=2))
    else:
        sys.stdout.write(report.format_report(loop_reports))


def _run_verify(args: ParsedArgs) -> int:
    counts = Counter[str]()
    for outcome, line in verify.verify_regions(_open_binary(args.file, args), args.seed):
        counts[outcome] += 1
        print(line)
    outcomes = (verify.AGREES, verify.DIFFERS, verify.UNCHECKED)
    print(
        f"{counts.total()} regions:",
        ", ".join(f"{counts[outcome]} {outcome}" for outcome in outcomes),
    )
    return int(counts[verify.DIFFERS] > 0)


def _run_profile(args: ParsedArgs) -> int:
    result = profile.profile_command(args.program)
    print("", *profile.format_profile(result), sep="\n")
    if result.status:
        process.print_warning(f"the program ended with the status {result.status}")
    if args.output:
        write_atomically(args.output, profile.serialize_profile(result))
    return result.status


def _run_view(args: ParsedArgs) -> None:
    measurements = args.profile and profile.read_profile(args.profile)
    source_directories = [*args.sources, Path(), args.file.parent]
    write_atomically(
        args.output,
        view.build_page(_open_binary(args.file, args), source_directories, measurements),
    )


def _run_apply(args: ParsedArgs) -> None:
    try:
        graph = loading.load(args.file, args.function)
        for name, loops, keywords in args.steps:
            graph = getattr(graph, name)(*loops, **keywords)
    except (Refusal, ValueError) as error:
        raise UsageError(str(error)) from None
    if args.output:
        graph.save(args.output)
    if args.loops:
        print(*(f"{name}: {loop.loc}" for name, loop in graph.loops.items()), sep="\n")
    else:
        sys.stdout.write(graph.c_source() if args.c else str(graph))


def _run_tune(args: ParsedArgs) -> int:
    existing_entries = (
        tuning_file.read_tuning_file(str(args.output)) if args.output.is_file() else {}
    )
    program = _open_binary(run_program.find_program(args.program), args)
    entries = existing_entries | tune.Tuner(program, args.program, args.budget, print).tune()
    write_atomically(args.output, tuning_file.format_tuning_file(entries).encode())
    print(f"Build with {PREFIX}schedules={args.output}")
    return 0


_COMMANDS: dict[str, Callable[[ParsedArgs], int | None]] = {
    "toolchain": _print_toolchain_path,
    "show": _run_show,
    "report": _run_report,
    "verify": _run_verify,
    "profile": _run_profile,
    "view": _run_view,
    "apply": _run_apply,
}
