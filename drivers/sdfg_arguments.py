"""The command line of `sdfg`."""

import math
from argparse import Action, ArgumentParser, ArgumentTypeError
from functools import partial
from pathlib import Path
lazy from importlib.metadata import version

# For each: its value, how many loops that names, and the keyword for the numbers after a colon.
_STEPS = {
    "tile": ("LOOP,...[:SIZE,...]", 0, "size"),
    "interchange": ("LOOP,LOOP", 2, ""),
    "fuse": ("LOOP,LOOP", 2, ""),
    "split": ("LOOP", 1, ""),
    "unroll": ("LOOP[:FACTOR]", 1, "factor"),
    "vectorize": ("LOOP", 1, ""),
    "parallelize": ("LOOP", 1, ""),
}


def _parse_step(name: str, text: str) -> tuple[str, list[str], dict[str, object]]:
    """Parse `text`, the value of the option `name`, into the name of an SDFG method and its
    arguments.
    """
    (form, count, keyword), (names, _, tail) = _STEPS[name], text.partition(":")
    loops, numbers = names.split(","), tail.split(",") if tail else []
    is_valid = (
        all(loops) and count in (0, len(loops)) and all(number.isdecimal() for number in numbers)
    )
    if not is_valid or len(numbers) not in ((0, 1, len(loops)) if keyword else (0,)):
        raise ArgumentTypeError(f"expected {form}")
    value = [*map(int, numbers)] if numbers[1:] else int(tail or 0)
    return name, loops, {keyword: value} if numbers else {}


def _parse_seconds(text: str) -> float:
    if not (math.isfinite(value := float(text)) and value > 0):
        raise ArgumentTypeError("expected a positive number of seconds")
    return value


class _VersionAction(Action):
    """The `--version` action. It reads the package metadata only when invoked, since that
    is slow."""

    def __call__(self, parser: ArgumentParser, *args: object, **kwargs: object) -> None:
        print("sdfg", version("sdfg-cc"))
        parser.exit()


def create_parser() -> ArgumentParser:
    parser = ArgumentParser(
        prog="sdfg", description="Look into what sdfg-cc has built, and steer it."
    )
    parser.add_argument("--version", action=_VersionAction, nargs=0, help="print the version")
    commands = parser.add_subparsers(dest="command", required=True)

    def add_command(
        name: str, help_text: str, takes_program: bool = False, takes_passes: bool = False
    ) -> ArgumentParser:
        subparser = commands.add_parser(
            name, help=help_text, description=f"{help_text[0].upper()}{help_text[1:]}."
        )
        if takes_program:
            subparser.add_argument(
                "program", nargs="+", help="after --, the program and its arguments"
            )
        else:
            subparser.add_argument(
                "file", type=Path, help="an object, an archive, a library or a program"
            )
        if takes_passes:
            subparser.add_argument(
                *("--sdfg-passes", "--passes"),
                dest="passes",
                action="append",
                default=[],
                metavar="FILE.py",
                help="run these passes too; those that the file names are not run",
            )
        return subparser

    subparser = add_command(
        "report", "list every loop, with what was done or what stopped it", takes_passes=True
    )
    subparser.add_argument(
        "--json", action="store_true", help="print a JSON list, one entry a loop"
    )
    add_command("show", "print the SDFGs as text")
    subparser = add_command(
        "view", "write a page with the source, the graphs and the code", takes_passes=True
    )
    subparser.add_argument(
        "-o", "--output", type=Path, default=Path("sdfg.html"), help="by default sdfg.html"
    )
    subparser.add_argument("--profile", type=Path, help="from `sdfg profile -o`, for the roofline")
    subparser.add_argument(
        "--sources",
        type=Path,
        action="append",
        default=[],
        metavar="DIR",
        help="where else to look for sources",
    )
    subparser = add_command(
        "verify", "run each region on random inputs after every pass", takes_passes=True
    )
    subparser.add_argument(
        "--seed", type=int, default=0, choices=range(1 << 31), metavar="N", help="of the inputs"
    )
    subparser = add_command(
        "profile", "run a program, and tell where its time goes", takes_program=True
    )
    subparser.add_argument("-o", "--output", type=Path, help="also write the profile as JSON")
    subparser = add_command(
        "tune",
        "search the schedules of a program's hot regions",
        takes_program=True,
        takes_passes=True,
    )
    subparser.add_argument(
        "--budget", type=_parse_seconds, default=120, metavar="SECONDS", help="by default 120"
    )
    subparser.add_argument(
        "-o",
        "--output",
        type=Path,
        default=Path("schedules.toml"),
        help="the file to write or add to; by default schedules.toml",
    )
    _add_step_options(
        add_command("apply", "transform a function's loops, in the order of the options")
    )
    commands.add_parser("toolchain", help="print the path of the toolchain file for CMake")
    return parser


def _add_step_options(parser: ArgumentParser) -> None:
    parser.set_defaults(steps=[])
    parser.add_argument("-f", "--function", help="needed if several have loops")
    for name, (form, _, _) in _STEPS.items():
        parser.add_argument(
            f"--{name}",
            dest="steps",
            action="append",
            type=partial(_parse_step, name),
            metavar=form,
        )
    parser.add_argument(
        "--optimize",
        dest="steps",
        action="append_const",
        const=("optimize", [], {}),
        help="schedule the rest as a link would",
    )
    parser.add_argument(
        "-o", "--output", type=Path, help="save the SDFG, for `sdfg.load` or another `sdfg apply`"
    )
    output_group = parser.add_mutually_exclusive_group()
    output_group.add_argument("--c", action="store_true", help="print its C instead of its text")
    output_group.add_argument("--loops", action="store_true", help="print its loops' names instead")
