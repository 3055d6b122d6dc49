"""Draws a referrer graph with Graphviz."""

import shutil
from pathlib import Path

import graphviz

from leakhunt import units
from leakhunt.errors import LeakhuntError
from leakhunt.explain.referrer_graph import GraphNode, Link, ReferrerGraph
from leakhunt.files import replacing, require_writable
from leakhunt.report.names import printable

LONGEST_NAME = 56
TYPES_SHOWN = 2
# More paths than this run from left to right, one above the other.
PATHS_SIDE_BY_SIDE = 3
FONT = {"fontname": "Helvetica,Arial,sans-serif", "fontsize": "12"}
INK, FAINT, RED = "#1f2933", "#66727f", "#c62828"
PLAIN_FILL, ROOT_FILL, ASKED_FILL = "#f4f6f8", "#dbe9fb", "#ffe9b8"
# Graphviz reads these as markup. It reads a backslash as an escape even after it has read the entities.
ESCAPES = {ord(each): f"&#{ord(each)};" for each in "<>\"'[]"} | {ord("&"): "&amp;", ord("\\"): "\\\\"}


def require_drawable(path: Path) -> None:
    require_writable(path)
    if _format(path) != "dot" and not shutil.which("dot"):
        raise LeakhuntError(
            f"Drawing {path.name} needs Graphviz's `dot` program, which is not on PATH.",
            "Install it (`apt install graphviz`, `dnf install graphviz`, `apk add graphviz` or"
            " `brew install graphviz`), or write a .dot file, which needs nothing.",
        )


def write_graph(graph: ReferrerGraph, path: Path) -> None:
    drawing, format_ = _drawing(graph), _format(path)
    if format_ == "png":
        drawing.graph_attr["dpi"] = "144"
    try:
        data = drawing.source.encode() if format_ == "dot" else drawing.pipe(format_, quiet=True)
    except graphviz.CalledProcessError as error:
        raise LeakhuntError(
            f"`dot` failed: {error.stderr.decode(errors='replace').strip()}",
            "Try another format, such as .svg or .dot.",
        ) from error
    with replacing(path) as file:
        file.write(data)


def _format(path: Path) -> str:
    return path.suffix[1:].lower()


def _drawing(graph: ReferrerGraph) -> graphviz.Digraph:
    drawing = graphviz.Digraph(
        "referrers",
        graph_attr={**FONT, "fontcolor": FAINT, "pad": "0.2", "ranksep": "0.3", "label": _caption(graph)},
        node_attr={**FONT, "shape": "box", "style": "rounded,filled", "color": FAINT, "margin": "0.12,0.03"},
        edge_attr={**FONT, "color": FAINT, "fontcolor": INK, "arrowsize": "0.8"},
    )
    if sum(node.is_asked_about for node in graph.nodes.values()) > PATHS_SIDE_BY_SIDE:
        drawing.graph_attr["rankdir"] = "LR"
    for shape, node in graph.nodes.items():
        fill = ASKED_FILL if node.is_asked_about else ROOT_FILL if node.root else PLAIN_FILL
        drawing.node(str(shape), _node_label(node), fillcolor=fill, fontcolor=INK)
        if node.also_held_by:
            others = _label("<I>also in</I>", *map(_text, node.also_held_by))
            drawing.node(f"others{shape}", others, style="rounded,dashed", fontcolor=FAINT)
            drawing.edge(f"others{shape}", str(shape), style="dashed")
    for link in graph.links:
        look = {"color": RED, "fontcolor": RED, "penwidth": "3"} if link.is_cut else {}
        style = "dotted" if link.skipped_hops else "solid"
        drawing.edge(str(link.holder), str(link.target), _link_label(link), style=style, **look)
    return drawing


def _caption(graph: ReferrerGraph) -> str:
    if not graph.nodes:
        return "No such object is alive."
    return f"Not drawn: {units.counted(graph.paths_left_out, 'smaller path')}" if graph.paths_left_out else ""


def _node_label(node: GraphNode) -> str:
    types = [_text(name) for name in node.types[:TYPES_SHOWN] if name not in (node.root or "")]
    if more := node.types[TYPES_SHOWN:]:
        types.append(units.counted(len(more), "more type"))
    amount = f"{units.counted(node.objects, 'object')}, {units.size(node.bytes)}"
    if node.root:
        return _label(f"<B>{_text(node.root)}</B>", *types, amount)
    return _label(*(f"<B>{each}</B>" for each in types), amount)


def _link_label(link: Link) -> str:
    lines = [f"&#160;{_text(link.name)}"]
    if link.skipped_hops:
        lines.insert(0, f"{units.counted(link.skipped_hops, 'more hop')}, then")
    if link.is_cut:
        lines.append("<B>cut here</B>")
    return _label(*lines)


def _text(name: str) -> str:
    return printable(name, LONGEST_NAME).translate(ESCAPES) or "&#160;"


def _label(*lines: str) -> str:
    """Rows of a table, because plain lines are so close that underscores run into the next."""
    rows = "".join(f"<TR><TD>{line}</TD></TR>" for line in lines)
    return f'<<TABLE BORDER="0" CELLSPACING="4" CELLPADDING="0">{rows}</TABLE>>'
