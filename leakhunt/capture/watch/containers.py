"""Chooses the containers of a snapshot whose lengths are worth sampling."""

from typing import NamedTuple

import numpy as np

from leakhunt.capture.cpython.layouts import Layout
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import Snapshot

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


def length_offset(snapshot: Snapshot, layout: Layout, cls: int) -> int | None:
    """Where the instances of a class have their length, if they are built-in containers that can grow."""
    header = layout["sizeof_object"]
    offsets = {"dict": layout["dict_used"], "set": header + 8}
    offsets |= dict.fromkeys(("list", "collections.deque", "bytearray"), header)
    names = map(snapshot.class_names.get, snapshot.bases(cls))
    return next((offsets[name] for name in names if name in offsets), None)


def containers_to_sample(heap: Heap, layout: Layout, processes: int) -> list[Watched]:
    """Those with the most under them first. `processes` is how many share the limit."""
    snapshot, shapes = heap.snapshot, heap.shapes
    limit = max(CONTAINER_LIMIT // processes, FEWEST_CONTAINERS)
    is_few = (shapes.table["entries"] <= MOST_OF_ONE_SHAPE) & ~heap.garbage.shapes
    objects = np.flatnonzero(is_few[shapes.of] & snapshot.is_object & (heap.paths.parent_edge < GARBAGE))
    classes, offsets = snapshot.types["object"], np.zeros(len(snapshot.types), np.uint8)
    for number in distinct(snapshot.type[objects]).tolist():
        offsets[number] = length_offset(snapshot, layout, int(classes[number])) or 0
    objects = objects[offsets[snapshot.type[objects]] != 0]
    # An object's attributes are no items of it.
    objects = objects[snapshot.kinds(heap.paths.parent_edge[objects]) != Kind.NAMESPACE]
    objects = objects[np.argsort(-shapes.total_bytes[shapes.of[objects]], kind="stable")[:limit]]
    types = snapshot.type[objects]
    columns = snapshot.address[objects], snapshot.address[classes[types]], offsets[types]
    return list(map(Watched, *(column.tolist() for column in columns)))
