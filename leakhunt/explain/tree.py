"""The heap as a tree of holders, for flame graphs. Each object counts once, under the shape of its best path."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.graph.spelling import ALL_GARBAGE, spell_hops, spell_path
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
    if paths.parent[holder] == ROOT:
        return spell_hops(snapshot, holder, np.array([edge]))
    # How a hop is spelled depends on the one before it.
    start, before = int(paths.parent[holder]), int(paths.parent_edge[holder])
    both = spell_hops(snapshot, start, np.array([before, edge]))
    return both.removeprefix(spell_hops(snapshot, start, np.array([before])).removesuffix(".__dict__"))


def is_namespace(heap: Heap, objects: Array) -> Array:
    edges = heap.paths.parent_edge[objects]
    return np.asarray((edges < GARBAGE) & (heap.snapshot.kinds(np.where(edges < GARBAGE, edges, 0)) == Kind.NAMESPACE))


def branches(heap: Heap, shapes: Array) -> Iterator[Branch]:
    for shape, (parent, first, last) in zip(
        shapes.tolist(), heap.shapes.table[["parent", "first_object", "last_object"]][shapes].tolist(), strict=True
    ):
        names = dict.fromkeys(map(heap.snapshot.type_name, (first, last)))
        yield Branch(shape, parent, last_step(heap, first), ", ".join(names))


def weightiest(heap: Heap, weights: Array, limit: int, always: Iterable[int] = ()) -> Array:
    """The shapes with most weight in and below them, and those on the way to each of `always`.

    Each comes after its parent, and the root is left out.
    """
    totals = heap.shapes.totals(weights)
    # A parent weighs no less than its child and comes before it, so none is dropped before its children are.
    ranked = np.argsort(-totals, kind="stable")[1 : limit + 1]
    wanted = [each for shape in always for each in heap.shapes.lineage(shape)]
    return np.union1d(ranked[totals[ranked] > 0], np.array(wanted, int))


def path_of_shape(heap: Heap, shape: int) -> str:
    obj = int(heap.shapes.table["first_object"][shape])
    return last_step(heap, obj) if heap.paths.parent[obj] == ROOT else spell_path(heap.paths, obj)
