"""Chooses the containers of a snapshot whose lengths are worth sampling."""

from typing import NamedTuple

import numpy as np

from leakhunt.capture.cpython.layouts import Layout
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.following import follow
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Snapshot

# A shape with more containers than this is a population that comes and goes. Snapshots measure that better.
MOST_OF_ONE_SHAPE = 64
# Reading this many takes about 40 ms. Those that are left out are the smallest, and one that grows will get in.
CONTAINER_LIMIT = 20_000
# However many workers share the limit, each keeps the share that one of eight has.
FEWEST_CONTAINERS = 2500


class Watched(NamedTuple):
    address: int
    type_address: int
    length_offset: int


def length_offsets(snapshot: Snapshot, layout: Layout) -> Array:
    """For each type: where its instances have their length, or 0 unless they are built-in containers that can grow."""
    header, classes = layout["sizeof_object"], snapshot.types["object"]
    by_name = {"dict": layout["dict_used"], "set": header + 8}
    by_name |= dict.fromkeys(("list", "collections.deque", "bytearray"), header)
    offsets = np.array([by_name.get(name, 0) for name in snapshot.type_names], np.uint8)
    orders = follow(snapshot, classes, Kind.ATTRIBUTE, "__mro__")
    heirs = np.flatnonzero(orders != ROOT)
    counts = snapshot.edge_start[orders[heirs] + 1] - snapshot.edge_start[orders[heirs]]
    heirs, bases = np.repeat(heirs, counts), snapshot.edge_target[snapshot.edges_of(orders[heirs])]
    for number in np.flatnonzero(offsets).tolist():
        offsets[heirs[bases == classes[number]]] = offsets[number]
    return offsets


def containers_to_sample(heap: Heap, layout: Layout, processes: int) -> list[Watched]:
    """Those with the most under them first. `processes` is how many share the limit."""
    snapshot, shapes = heap.snapshot, heap.shapes
    limit = max(CONTAINER_LIMIT // processes, FEWEST_CONTAINERS)
    is_few = (shapes.table["entries"] <= MOST_OF_ONE_SHAPE) & ~heap.garbage.shapes
    objects = np.flatnonzero(is_few[shapes.of] & snapshot.is_object & (heap.paths.parent_edge < GARBAGE))
    classes, offsets = snapshot.types["object"], length_offsets(snapshot, layout)
    objects = objects[offsets[snapshot.type[objects]] != 0]
    # An object's attributes are no items of it.
    objects = objects[snapshot.kinds(heap.paths.parent_edge[objects]) != Kind.NAMESPACE]
    objects = objects[np.argsort(-shapes.total_bytes[shapes.of[objects]], kind="stable")[:limit]]
    types = snapshot.type[objects]
    columns = snapshot.address[objects], snapshot.address[classes[types]], offsets[types]
    return list(map(Watched, *(column.tolist() for column in columns)))
