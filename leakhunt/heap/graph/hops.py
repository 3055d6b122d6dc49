"""The hops that lead on from many objects at once, grouped by how a path spells them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.following import follow
from leakhunt.heap.graph.paths import GARBAGE, NO_EDGE, Paths
from leakhunt.heap.graph.spelling import FRAMES_OF_GENERATORS, LRU_CACHE, spell_hop, spell_start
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
    return distinct(np.empty(0, np.int64), *(each for one in frontiers for each in one.values()))


def ends_of(snapshot: Snapshot, edges: Array) -> Frontier:
    kinds, targets = snapshot.kinds(edges), snapshot.edge_target[edges].astype(np.int64)
    return {Kind(kind): distinct(targets[kinds == kind]) for kind in distinct(kinds).tolist()}


def kinds_into(paths: Paths, objects: Array) -> Array:
    """The kind of the last edge of each one's own path."""
    is_inner = paths.parent[objects] != ROOT
    return np.where(is_inner, paths.snapshot.kinds(np.where(is_inner, paths.parent_edge[objects], 0)), Kind.ROOT)


def split_by(items: Array, sorts: Array) -> list[Array]:
    order = np.argsort(sorts, kind="stable")
    return np.split(items[order], np.flatnonzero(np.diff(sorts[order])) + 1) if len(items) else []


def orphans_by_path(paths: Paths) -> Iterator[tuple[str, Array]]:
    """The objects that start a path although no root leads to them: garbage, and what has no known owner."""
    snapshot, edges = paths.snapshot, paths.parent_edge
    orphans = np.flatnonzero((edges >= GARBAGE) & (edges != NO_EDGE))
    sorts = 2 * snapshot.type[orphans].astype(np.int64) + (edges[orphans] == GARBAGE)
    is_class = kernels.KeyIndex(snapshot.types["object"]).find(orphans) != kernels.ABSENT
    for group in split_by(orphans, np.where(is_class, -orphans, sorts)):
        yield spell_start(snapshot, int(group[0]), int(edges[group[0]])), group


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
    return distinct(objects, np.flatnonzero(linked))


def _is_silent(snapshot: Snapshot, edges: Array, previous: Kind) -> Array:
    kinds, texts = snapshot.kinds(edges), snapshot.labels["text"][snapshot.edge_label[edges]]
    silent_kinds = [Kind.NAMESPACE, Kind.FRAME, *([Kind.CONTENTS] if previous in (Kind.CELL, Kind.LOCAL) else [])]
    is_attribute = kinds == Kind.ATTRIBUTE
    frames = [text for text in distinct(texts[is_attribute]).tolist() if snapshot.text(text) in FRAMES_OF_GENERATORS]
    is_silent = np.isin(kinds, silent_kinds) | (is_attribute & np.isin(texts, frames))
    to_blocks = _is_native(snapshot, snapshot.edge_target[edges])
    is_silent[to_blocks] = _is_native(snapshot, snapshot.holder_of(edges[to_blocks]))
    return np.asarray(is_silent)


def alike(snapshot: Snapshot, hops: Hops, keys: Array | None = None) -> list[Array]:
    """Splits the edges into groups that are each spelled in one way. An edge whose key is in `keys` stands alone."""
    return split_by(hops.edges, _sorts_of(snapshot, hops, keys)) if len(hops.edges) else []


def spell_each(snapshot: Snapshot, edges: Array, previous: Array) -> tuple[list[str], Array]:
    """`spell_hop` for many edges, each after one of the kind in `previous`. Returns texts, and each edge's number."""
    texts, numbers = list[str](), np.zeros(len(edges), np.int64)
    for kind in map(Kind, distinct(previous).tolist()):
        chosen = edges[previous == kind]
        sorts = _sorts_of(snapshot, Hops(kind, chosen), None)
        numbers[previous == kind] = len(texts) + sorts
        examples = np.zeros(sorts.max() + 1, np.int64)
        examples[sorts] = chosen
        pairs = zip(snapshot.holder_of(examples).tolist(), examples.tolist(), strict=True)
        texts += [spell_hop(snapshot, edge, kind, keys=False, holder=holder) for holder, edge in pairs]
    return texts, numbers


def _sorts_of(snapshot: Snapshot, hops: Hops, keys: Array | None) -> Array:
    """Numbers the edges from 0, with one number for those that are sure to be spelled in one way."""
    previous, edges = hops
    holders, targets, kinds = snapshot.holder_of(edges), snapshot.edge_target[edges], snapshot.kinds(edges)
    # Besides its label and the types at its ends, a hop may name one object: a function's code, a class, or a key.
    named = np.zeros(len(edges), np.int64)
    if (names_code := np.isin(kinds, (Kind.LOCAL, Kind.CELL)) | (previous == Kind.FRAME)).any():
        callers, which = np.unique(holders[names_code], return_inverse=True)
        named[names_code] = follow(snapshot, callers, Kind.CODE)[which]
    stands_alone = snapshot.are_of_types(targets, LRU_CACHE)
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
    sorts = np.zeros(len(edges), np.int64)
    sorts[order[1:]] = np.cumsum(np.diff(columns[:, order]).any(axis=0))
    return sorts
