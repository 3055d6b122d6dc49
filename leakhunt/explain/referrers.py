"""Why objects are alive: their paths, grouped by shape."""

from dataclasses import dataclass

import numpy as np

from leakhunt.explain.selection import select
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.dominators import holding_labels
from leakhunt.heap.graph.spelling import spell_edge, spell_path
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array

OTHERS_SHOWN = 3
# Looking for other referrers of every object of a large group would tell no more than a sample does.
SAMPLE_SIZE = 5000


@dataclass(frozen=True)
class Group:
    path: str
    objects: int
    bytes: int  # what would be freed with them
    address: int  # of the one whose path is shown
    value: str | None
    also_held_by: list[str]
    example: int
    members: Array


@dataclass(frozen=True)
class Explanation:
    types: list[str]
    objects: int
    groups: list[Group]
    groups_left_out: int


def explain(heap: Heap, what: str, limit: int) -> Explanation:
    snapshot, shapes = heap.snapshot, heap.shapes
    objects = select(heap, what).objects
    counts, sizes = kernels.count_and_sum(shapes.of[objects], _retained_once(heap, objects), len(shapes.table))
    ranked = sorted(np.flatnonzero(counts).tolist(), key=lambda shape: (-sizes[shape], -counts[shape]))
    groups = []
    for shape in ranked[:limit]:
        members = objects[shapes.of[objects] == shape]
        farthest = int(shapes.table["last_object"][shape])
        example = farthest if farthest in members else int(members[-1])
        others = _other_holders(heap, members[-SAMPLE_SIZE:], limit if len(objects) == 1 else OTHERS_SHOWN)
        path = spell_path(heap.paths, example, keys=len(members) == 1)
        groups.append(
            Group(
                path,
                len(members),
                int(sizes[shape]),
                int(snapshot.address[example]),
                snapshot.value(example),
                others,
                example,
                members,
            )
        )
    names = sorted({snapshot.type_names[number] for number in distinct(snapshot.type[objects]).tolist()})
    return Explanation(names, len(objects), groups, len(ranked) - len(groups))


def _retained_once(heap: Heap, objects: Array) -> Array:
    """Each one's retained size, less what the others below it retain, so that a chain is not counted many times."""
    dominators = heap.dominators
    chosen = np.zeros(len(heap.snapshot), bool)
    chosen[objects] = True
    return kernels.subtree_sums(dominators.order, np.where(chosen, ROOT, dominators.dominator), heap.snapshot.size)[
        objects
    ]


def _other_holders(heap: Heap, objects: Array, limit: int) -> list[str]:
    snapshot, shape_of = heap.snapshot, heap.shapes.of
    edges = snapshot.edges_to(objects)
    targets = snapshot.edge_target[edges]
    edges = edges[holding_labels(snapshot)[snapshot.edge_label[edges]] & (heap.paths.parent_edge[targets] != edges)]
    holders = snapshot.holder_of(edges)
    # The tuple behind a short cut is the same holder again.
    is_shortcut = np.isin(snapshot.labels["kind"], (Kind.CELL, Kind.DEFAULT))
    by_shortcut = is_shortcut[
        snapshot.edge_label[
            np.minimum(heap.paths.parent_edge[snapshot.edge_target[edges]], len(snapshot.edge_label) - 1)
        ]
    ]
    keep = ~(by_shortcut & (heap.paths.parent[holders] == heap.paths.parent[snapshot.edge_target[edges]]))
    edges, holders = edges[keep], holders[keep]
    _, first, counts = np.unique(
        shape_of[holders].astype(np.int64) << 32 | snapshot.edge_label[edges], return_index=True, return_counts=True
    )
    common = [first[index] for index in np.argsort(-counts, kind="stable")[:limit] if counts[index] * 2 >= len(objects)]
    return list(dict.fromkeys(spell_edge(heap.paths, int(edges[index])) for index in common))
