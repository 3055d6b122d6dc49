"""Makes a snapshot of another runtime's heap, from the plain graph that a reader found in its dump."""

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from leakhunt.heap.graph import kernels
from leakhunt.heap.labels import Label
from leakhunt.heap.snapshot import COLUMNS, NO_TEXT, ROOT, Array, Collector, Place, Process, Snapshot
from leakhunt.heap.validate import validate

EDGE = np.dtype([("holder", "u4"), ("target", "u4"), ("label", "u4")])
NO_COLLECTOR = Collector(True, 0, False, [0] * 3, [0] * 3, [[0] * 3] * 3, None, None, None)


class Pages(NamedTuple):
    """All the pages that are cut into slots of one size."""

    slot_size: int
    page_size: int
    pages: int
    live_slots: int
    garbage_slots: int  # taken by objects that no root reaches
    free_slots: int


@dataclass(eq=False)
class Dump(Snapshot):
    pages: list[Pages] = field(default_factory=list)


def dumped_process(runtime: str, name: str, taken: float, pid: int = 0) -> Process:
    """Dumps with the same pid count as one process's. What a dump cannot know is 0."""
    return Process(
        pid=pid,
        started=0.0,
        boot=runtime,
        name=name,
        python="0.0.0",
        taken=taken,
        uptime=taken,
        rss=0,
        anonymous=0,
        pause_ms=0.0,
        unreadable_objects=0,
        malloc="unknown",
        memory_limit=None,
        memory_room=0,
        runtime=runtime,
        method="dump",
    )


@dataclass(frozen=True)
class Graph:
    """A row for each object. The first `root_count` stand for groups of roots, and the very first holds them all."""

    root_count: int
    address: Array
    size: Array
    slack: Array  # the part of its size that a buffer has not used yet
    type: Array  # positions in `type_names`
    type_names: list[str]
    edges: Array  # of EDGE, in any order
    labels: list[Label]

    def only(self, kept: Array) -> "Graph":
        """The rows of a mask, which has all the roots, and the edges between them."""
        row = np.cumsum(kept) - 1
        edges = self.edges[kept[self.edges["holder"]] & kept[self.edges["target"]]]
        edges["holder"], edges["target"] = row[edges["holder"]], row[edges["target"]]
        return replace(
            self, edges=edges, **{name: getattr(self, name)[kept] for name in ("address", "size", "slack", "type")}
        )

    def reachable(self) -> Array:
        """A mask of what a collector would mark."""
        rows, every_label = np.arange(len(self.address)), np.ones(len(self.labels), bool)
        snapshot = self.as_snapshot(dumped_process("", "", 0.0), [])
        return np.asarray(kernels.spread(snapshot, every_label, rows == ROOT, np.ones(len(rows), bool)) != 0)

    def as_snapshot(self, process: Process, pages: list[Pages]) -> Dump:
        """Raises ValueError if the graph makes no sense."""
        count, edges = len(self.address), self.edges[np.argsort(self.edges["holder"], kind="stable")]
        names = dict.fromkeys([*self.type_names, *(label.name for label in self.labels if label.name)])
        text = {name: number for number, name in enumerate(names)}
        encoded = [name.encode(errors="replace") for name in names]
        filled = {
            "address": self.address,
            "size": self.size,
            "type": self.type,
            "refcount": np.bincount(edges["target"], minlength=count),
            "flags": np.where(np.arange(count) < self.root_count, Place.PSEUDO, Place.UNTRACKED),
            "slack": np.rec.fromarrays([np.flatnonzero(self.slack), self.slack[self.slack > 0]], COLUMNS["slack"]),
            "edge_start": np.searchsorted(edges["holder"], np.arange(count + 1)),
            "edge_target": edges["target"],
            "edge_label": edges["label"],
            "labels": [(kind, flags, text[name] if name else NO_TEXT) for kind, flags, name in self.labels],
            "types": [(ROOT, NO_TEXT, text[name], 0, 0, 0) for name in self.type_names],
            "text_ends": np.cumsum([len(each) for each in encoded]),
            "text_bytes": np.frombuffer(b"".join(encoded), np.uint8),
        }
        columns = {name: np.ascontiguousarray(filled.get(name, []), dtype) for name, dtype in COLUMNS.items()}
        dump = Dump(process, NO_COLLECTOR, **columns, pages=pages)
        validate(dump)
        return dump
