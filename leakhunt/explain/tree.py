"""The heap as a tree of holders, for flame graphs. Each object counts once, under the shape of its best path."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.hops import kinds_into, spell_each
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.graph.spelling import ALL_GARBAGE, spell_hop, spell_path
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array


class Branch(NamedTuple):
    shape: int
    parent: int  # a shape
    step: str
    type: str

    @property
    def title(self) -> str:
        name = bare(self.step)
        return name if name.endswith(self.type) or name.startswith("<") else f"{name}: {self.type}".removeprefix(": ")


def bare(spelled: str) -> str:
    return spelled.removeprefix(" -> ")


def last_step(heap: Heap, obj: int) -> str:
    """What an object adds to the path of its holder."""
    edge, holder = int(heap.paths.parent_edge[obj]), int(heap.paths.parent[obj])
    if holder == ROOT:
        return ALL_GARBAGE if edge == GARBAGE else spell_path(heap.paths, obj)
    return step(heap, holder, edge)


def step(heap: Heap, holder: int, edge: int) -> str:
    """What an edge adds to the path of its holder. A __dict__ counts as a part of its instance."""
    snapshot, paths = heap.snapshot, heap.paths
    hop = spell_hop(snapshot, edge, Kind(kinds_into(paths, np.array([holder]))[0]), keys=False)
    return hop + ".__dict__" if snapshot.label(edge).kind == Kind.NAMESPACE else hop


def is_namespace(heap: Heap, objects: Array) -> Array:
    edges = heap.paths.parent_edge[objects]
    return np.asarray((edges < GARBAGE) & (heap.snapshot.kinds(np.where(edges < GARBAGE, edges, 0)) == Kind.NAMESPACE))


def branches(heap: Heap, shapes: Array) -> Iterator[Branch]:
    snapshot, paths, rows = heap.snapshot, heap.paths, heap.shapes.table[shapes]
    firsts, holders = rows["first_object"], paths.parent[rows["first_object"]]
    is_inner, numbers = holders != ROOT, np.zeros(len(shapes), np.int64)
    hops, numbers[is_inner] = spell_each(
        snapshot, paths.parent_edge[firsts[is_inner]].astype(np.int64), kinds_into(paths, holders[is_inner])
    )
    numbers[~is_inner] = len(hops) + np.arange(np.count_nonzero(~is_inner))
    hops += [last_step(heap, obj) for obj in firsts[~is_inner].tolist()]
    names = snapshot.type_names
    columns = shapes, rows["parent"], numbers, snapshot.type[firsts], snapshot.type[rows["last_object"]]
    for shape, parent, number, first, last in zip(*(column.tolist() for column in columns), strict=True):
        both = names[first] if names[first] == names[last] else f"{names[first]}, {names[last]}"
        yield Branch(shape, parent, hops[number], both)


def weightiest(heap: Heap, weights: Array, limit: int, always: Iterable[int] = ()) -> Array:
    """The shapes with most weight in and below them, and those on the way to each of `always`.

    Each comes after its parent, and the root is left out.
    """
    totals = heap.shapes.totals(weights)
    # A parent weighs no less than its child and comes before it, so none is dropped before its children are.
    ranked = np.argsort(-totals, kind="stable")[1 : limit + 1]
    wanted = [each for shape in always for each in heap.shapes.lineage(shape)]
    return distinct(ranked[totals[ranked] > 0], np.array(wanted, int))


def path_of_shape(heap: Heap, shape: int) -> str:
    obj = int(heap.shapes.table["first_object"][shape])
    return last_step(heap, obj) if heap.paths.parent[obj] == ROOT else spell_path(heap.paths, obj)
