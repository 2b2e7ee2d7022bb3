"""The tuning file, which `sdfg tune` writes and `--sdfg-schedules` reads."""

import json
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
lazy import tomllib

from sdfg.linkstage.support.cache import compute_digest
from sdfg.linkstage.support.options import Options, UsageError
from sdfg.linkstage.toolchain.host_compiler import Toolchain
from sdfg.passes.core.tuning_parameters import PARAMETER_RANGES, TuningParameters
lazy from sdfg.passes.pipelines import OPTIONAL_PASSES

FORMAT_VERSION = 1
MAX_FILE_BYTES = 16 << 20


@dataclass(frozen=True)
class TuningEntry:
    parameters: TuningParameters
    note: str = ""  # Free text: the nest's location and the measured speedup.


def read_tuning_file(path: str) -> dict[str, TuningEntry]:
    """Return the entries of the tuning file at `path`, by nest key."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise ValueError(f"the file exceeds the limit of {MAX_FILE_BYTES >> 20} MiB")
        table = tomllib.loads(data.decode("utf-8-sig", "replace"))
        if table.get("format") != FORMAT_VERSION:
            raise ValueError(
                f"the format is {table.get('format', 'missing')}, but this version of sdfg-cc"
                f" needs the line `format = {FORMAT_VERSION}`"
            )
        nests = table.get("nest", {})
        if unknown_keys := sorted(table.keys() - {"format", "nest"}):
            raise ValueError(f"keys outside a [nest.KEY] table: {', '.join(unknown_keys)}")
        if not isinstance(nests, dict):
            raise ValueError(f"nest must hold [nest.KEY] tables, not {nests!r}")
        return {key: _parse_entry(key, settings) for key, settings in nests.items()}
    except OSError as error:
        raise UsageError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None


def read_tuning_parameters(path: str) -> dict[str, TuningParameters]:
    return {key: entry.parameters for key, entry in read_tuning_file(path).items()} if path else {}


def compute_settings_digest(options: Options, get_toolchain: Callable[[str], Toolchain]) -> str:
    """Return a digest of the toolchain and the tuning file that `options` name. Both may change
    between links.
    """
    return compute_digest(get_toolchain(options.arch), read_tuning_parameters(options.schedules))


def _parse_entry(key: str, settings: Any) -> TuningEntry:
    if not isinstance(settings, dict):
        raise ValueError(f"nest.{key} must be a table, not {settings!r}")
    parameter_values = dict(settings)
    note, skip = parameter_values.pop("note", ""), parameter_values.pop("skip", [])
    if not isinstance(skip, list) or any(name not in OPTIONAL_PASSES for name in skip):
        raise ValueError(
            f"nest.{key}: skip must list some of {', '.join(OPTIONAL_PASSES)}, not {skip!r}"
        )
    for name, value in parameter_values.items():
        if (valid_range := PARAMETER_RANGES.get(name)) is None:
            raise ValueError(
                f"nest.{key}: {name} is none of note, skip, {', '.join(PARAMETER_RANGES)}"
            )
        if type(value) is not int or value not in valid_range:
            step_text = f" in steps of {valid_range.step}" if valid_range.step > 1 else ""
            raise ValueError(
                f"nest.{key}: {name} must be from {valid_range[0]} to {valid_range[-1]}{step_text},"
                f" not {value!r}"
            )
    return TuningEntry(TuningParameters(tuple(skip), **parameter_values), str(note))


def format_parameters(parameters: TuningParameters) -> list[str]:
    return [f"{name} = {json.dumps(value)}" for name, value in asdict(parameters).items() if value]


def format_tuning_file(entries: Mapping[str, TuningEntry]) -> str:
    lines = [
        "# Schedules for sdfg-cc. Build with --sdfg-schedules= and this file.",
        f"format = {FORMAT_VERSION}",
    ]
    for key, entry in entries.items():
        name = key if key.isascii() and key.isalnum() else _quote_string(key)
        lines += (
            "",
            f"[nest.{name}]",
            f"note = {_quote_string(entry.note)}",
            *format_parameters(entry.parameters),
        )
    return "\n".join([*lines, ""])


def _quote_string(text: str) -> str:
    """Return `text` as a TOML string. Invalid Unicode, as a file name may have, is replaced."""
    valid_text = text.encode(errors="replace").decode()
    return json.dumps(valid_text, ensure_ascii=False).replace("\x7f", "\\u007f")
