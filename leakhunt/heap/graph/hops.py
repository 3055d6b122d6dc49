"""The hops that lead on from many objects at once, grouped by how a path spells them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.following import follow
from leakhunt.heap.graph.spelling import FRAMES_OF_GENERATORS, LRU_CACHE
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import NO_TEXT, ROOT, Array, Place, Snapshot

# Objects, by the kind of edge that led to them. How the next hop is spelled depends on that.
Frontier = dict[Kind, Array]
# In a row. A real heap has two, as from a generator to its frame and on, but a damaged one may have a loop of them.
MOST_SILENT_EDGES = 3


class Hops(NamedTuple):
    previous: Kind
    edges: Array


def joined(*frontiers: Frontier) -> Frontier:
    kinds = {kind for frontier in frontiers for kind, objects in frontier.items() if len(objects)}
    return {kind: objects_of(*({kind: each[kind]} for each in frontiers if kind in each)) for kind in sorted(kinds)}


def objects_of(*frontiers: Frontier) -> Array:
    return np.unique(np.concatenate([np.empty(0, np.int64), *(each for one in frontiers for each in one.values())]))


def ends_of(snapshot: Snapshot, edges: Array) -> Frontier:
    kinds, targets = snapshot.kinds(edges), snapshot.edge_target[edges].astype(np.int64)
    return {Kind(kind): np.unique(targets[kinds == kind]) for kind in np.unique(kinds).tolist()}


def hops_from(snapshot: Snapshot, frontier: Frontier) -> Iterator[Hops]:
    """Goes on past the edges that a path does not spell, such as the one from an instance to its __dict__."""
    for _ in range(MOST_SILENT_EDGES + 1):
        beyond = []
        for previous, objects in frontier.items():
            edges = snapshot.edges_of(_with_linked_blocks(snapshot, objects))
            edges = edges[(snapshot.edge_target[edges] != ROOT) & (snapshot.kinds(edges) != Kind.WEAK)]
            is_silent = _is_silent(snapshot, edges, previous)
            yield Hops(previous, edges[~is_silent])
            targets = snapshot.edge_target[edges]
            beyond.append(ends_of(snapshot, edges[is_silent & ~_is_native(snapshot, targets)]))
        frontier = joined(*beyond)


def _is_native(snapshot: Snapshot, objects: Array) -> Array:
    return np.asarray(snapshot.place[objects] == Place.NATIVE)


def _with_linked_blocks(snapshot: Snapshot, objects: Array) -> Array:
    """`native memory` stands for any number of blocks, one behind another."""
    if not len(blocks := objects[_is_native(snapshot, objects)]):
        return objects
    marks = np.zeros(len(snapshot), bool)
    marks[blocks] = True
    linked = kernels.spread(snapshot, np.ones(len(snapshot.labels), bool), marks, snapshot.place == Place.NATIVE)
    return np.union1d(objects, np.flatnonzero(linked))


def _is_silent(snapshot: Snapshot, edges: Array, previous: Kind) -> Array:
    kinds, texts = snapshot.kinds(edges), snapshot.labels["text"][snapshot.edge_label[edges]]
    silent_kinds = [Kind.NAMESPACE, Kind.FRAME, *([Kind.CONTENTS] if previous in (Kind.CELL, Kind.LOCAL) else [])]
    is_attribute = kinds == Kind.ATTRIBUTE
    frames = [text for text in np.unique(texts[is_attribute]).tolist() if snapshot.text(text) in FRAMES_OF_GENERATORS]
    is_silent = np.isin(kinds, silent_kinds) | (is_attribute & np.isin(texts, frames))
    to_blocks = _is_native(snapshot, snapshot.edge_target[edges])
    is_silent[to_blocks] = _is_native(snapshot, snapshot.holder_of(edges[to_blocks]))
    return np.asarray(is_silent)


def alike(snapshot: Snapshot, hops: Hops, keys: Array | None = None) -> list[Array]:
    """Splits the edges into groups that are each spelled in one way. An edge whose key is in `keys` stands alone."""
    previous, edges = hops
    if not len(edges):
        return []
    holders, targets, kinds = snapshot.holder_of(edges), snapshot.edge_target[edges], snapshot.kinds(edges)
    # Besides its label and the types at its ends, a hop may name one object: a function's code, a class, or a key.
    named = np.zeros(len(edges), np.int64)
    if (names_code := np.isin(kinds, (Kind.LOCAL, Kind.CELL)) | (previous == Kind.FRAME)).any():
        callers, which = np.unique(holders[names_code], return_inverse=True)
        named[names_code] = follow(snapshot, callers, Kind.CODE)[which]
    stands_alone = snapshot.of_types(LRU_CACHE)[targets]
    is_variable = (kinds == Kind.ATTRIBUTE) | ((kinds == Kind.VALUE) & (previous == Kind.NAMESPACE))
    if (is_withheld := is_variable & (snapshot.labels["text"][snapshot.edge_label[edges]] == NO_TEXT)).any():
        has_own_name = snapshot.of_types("function")
        has_own_name[list(snapshot.class_names)] = True
        stands_alone |= is_withheld & has_own_name[targets]
    if keys is not None and len(keys):
        stands_alone |= (kinds == Kind.VALUE) & np.isin(snapshot.edge_target.take(edges + 1, mode="clip"), keys)
    named[stands_alone] = -1 - edges[stands_alone]
    columns = np.stack([snapshot.edge_label[edges], snapshot.type[holders], snapshot.type[targets], named])
    order = np.lexsort(columns)
    starts = np.flatnonzero(np.diff(columns[:, order]).any(axis=0)) + 1
    return np.split(edges[order], starts)
