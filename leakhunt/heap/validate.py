"""Validates every index in a snapshot. Files and clones are not trusted, and the C kernels trust every index."""

import re
from dataclasses import asdict
from typing import Any, get_args, get_origin, get_type_hints

from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import COLUMNS, NO_TEXT, Array, Place, Snapshot, Use
from leakhunt.heap.stacks import Act

OBJECT_LIMIT = EDGE_LIMIT = 2**31 - 2
SIZE_LIMIT = 2**48
SIZE_CLASSES = 32


def validate(snapshot: Snapshot) -> None:
    """Raises ValueError, naming the part that is wrong."""
    _validate_records(snapshot)
    count, edge_count, text_count = len(snapshot), len(snapshot.edge_target), len(snapshot.text_ends)
    per_object = (snapshot.size, snapshot.type, snapshot.refcount, snapshot.flags, snapshot.edge_start[1:])
    _require("objects", 0 < count <= OBJECT_LIMIT and all(len(column) == count for column in per_object))
    _require("edges", len(snapshot.edge_label) == edge_count == snapshot.edge_start[-1] <= EDGE_LIMIT)
    _require("edge_start", snapshot.edge_start[0] == 0 and _ascends(snapshot.edge_start))
    _require("text_ends", _ascends(snapshot.text_ends))
    _within("text_ends", snapshot.text_ends, 0, len(snapshot.text_bytes) + 1)
    _within("size", snapshot.size, 0, SIZE_LIMIT)
    _within("flags", snapshot.place, 0, max(Place) + 1)
    _within("type", snapshot.type, 0, len(snapshot.types))
    _within("edge_target", snapshot.edge_target, 0, count)
    _within("edge_label", snapshot.edge_label, 0, len(snapshot.labels))
    _within("labels", snapshot.labels["kind"], 0, len(Kind))
    _within("labels", snapshot.labels["flags"], 0, 8)
    _require("footprint", len(snapshot.footprint) in (0, len(Use)))
    _require("pools", snapshot.pools["chain_length"].sum() == len(snapshot.free_blocks))
    _within("pools", snapshot.pools["size_class"], 0, SIZE_CLASSES)
    _within("code_names", snapshot.code_names, NO_TEXT, text_count)
    _within("hits", snapshot.hits["act"], 0, len(Act))
    for name, dtype in COLUMNS.items():
        for part in dtype.names or ():
            if part == "object":
                _within(name, getattr(snapshot, name)[part], 0, count)
            elif part.endswith("text"):
                _within(name, getattr(snapshot, name)[part], NO_TEXT, text_count)


def _validate_records(snapshot: Snapshot) -> None:
    collector = snapshot.collector
    for record in (snapshot.process, collector):
        hints = get_type_hints(type(record))
        for name, value in asdict(record).items():
            _require(name, _is_a(value, hints[name]))
    _require("python", bool(re.fullmatch(r"\d+\.\d+\.\d+", snapshot.process.python)))
    triples: list[list[Any]] = [collector.thresholds, collector.counts, collector.statistics, *collector.statistics]
    _require("collector", all(len(triple) == 3 for triple in triples))


def _is_a(value: object, hint: Any) -> bool:
    if get_origin(hint) is list:
        return isinstance(value, list) and all(_is_a(item, get_args(hint)[0]) for item in value)
    return isinstance(value, hint)


def _require(part: str, holds: bool) -> None:
    if not holds:
        raise ValueError(f"its {part} section makes no sense")


def _ascends(column: Array) -> bool:
    return bool((column[1:] >= column[:-1]).all())


def _within(part: str, column: Array, low: int, high: int) -> None:
    is_unsigned = column.dtype.kind == "u"
    _require(part, not len(column) or ((is_unsigned or low <= column.min()) and column.max() < high))
