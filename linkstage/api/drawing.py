"""Drawings of SDFGs, laid out by Graphviz."""

import os
from collections.abc import Iterable
from itertools import count, groupby

import pygraphviz

from sdfg.ir.expressions import Var
from sdfg.ir.nodes import Allocate, Block, Body, Branch, Loop, Node, Schedule
from sdfg.ir.printer import format_expr, format_node_header
from sdfg.ir.walk import collect_assigned, collect_used, count_nodes, get_bodies, has_loop, memlets
from sdfg.passes.analysis.accesses import get_array_name

MAX_BOXES = 60  # Above this count, each inner nest is drawn as one box.
MAX_LINES, MAX_COLUMNS = 6, 56
_COLOURS = {
    Schedule.THREADS: "#d7ecd9",
    Schedule.GRID: "#d7ecd9",
    Schedule.VECTOR: "#d9e7fa",
    Schedule.UNROLLED: "#ece2f5",
    Schedule.PARALLEL: "#fbf1d3",
}
_SEQUENTIAL_COLOUR = "#f3f4f6"
STYLE = (
    'graph [fontname="Courier", fontsize=11, labeljust=l, nodesep=0.25, ranksep=0.3];'
    'node [fontname="Courier", fontsize=11, height=0.3, margin="0.1,0.05", color="#556070"];'
    'edge [fontname="Courier", fontsize=9, arrowsize=0.7, color="#556070"];'
)


def format_label(lines: Iterable[str], align: str = "\\l") -> str:
    """Return `lines` as an escaped and quoted DOT string, cut to `MAX_LINES` and `MAX_COLUMNS`."""
    shown_lines = list(lines)
    shown_lines[MAX_LINES:] = (
        [f"and {len(shown_lines) - MAX_LINES} more"]
        if shown_lines[MAX_LINES + 1 :]
        else shown_lines[MAX_LINES:]
    )
    truncated_lines = (
        line if len(line) <= MAX_COLUMNS else line[: MAX_COLUMNS - 3] + "..."
        for line in shown_lines
    )
    printable_lines = (
        "".join(c if c.isprintable() else "?" for c in line) for line in truncated_lines
    )
    escapes = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
    return '"' + "".join(line.translate(escapes) + align for line in printable_lines) + '"'


def render_svg(dot: str) -> str:
    # The fontconfig in pygraphviz's wheel warns about a newer system's configuration files.
    with open(os.devnull, "wb") as null_file, open(os.dup(2), "wb") as saved_stderr:
        os.dup2(null_file.fileno(), 2)
        try:
            text: str = pygraphviz.AGraph(string=dot).draw(format="svg", prog="dot").decode()
        finally:
            os.dup2(saved_stderr.fileno(), 2)
    return text[text.index("<svg") :]


def draw_dataflow(body: Body) -> str:
    """Return the dataflow graph of `body` in DOT. Arrays are ovals, tasklets are boxes, and memlets
    label the edges.
    """
    for depth in (99, *range(8, -1, -1)):
        if (drawing := _Drawing(body, depth)).box_count <= MAX_BOXES:
            break
    return drawing.text


_Scope = list[str]  # The lines of the graph, or of one cluster.


class _Drawing:
    def __init__(self, body: Body, max_depth: int) -> None:
        self.box_count, self._max_depth, self._node_ids = 0, max_depth, count()
        self._root, self._edges = _Scope(), list[str]()
        self._arrays: dict[str, str] = {}  # The latest access node of each array.
        self._scalars: dict[Var, str] = {}  # The box that last assigned each scalar.
        self._draw_body(body, self._root, self._root, 0)
        self.text = "\n".join(["digraph {", STYLE, *self._root, *dict.fromkeys(self._edges), "}"])

    def _add_node(self, scope: _Scope, attributes: str) -> str:
        scope.append(f"{(name := f'n{next(self._node_ids)}')} [{attributes}];")
        return name

    def _add_access_node(self, scope: _Scope, array: str) -> str:
        return self._add_node(
            scope, f"label={format_label([array], '')}, style=filled, fillcolor=white"
        )

    def _draw_body(self, body: Body, scope: _Scope, output_scope: _Scope, depth: int) -> None:
        """Draw `body` in `scope`. The access nodes of its stores go into `output_scope`, unless a
        sibling nest may read them.
        """
        output_scope = scope if sum(has_loop((node,)) for node in body) > 1 else output_scope
        for has_loops, group in groupby(body, lambda node: has_loop((node,))):
            nodes = tuple(group)
            if not has_loops or self.box_count > MAX_BOXES:
                self._draw_box(nodes, scope, output_scope)
                continue
            for node in nodes:
                if depth < self._max_depth:
                    self._draw_cluster(node, scope, output_scope, depth)
                else:
                    self._draw_box((node,), scope, output_scope)

    def _draw_cluster(self, node: Node, scope: _Scope, output_scope: _Scope, depth: int) -> None:
        if isinstance(node, Block):
            return self._draw_body(node.body, scope, output_scope, depth)
        for body_index, body in enumerate(get_bodies(node)):
            inner_scope, cluster_id = _Scope(), next(self._node_ids)
            self._draw_body(body, inner_scope, output_scope, depth + 1)
            colour = (
                _COLOURS.get(node.schedule, _SEQUENTIAL_COLOUR)
                if isinstance(node, Loop)
                else "white"
            )
            style = "dashed" if isinstance(node, Branch | Allocate) else "filled"
            title = format_label(["else" if body_index else format_node_header(node)])
            attributes = f'style="rounded,{style}"; color="#9aa3b0"; fillcolor="{colour}";'
            header = f"subgraph cluster_{cluster_id} {{ label={title}; {attributes}"
            scope += [header, *inner_scope, "}"] if inner_scope else []

    def _draw_box(self, nodes: Body, scope: _Scope, output_scope: _Scope) -> None:
        self.box_count += 1
        lines = (
            format_node_header(x) + (f" ({count_nodes((x,)) - 1} nodes)" if get_bodies(x) else "")
            for x in nodes
        )
        shape = "box3d" if has_loop(nodes) else "box"
        box = self._add_node(
            scope, f"label={format_label(lines)}, shape={shape}, style=filled, fillcolor=white"
        )
        for source in sorted(
            {self._scalars[var] for var in collect_used(nodes) if var in self._scalars}
        ):
            self._edges.append(f"{source} -> {box} [style=dotted];")
        self._scalars |= dict.fromkeys(collect_assigned(nodes), box)
        subsets: dict[tuple[bool, str], dict[str, None]] = {}
        for memlet, is_store in memlets(nodes):
            name = get_array_name(memlet)
            subsets.setdefault((is_store, name), {})[format_expr(memlet).removeprefix(name)] = None
        for (is_store, name), texts in sorted(subsets.items(), key=lambda item: item[0][0]):
            if is_store:
                self._arrays[name] = self._add_access_node(output_scope, name)
            elif name not in self._arrays:
                self._arrays[name] = self._add_access_node(self._root, name)
            endpoints = (box, self._arrays[name]) if is_store else (self._arrays[name], box)
            self._edges.append(
                f"{' -> '.join(endpoints)} [label={format_label(f' {x}' for x in texts)}];"
            )
