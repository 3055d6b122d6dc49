"""V8's heap snapshot, as Chrome DevTools and memlab read it: one JSON document with flat arrays of numbers."""

import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO

import numpy as np

from leakhunt.files import replacing
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.dominators import holding_labels
from leakhunt.heap.graph.paths import GARBAGE, UNOWNED
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Place, Snapshot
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
ROWS_AT_ONCE = 1 << 16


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


def _chunks(count: int) -> Iterator[Array]:
    return (np.arange(start, min(start + ROWS_AT_ONCE, count)) for start in range(0, count, ROWS_AT_ONCE))


def _nodes(snapshot: Snapshot, type_names: Array, adopted: int) -> Iterator[Array]:
    node_types = np.full(max(Place) + 1, NODE_TYPES.index("object"))
    node_types[[Place.PSEUDO, Place.NATIVE]] = NODE_TYPES.index("synthetic"), NODE_TYPES.index("native")
    for rows in _chunks(len(snapshot)):
        edge_counts = snapshot.edge_start[rows + 1] - snapshot.edge_start[rows] + (rows == ROOT) * adopted
        sizes, unused = np.minimum(snapshot.size[rows], LARGEST_SIZE), np.zeros_like(rows)
        # V8 gives odd ids to the objects in its own heap.
        columns = node_types[snapshot.place[rows]], type_names[snapshot.type[rows]], 2 * rows + 1, sizes, edge_counts
        yield np.column_stack([*columns, unused, unused])


def _adoptions(heap: Heap) -> Array:
    objects = np.flatnonzero((heap.paths.parent_edge == UNOWNED) | (heap.paths.parent_edge == GARBAGE))
    names = heap.paths.parent_edge[objects] == GARBAGE
    return np.column_stack([np.full(len(objects), INTERNAL), names, objects * len(NODE_FIELDS)])


def _edges(heap: Heap, label_names: Array, adoptions: Array) -> Iterator[Array]:
    snapshot = heap.snapshot
    edge_types = np.array([EDGE_TYPES.index(EDGE_TYPE_OF_KIND.get(kind, "internal")) for kind in Kind])
    holding = holding_labels(snapshot)
    yield from (adoptions[rows] for rows in _chunks(len(adoptions)))
    for edges in _chunks(len(snapshot.edge_target)):
        labels, targets = snapshot.edge_label[edges], snapshot.edge_target[edges].astype(np.int64)
        holds = (holding[labels] & (targets != ROOT)) | (heap.paths.parent_edge[targets] == edges)
        types = np.where(holds, edge_types[snapshot.kinds(edges)], WEAK)
        positions = edges - snapshot.edge_start[snapshot.holder_of(edges)]
        yield np.column_stack(
            [types, np.where(types == ELEMENT, positions, label_names[labels]), targets * len(NODE_FIELDS)]
        )


def _write_numbers(file: IO[bytes], tables: Iterator[Array]) -> None:
    for number, table in enumerate(tables):
        line = b",%d" * table.shape[1] + b"\n"
        file.write(((line * len(table)) % tuple(table.ravel().tolist()))[0 if number else 1 :])
