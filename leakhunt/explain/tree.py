"""The heap as a tree of holders, for flame graphs. Each object counts once, under the shape of its best path."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leakhunt.diagnose.growth.history import History
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.graph.spelling import ALL_GARBAGE, spell_hops, spell_path
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array

WORTH_FOLLOWING = 0.02
NEARLY_ALL = 0.8
# A few objects, such as running frames, come and go anywhere. More are the items of a holder.
A_FEW = 10


class Branch(NamedTuple):
    shape: int
    parent: int  # a shape
    step: str
    type: str

    @property
    def title(self) -> str:
        name = bare(self.step)
        return name if name.endswith(self.type) or name.startswith("<") else f"{name}: {self.type}".removeprefix(": ")


class Trend(NamedTuple):
    path: str
    sizes: list[int]  # in each snapshot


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


def weightiest(heap: Heap, weights: Array, limit: int) -> Array:
    """The shapes with most weight in and below them, each after its parent. The root is left out."""
    totals = heap.shapes.totals(weights)
    # A parent weighs no less than its child and comes before it, so none is dropped before its children are.
    ranked = np.argsort(-totals, kind="stable")[1 : limit + 1]
    return np.sort(ranked[totals[ranked] > 0])


def trends(history: History, limit: int) -> list[Trend]:
    """The holders whose size changed most. None is inside another."""
    heap, measures = history.heap, history.by_shape()
    table = heap.shapes.table
    sizes = np.stack([heap.shapes.totals(row) for row in measures["used"]])
    swing, multiplies = np.ptp(sizes, axis=0), np.ptp(measures["entries"], axis=0) > A_FEW
    moving = np.flatnonzero(swing > WORTH_FOLLOWING * swing.max())
    moving = moving[moving != ROOT]
    found, waiting = [], moving[table["parent"][moving] == ROOT].tolist()
    while waiting:
        shape = waiting.pop()
        below = moving[table["parent"][moving] == shape]
        parts = below[~multiplies[below]]
        if not multiplies[shape] and swing[parts].sum() >= NEARLY_ALL * swing[shape]:
            waiting += parts.tolist()
        else:
            found.append(shape)
    return [
        Trend(path_of_shape(heap, shape), sizes[:, shape].tolist())
        for shape in sorted(found, key=lambda shape: -swing[shape])[:limit]
    ]


def path_of_shape(heap: Heap, shape: int) -> str:
    obj = int(heap.shapes.table["first_object"][shape])
    return last_step(heap, obj) if heap.paths.parent[obj] == ROOT else spell_path(heap.paths, obj)
