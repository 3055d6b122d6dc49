"""Makes one leak of the growths that are parts of it, or hold the same objects."""

import numpy as np

from leakhunt.diagnose.growth.growth import Growth
from leakhunt.heap import roots
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.shapes import NAMED
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array

SHARED_ENOUGH = 0.25
SAMPLE_SIZE = 2000
ENDING_LENGTH = 6
# Two of these that have an attribute of the same name have nothing to do with each other.
UNRELATED_OWNERS = (
    roots.ROOT_TYPE,
    "module",
    "dict",
    "type",
    "function",
    "frame",
    roots.RUNNING_FRAME,
    "generator",
    "coroutine",
)
SHARED_BY_ALL = ("queue.", "asyncio.", "collections.", "types.")


def merge_shared(heap: Heap, found: list[Growth]) -> list[Growth]:
    """An object counts under one path only, so a second container of the same objects shows as a small leak."""
    # A table of weak references to garbage grows along with it, and goes with it.
    garbage = np.where(heap.garbage.shapes, 0, -1)
    found = [growth for growth in found if not (heap.garbage.cycles and _shares_with(heap, growth, garbage))]
    if len(found) < 2:
        return found
    owner = np.full(len(heap.shapes.table), -1)
    for number, growth in reversed(list(enumerate(found))):
        owner[growth.shapes(heap)] = number
    endings = [_ending(heap, growth) for growth in found]
    # Two instances that each have a name may leak for different reasons.
    is_group = [heap.shapes.table["entries"][growth.holder] > 1 for growth in found]
    leader = list(range(len(found)))
    for number, growth in enumerate(found):
        twins = [
            other
            for other in range(number)
            if endings[number] and endings[other] == endings[number] and (is_group[number] or is_group[other])
        ]
        around = [other for other, outer in enumerate(found) if _is_inside(heap, growth, outer)]
        for other in _shares_with(heap, growth, owner) + twins + around:
            first, second = sorted((leader[number], leader[other]))
            leader = [first if each == second else each for each in leader]
    for number, growth in enumerate(found):
        if leader[number] != number:
            found[leader[number]].shared_with.append(growth)
    return [growth for number, growth in enumerate(found) if leader[number] == number]


def _is_inside(heap: Heap, growth: Growth, outer: Growth) -> bool:
    """The keys of a growing dict that happen to be names get shapes of their own, but are part of the same leak."""
    table = heap.shapes.table
    if not outer.holder_swells or heap.snapshot.type_name(table["first_object"][outer.holder]) != "dict":
        return False
    shape = growth.holder
    while shape > outer.holder:
        shape = table["parent"][shape]
    return bool(shape == outer.holder)


def _ending(heap: Heap, growth: Growth) -> tuple[int, ...] | None:
    """Equal for growths in the same attribute of the same class, with the same things in it, however it is reached."""
    snapshot, table = heap.snapshot, heap.shapes.table
    example = int(table["last_object"][growth.bulk])
    code = next(filter(None, map(snapshot.code, heap.paths.ancestry(example)[-ENDING_LENGTH:].tolist())), None)
    steps, shape = [int(snapshot.type[example]), hash(code)], growth.bulk
    while shape != ROOT:
        steps.append(int(table["step"][shape]))
        if shape <= growth.holder and steps[-1] & NAMED:
            owner = snapshot.type_names[table["holder_type"][shape]]
            return (
                None
                if owner in UNRELATED_OWNERS or owner.startswith(SHARED_BY_ALL)
                else (*steps, int(table["holder_type"][shape]))
            )
        shape = table["parent"][shape]
    return None


def _shares_with(heap: Heap, growth: Growth, owner: Array) -> list[int]:
    """The growths whose objects this one's items are, or refer to directly, each to a different one."""
    snapshot, shapes = heap.snapshot, heap.shapes
    if growth.holder_swells:
        edges = snapshot.edges_of(np.flatnonzero(shapes.of == growth.holder))
        items = snapshot.edge_target[edges]
        count = int((snapshot.kinds(edges) != Kind.KEY).sum())
    else:
        items = np.concatenate([shapes.entries(shape) for shape in growth.items])
        count = len(items)
    count = min(count, growth.gained)
    own_size = growth.bytes_gained / max(growth.gained, 1)
    if len(items) > SAMPLE_SIZE:
        count, items = count * SAMPLE_SIZE // len(items), items[:: len(items) // SAMPLE_SIZE]
    edges = snapshot.edges_of(distinct(items))
    parts = snapshot.edge_target[edges[np.isin(snapshot.kinds(edges), (Kind.NAMESPACE, Kind.FRAME))]]
    near = distinct(
        np.concatenate([items, snapshot.edge_target[edges], snapshot.edge_target[snapshot.edges_of(parts)]])
    )
    owners, of_near = owner[shapes.of[near]], shapes.of[near]
    below = (shapes.total_bytes - shapes.table["bytes"]) / np.maximum(shapes.table["entries"], 1)
    has_more = snapshot.edge_start[near + 1] > snapshot.edge_start[near]
    sizes = (snapshot.size[near] + below[of_near] * has_more)[owners >= 0]
    # Two leaks that merely have a request's id in common are still two.
    is_much = np.bincount(owners[owners >= 0], sizes) >= SHARED_ENOUGH * count * own_size
    return [int(other) for other in np.flatnonzero((np.bincount(owners[owners >= 0]) >= max(count / 2, 3)) & is_much)]
