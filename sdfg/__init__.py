"""A whole-program optimizer for numerical code, built on dataflow graphs (SDFGs)."""

lazy from sdfg.linkstage.api.graph import SDFG
lazy from sdfg.linkstage.api.plugins import LibraryNode, Target, compiler_pass
lazy from sdfg.linkstage.load import load
lazy from sdfg.linkstage.support.options import UsageError
lazy from sdfg.passes.core.region import Refusal
lazy from sdfg.python_frontend.annotations import (
    boolean,
    c64,
    c128,
    f32,
    f64,
    i8,
    i16,
    i32,
    i64,
    symbol,
    u8,
    u16,
    u32,
    u64,
)
lazy from sdfg.python_frontend.build_sdfg import build
lazy from sdfg.python_frontend.decorator import kernel
lazy from sdfg.python_frontend.errors import UnsupportedError

__all__ = [
    "SDFG",
    "LibraryNode",
    "Refusal",
    "Target",
    "UnsupportedError",
    "UsageError",
    "boolean",
    "build",
    "c64",
    "c128",
    "compiler_pass",
    "f32",
    "f64",
    "i8",
    "i16",
    "i32",
    "i64",
    "kernel",
    "load",
    "symbol",
    "u8",
    "u16",
    "u32",
    "u64",
]
