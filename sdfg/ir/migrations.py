"""Load-time upgrades of objects that were stored in an earlier format.

Before format 6, remarks, guards and assumptions had no `kind`, and passes tested their text. The
prefixes below are that text as formats 1 to 5 hold it, so they never follow a reworded message.
"""

from collections.abc import Mapping
from dataclasses import replace

from sdfg.ir.nodes import Assume, Guard, GuardKind, Remark, RemarkKind

# Only the CPU's passes run on an SDFG that can be saved.
_REMARK_PREFIXES = {
    "threaded": RemarkKind.THREADED,
    "vectorized": RemarkKind.VECTORIZED,
    "vectorized across": RemarkKind.OUTER_VECTORIZED,
    "filtered": RemarkKind.CONDITION_VECTORIZED,
    "unrolled": RemarkKind.UNROLLED,
    "unrolled and jammed": RemarkKind.UNROLLED_AND_JAMMED,
    "tiled": RemarkKind.TILED,
    "tiled in time": RemarkKind.TIME_TILED,
    "blocked": RemarkKind.BLOCKED,
    "run as a wavefront": RemarkKind.WAVEFRONT,
    "fused": RemarkKind.FUSED,
    "split": RemarkKind.DISTRIBUTED,
    "split at": RemarkKind.SPLIT_AT_PIVOT,
    "interchanged": RemarkKind.INTERCHANGED,
    "peeled": RemarkKind.PEELED,
    "contracted": RemarkKind.ARRAY_CONTRACTED,
    "private": RemarkKind.ARRAY_PRIVATIZED,
    "reduction of": RemarkKind.REDUCTION,
    "terms of": RemarkKind.BUFFERED_REDUCTION,
    "not threaded": RemarkKind.NOT_THREADED,
    "not vectorized": RemarkKind.NOT_VECTORIZED,
}
_GUARD_PREFIXES = {
    "there is enough work": GuardKind.PROFITABILITY,
    "no overlap or row overrun": GuardKind.NO_ALIAS,
    "no row overrun": GuardKind.NO_ALIAS,
    "callees see the same rows": GuardKind.EQUAL_STRIDES,
    "MATMUL is small enough for gfortran to inline it": GuardKind.INLINED_MATMUL,
}


def migrate_object(value: object, missing_fields: tuple[str, ...]) -> object:
    """Return `value` with those of `missing_fields` derived whose default would be wrong.

    `missing_fields` names the fields that the stored form of `value` lacks.
    """
    match value:
        case Remark(text=text) if "kind" in missing_fields:
            kind = _match_longest_prefix(text, _REMARK_PREFIXES, RemarkKind.OTHER)
            return replace(
                value, kind=kind, reason=text.partition(": ")[2] if value.cause_loc else ""
            )
        case Guard(reason=reason) | Assume(reason=reason) if "kind" in missing_fields:
            return replace(
                value, kind=_match_longest_prefix(reason, _GUARD_PREFIXES, GuardKind.OTHER)
            )
    return value


def _match_longest_prefix[Kind](text: str, kinds: Mapping[str, Kind], default: Kind) -> Kind:
    """Return the value in `kinds` of the longest key that `text` starts with, or `default`."""
    return kinds.get(max(filter(text.startswith, kinds), key=len, default=""), default)
