"""The `--sdfg-*` options."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
lazy from difflib import get_close_matches

PREFIX = "--sdfg-"
NO_TARGET = "none"  # The value of --sdfg-target that disables code generation.
_SWITCHES = ("force", "host-math", "reassociate", "report", "strict", "verify")
_LIST_OPTIONS = ("exclude", "passes", "library")
_VALUE_OPTIONS = ("target", "arch", "save-temps", "header", "module", "schedules", *_LIST_OPTIONS)
PATH_OPTIONS = ("save-temps", "passes", "schedules")


class UsageError(Exception):
    """An invalid request by the user. The message says what to change."""


@dataclass(frozen=True)
class Options:
    target: str = "cpu"
    arch: str = "native"
    device_arch: str = ""
    exclude: tuple[str, ...] = ()
    save_temps: str = ""
    header: str = ""
    module: str = ""
    force: bool = False
    host_math: bool = False
    reassociate: bool = False
    report: bool = False
    strict: bool = False
    verify: bool = False
    schedules: str = ""
    passes: tuple[str, ...] = ()
    library: tuple[str, ...] = ()

    @property
    def is_cacheable(self) -> bool:
        """Whether plans may be cached: not with --sdfg-save-temps, nor with plugins, whose changes
        cannot be detected.
        """
        return not (self.save_temps or self.passes or self.library)

    @property
    def is_disabled(self) -> bool:
        """Whether all code is left to the host compiler."""
        return self.target == NO_TARGET

    def is_excluded(self, *names: str) -> bool:
        """Return whether an --sdfg-exclude pattern matches one of the function or file `names`, or
        its basename.
        """
        candidates = {*names, *map(os.path.basename, names), *map(os.path.normpath, names)}
        return any(fnmatchcase(name, pattern) for name in candidates for pattern in self.exclude)


def parse_options(arguments: Iterable[str]) -> Options:
    """Parse the `--sdfg-*` `arguments`. A later value overrides an earlier one, but patterns,
    passes and libraries accumulate.
    """
    options = Options()
    for argument in arguments:
        name, has_value, value = argument.removeprefix(PREFIX).partition("=")
        if not argument.startswith(PREFIX) or name not in _SWITCHES + _VALUE_OPTIONS:
            raise UsageError(f"unknown option {argument}{_suggest_option(name)}")
        if name in _SWITCHES and has_value:
            raise UsageError(f"{PREFIX}{name} takes no value")
        if name in _VALUE_OPTIONS and not value:
            raise UsageError(f"{PREFIX}{name} needs a value, as in {PREFIX}{name}=VALUE")
        if name == "arch" and re.match(r"sm_|gfx|u\d", value):
            name = "device-arch"
        setting = (
            tuple(dict.fromkeys((*getattr(options, name), value)))
            if name in _LIST_OPTIONS
            else value or True
        )
        options = replace(options, **{name.replace("-", "_"): setting})  # type: ignore[arg-type]
    return options


def make_path_absolute(argument: str) -> str:
    """Return the option `argument` with an absolute path. Options are stored in the object, and the
    link may run in another directory.
    """
    name, _, path = argument.partition("=")
    return (
        f"{name}={os.path.abspath(path)}"
        if name.removeprefix(PREFIX) in PATH_OPTIONS and path
        else argument
    )


def _suggest_option(name: str) -> str:
    matches = get_close_matches(name, _SWITCHES + _VALUE_OPTIONS, n=1, cutoff=0.4)
    return f"; did you mean {PREFIX}{matches[0]}?" if matches else ""
