"""V8's heap snapshot, as Chrome DevTools and memlab read it: one JSON document with flat arrays of numbers."""

import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO

import numpy as np

from leakhunt.files import replacing
from leakhunt.heap.arrays import pieces
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.dominators import holding_labels
from leakhunt.heap.graph.paths import GARBAGE, UNOWNED
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Place, Snapshot
from leakhunt.report.exports.decimals import lines_of
from leakhunt.report.names import printable

NODE_FIELDS = ["type", "name", "id", "self_size", "edge_count", "trace_node_id", "detachedness"]
NODE_TYPES = [
    *("hidden", "array", "string", "object", "code", "closure", "regexp", "number", "native", "synthetic"),
    *("concatenated string", "sliced string", "symbol", "bigint"),
]
EDGE_TYPES = ["context", "element", "property", "internal", "hidden", "shortcut", "weak"]
META = {
    "node_fields": NODE_FIELDS,
    "node_types": [NODE_TYPES, "string", *["number"] * 5],
    "edge_fields": ["type", "name_or_index", "to_node"],
    "edge_types": [EDGE_TYPES, "string_or_number", "node"],
    "trace_function_info_fields": ["function_id", "name", "script_name", "script_id", "line", "column"],
    "trace_node_fields": ["id", "function_info_index", "count", "size", "children"],
    "sample_fields": ["timestamp_us", "last_assigned_id"],
    "location_fields": ["object_index", "script_id", "line", "column"],
}
EDGE_TYPE_OF_KIND = {
    Kind.ITEM: "element",
    Kind.INTERNED: "element",
    Kind.ATTRIBUTE: "property",
    Kind.VALUE: "property",
    Kind.MODULE: "property",
    Kind.CELL: "context",
    Kind.DEFAULT: "context",
    Kind.LOCAL: "context",
}
ELEMENT, INTERNAL, WEAK = map(EDGE_TYPES.index, ("element", "internal", "weak"))
NAME_OF_KIND = {Kind.NAMESPACE: "__dict__", Kind.CLASS: "__class__", Kind.CODE: "__code__"}
# The first strings name the edges that tie to the root what no path reaches. Readers would drop those objects.
ADOPTED = {UNOWNED: "(no known owner)", GARBAGE: "(garbage)"}
LARGEST_SIZE = 2**32 - 1
ROWS_AT_ONCE = 1 << 14  # their text then stays in the processor's cache

Columns = Sequence[Array]


def write(heap: Heap, path: Path) -> None:
    snapshot = heap.snapshot
    strings = {name: number for number, name in enumerate(ADOPTED.values())}

    def numbered(names: Iterable[str]) -> Array:
        return np.array([strings.setdefault(printable(name), len(strings)) for name in names], np.int64)

    type_names, label_names = numbered(snapshot.type_names), numbered(_label_names(snapshot))
    adoptions = _adoptions(heap)
    counts = {"node_count": len(snapshot), "edge_count": len(snapshot.edge_target) + len(adoptions)}
    with replacing(path) as file:
        # Readers stream the file, and expect V8's order of the keys and its line breaks.
        file.write(f'{{"snapshot":{_json({"meta": META, **counts, "trace_function_count": 0})},\n"nodes":['.encode())
        _write_numbers(file, _nodes(snapshot, type_names, len(adoptions)))
        file.write(b'],\n"edges":[')
        _write_numbers(file, _edges(heap, label_names, adoptions))
        file.write(b'],\n"trace_function_infos":[],\n"trace_tree":[],\n"samples":[],\n"locations":[],\n"strings":')
        file.write(f"{_json(list(strings))}}}".encode())


def _json(value: object) -> str:
    return json.dumps(value, separators=(",", ":"))


def _label_names(snapshot: Snapshot) -> Iterator[str]:
    for kind, _, text in snapshot.labels.tolist():
        yield snapshot.text(text) or NAME_OF_KIND.get(kind) or f"({Kind(kind).name.lower()})"


def _nodes(snapshot: Snapshot, type_names: Array, adopted: int) -> Iterator[Columns]:
    node_types = np.full(max(Place) + 1, NODE_TYPES.index("object"))
    node_types[[Place.PSEUDO, Place.NATIVE]] = NODE_TYPES.index("synthetic"), NODE_TYPES.index("native")
    for rows in pieces(len(snapshot), ROWS_AT_ONCE):
        objects = np.arange(rows.start, rows.stop)
        edge_counts = np.diff(snapshot.edge_start[rows.start : rows.stop + 1]) + (objects == ROOT) * adopted
        sizes, unused = np.minimum(snapshot.size[rows], LARGEST_SIZE), np.zeros_like(objects)
        types, names = node_types.take(snapshot.place[rows]), type_names.take(snapshot.type[rows])
        # V8 gives odd ids to the objects in its own heap.
        yield types, names, 2 * objects + 1, sizes, edge_counts, unused, unused


def _adoptions(heap: Heap) -> Array:
    objects = np.flatnonzero((heap.paths.parent_edge == UNOWNED) | (heap.paths.parent_edge == GARBAGE))
    names = heap.paths.parent_edge[objects] == GARBAGE
    return np.column_stack([np.full(len(objects), INTERNAL), names, objects * len(NODE_FIELDS)])


def _edges(heap: Heap, label_names: Array, adoptions: Array) -> Iterator[Columns]:
    snapshot = heap.snapshot
    types_of_kinds = np.array([EDGE_TYPES.index(EDGE_TYPE_OF_KIND.get(kind, "internal")) for kind in Kind])
    edge_types, holding = types_of_kinds[snapshot.labels["kind"]], holding_labels(snapshot)
    yield from (list(adoptions[rows].T) for rows in pieces(len(adoptions), ROWS_AT_ONCE))
    for rows in pieces(len(snapshot.edge_target), ROWS_AT_ONCE):
        edges = np.arange(rows.start, rows.stop)
        labels, targets = snapshot.edge_label[rows].astype(np.int64), snapshot.edge_target[rows].astype(np.int64)
        holds = (holding[labels] & (targets != ROOT)) | (heap.paths.parent_edge[targets] == edges)
        types = np.where(holds, edge_types[labels], WEAK)
        names = np.where(types == ELEMENT, edges - _first_edges(snapshot, rows), label_names[labels])
        yield types, names, targets * len(NODE_FIELDS)


def _first_edges(snapshot: Snapshot, edges: slice) -> Array:
    """For each of these edges, the first of its holder's."""
    first, last = snapshot.holder_of(np.array([edges.start, edges.stop - 1])).tolist()
    starts = snapshot.edge_start[first : last + 2]
    return np.repeat(starts[:-1], np.diff(starts.clip(edges.start, edges.stop)))


def _write_numbers(file: IO[bytes], tables: Iterator[Columns]) -> None:
    for number, columns in enumerate(tables):
        file.write(lines_of(columns)[0 if number else 1 :])
