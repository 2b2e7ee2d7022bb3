"""Plugins: user passes, and the targets and library nodes of installed packages."""

import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, overload
lazy from importlib.metadata import entry_points

from sdfg.ir.expressions import Expr
from sdfg.ir.nodes import Body, Call, Loop, Remark, RemarkKind
from sdfg.ir.validate import validate_body
from sdfg.ir.walk import collect_assigned, find_nodes
from sdfg.linkstage.api.graph import SDFG
from sdfg.linkstage.support.options import UsageError
from sdfg.linkstage.targets.registry import TARGET_ENTRY_POINT_GROUP
from sdfg.passes import pipelines
from sdfg.passes.analysis.loop_context import (
    LoopContext,
    add_remark,
    rewrite_loops,
    rewrite_top_down,
)
from sdfg.passes.core.pass_manager import Pass
from sdfg.passes.core.region import Refusal, Region
from sdfg.passes.cpu.target_data import CpuData

LIBRARY_ENTRY_POINT_GROUP = "sdfg.library_nodes"
DEFAULT_ANCHOR_PASS = pipelines.APPLY_TUNING.name

Transform = Callable[[SDFG], SDFG]


@dataclass(frozen=True)
class UserPass:
    """A function that `compiler_pass` has decorated, with the name of the preceding pass."""

    transform: Transform
    after: str

    def __call__(self, graph: SDFG) -> SDFG:
        return self.transform(graph)


@overload
def compiler_pass(transform: Transform, /) -> UserPass: ...
@overload
def compiler_pass(*, after: str) -> Callable[[Transform], UserPass]: ...
def compiler_pass(
    transform: Transform | None = None, /, *, after: str = DEFAULT_ANCHOR_PASS
) -> Any:
    """Mark the function `transform`, from an SDFG to an SDFG, as a pass in a file for
    `--sdfg-passes`.

    The pass runs on each region after normalization, or after the pass named `after`.
    """
    names = [pass_.name for pass_ in (*pipelines.NORMALIZE, *pipelines.CPU_SCHEDULE)]
    if after not in names:
        raise ValueError(
            f"no pass is named {after!r}; the passes are {', '.join(dict.fromkeys(names))}"
        )
    return UserPass(transform, after) if transform else lambda function: UserPass(function, after)


@dataclass(frozen=True)
class Target:
    """The back end that `--sdfg-target=NAME` selects, through the entry point NAME in
    `sdfg.targets`.
    """

    schedule: Transform = SDFG.optimize  # A Refusal keeps the host compiler's code.
    emit: Callable[[SDFG], str] = SDFG.c_source  # C that defines `int SDFG_REGION(void *frame)`.
    compile_flags: tuple[str, ...] = ()
    link_flags: tuple[str, ...] = ()


@dataclass(frozen=True)
class LibraryNode:
    """A C function that replaces each loop nest for which `match` returns arguments."""

    function: str
    match: Callable[[Loop], Sequence[Expr] | None]
    source: str  # C code that declares or defines `function`.
    link_flags: tuple[str, ...] = ()


@contextmanager
def wrap_plugin_errors(context: str, path: str = "") -> Iterator[None]:
    """Convert an exception from plugin code into a UsageError that names `context` and the failing
    line of `path`.
    """
    try:
        yield
    except Refusal, UsageError:
        raise
    except (Exception, SystemExit) as error:
        line_numbers = [
            frame.lineno
            for frame in traceback.extract_tb(error.__traceback__)
            if frame.filename == path
        ]
        line = error.lineno if isinstance(error, SyntaxError) else (line_numbers or [None])[-1]
        location = (f"{path}:{line}: " if line else f"{path}: ") if path else ""
        raise UsageError(f"{location}{context}: {type(error).__name__}: {error}") from None


@cache
def _load_user_passes(path: str) -> list[UserPass]:
    namespace: dict[str, Any] = {"__name__": Path(path).stem, "__file__": path}
    with wrap_plugin_errors("loading its passes", path):
        exec(compile(Path(path).read_bytes(), path, "exec", dont_inherit=True), namespace)
    if not (user_passes := [value for value in namespace.values() if isinstance(value, UserPass)]):
        raise UsageError(f"{path}: no function is decorated with @sdfg.compiler_pass")
    return user_passes


def _wrap_user_pass(user_pass: UserPass, path: str) -> Pass:
    name = getattr(user_pass.transform, "__name__", "user_pass")

    def run_user_pass(region: Region) -> Region:
        try:
            with wrap_plugin_errors(f"{name}, at {region.loc}", path):
                result = user_pass(SDFG(region))
                if not isinstance(result, SDFG):
                    raise TypeError(f"a pass must return an SDFG, not {type(result).__name__}")
                validate_body(result.body, after=name)
        except Refusal as refusal:
            kind, reason = RemarkKind.USER_PASS_REFUSED, refusal.reason
            remark = Remark(region.loc, f"{kind} {name}: {reason}", refusal.loc, kind, reason)
            return replace(region, remarks=(*region.remarks, remark))
        if result.body == region.body:
            return region
        remarks = (
            *result.region.remarks,
            Remark.create_applied(region.loc, RemarkKind.USER_PASS, name),
        )
        return replace(result.region, remarks=remarks, is_user_transformed=True)

    return Pass(name, run_user_pass)


@cache
def _load_entry_point[T](group: str, name: str, expected_type: type[T]) -> T:
    if name not in (installed_points := entry_points(group=group)).names:
        available_names = ", ".join(sorted(installed_points.names)) or "none"
        raise UsageError(
            f"no package has the entry point {name} in {group}; installed: {available_names}"
        )
    with wrap_plugin_errors(f"loading {installed_points[name].value}"):
        if not isinstance(plugin := installed_points[name].load(), expected_type):
            raise TypeError(
                f"expected an sdfg.{expected_type.__name__}, not {type(plugin).__name__}"
            )
    return plugin


def load_target(name: str) -> Target:
    target: Target = _load_entry_point(TARGET_ENTRY_POINT_GROUP, name, Target)
    return target


def load_library_nodes(names: Sequence[str]) -> list[LibraryNode]:
    return [_load_entry_point(LIBRARY_ENTRY_POINT_GROUP, name, LibraryNode) for name in names]


def load_extra_passes(
    paths: Sequence[str], nodes: Sequence[LibraryNode]
) -> Mapping[str, Sequence[Pass]]:
    """Return the user passes in `paths` and a pass for the library `nodes`, keyed by the name of
    the pass that they follow.
    """
    passes: dict[str, list[Pass]] = defaultdict(list)
    for path in paths:
        for user_pass in _load_user_passes(path):
            passes[user_pass.after].append(_wrap_user_pass(user_pass, path))

    def mark_library_loops(region: Region) -> Region:
        """Mark each nest of `region` that a library node matches. The nests remain, so that later
        passes see the effects of the calls.
        """

        def mark_loop(loop: Loop, context: LoopContext) -> Body:
            name = _match_library_call(loop, context, nodes).function
            return (add_remark(replace(loop, is_scheduled=True), RemarkKind.LIBRARY_NODE, name),)

        result = rewrite_loops(region, rewrite_top_down, mark_loop)
        return replace(
            result, is_user_transformed=region.is_user_transformed or result.body != region.body
        )

    if nodes:
        passes[DEFAULT_ANCHOR_PASS].append(Pass("reserve_for_libraries", mark_library_loops))
    return passes


def _match_library_call(loop: Loop, context: LoopContext, nodes: Sequence[LibraryNode]) -> Call:
    """Return the call of the first of `nodes` that matches `loop`, or raise a `Refusal`."""
    has_live_results = collect_assigned((loop,)) & context.liveness.live_vars
    for node in () if has_live_results else nodes:
        with wrap_plugin_errors(f"matching {node.function}, at {loop.loc}"):
            if (arguments := node.match(loop)) is not None:
                call = Call(node.function, tuple(arguments), None, loop.loc)
                validate_body((call,), "match")
                return call
    raise Refusal(f"no library node matches loop {loop.index.shown}", loop.loc)


def lower_library_nodes(
    region: Region, library_nodes: Sequence[LibraryNode]
) -> tuple[Region, tuple[str, ...]]:
    """Replace each loop of `region` that is marked for one of `library_nodes` with its call.

    Return the new region, and the linker flags that the called functions need.
    """
    if not library_nodes:
        return region, ()

    def lower_body(body: Body, context: LoopContext) -> Body:
        return tuple(
            _match_library_call(node, node_context, library_nodes)
            if isinstance(node, Loop)
            and any(remark.kind is RemarkKind.LIBRARY_NODE for remark in node.remarks)
            else node_context.transform_bodies(node, lower_body)
            for node, node_context in context.iter_nodes(body)
        )

    body = lower_body(region.body, LoopContext.from_region(region))
    called_functions = {call.function for call in find_nodes(body, Call)}
    called_nodes = [node for node in library_nodes if node.function in called_functions]
    prelude = "".join(node.source + "\n" for node in called_nodes)
    link_flags = tuple(flag for node in called_nodes for flag in node.link_flags)
    return replace(region, body=body).update_target_data(CpuData, prelude=prelude), link_flags
