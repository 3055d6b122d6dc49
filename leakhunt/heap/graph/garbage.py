"""Garbage: what no root reaches, grouped by the cycle of references that keeps it alive."""

from collections import deque
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakhunt.heap import roots
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.shapes import GARBAGE_STEP, Shapes
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import OF_GC_TYPE, ROOT, Array, Place, Snapshot

OLDEST = 2
# Going round a larger component edge by edge in Python would take too long.
SEARCH_LIMIT = 500_000


def unreachable(snapshot: Snapshot, generation: int = OLDEST) -> Array:
    """A mask of what a collection of this generation would find."""
    return unreachable_among(snapshot, snapshot.place <= generation, snapshot.signed_refcounts())


def unreachable_among(snapshot: Snapshot, candidates: Array, counts: Array) -> Array:
    """Works it out as the collector does, from a mask and the refcounts. It overwrites both.

    An object with more references than the candidates account for is held from outside, and so is all it leads to.
    """
    if snapshot.collector.work_to_do is not None or snapshot.process.is_free_threaded:
        candidates &= ~untracked_first(snapshot)
    kernels.subtract_references(snapshot, snapshot.labels_with(Flag.SEEN | Flag.OWNS), candidates, counts)
    np.subtract.at(counts, snapshot.edge_target[queued_references(snapshot)], 1)
    from_outside = (counts > 0) & candidates
    del counts  # the search can use its memory
    return kernels.out_of_reach(snapshot, snapshot.labels_with(Flag.SEEN), from_outside, candidates)


def queued_references(snapshot: Snapshot) -> Array:
    """The edges that wait for the thread that counted them to drop them. A free-threaded collection does so first."""
    if not snapshot.process.is_free_threaded:
        return np.zeros(0, np.int64)
    edges = snapshot.edges_of(np.fromiter(snapshot.referents(ROOT, Kind.ROOT, roots.THREAD), np.int64))
    _, first = np.unique(snapshot.edge_label[edges], return_index=True)
    labels = [snapshot.edge_label[edge] for edge in edges[first] if snapshot.label(edge).name == roots.MERGE_QUEUE]
    return np.asarray(edges[np.isin(snapshot.edge_label[edges], labels)])


def _is_never_tracked(snapshot: Snapshot, objects: Array) -> Array:
    """Objects that the collector can never track: those of types without its support, and the built-in types."""
    has_no_support = snapshot.flags[objects] & OF_GC_TYPE == 0
    return np.asarray(has_no_support | snapshot.are_of_types(objects, "type"))


def untracked_first(snapshot: Snapshot) -> Array:
    """The incremental collector starts by untracking, in order, the young tuples that hold nothing it tracks.

    So does the free-threaded one, in an order that cannot be foreseen. There, this is all that any order could untrack.
    """
    is_tuple = snapshot.of_types("tuple")
    tuples = np.flatnonzero(is_tuple & (snapshot.place == 0))
    edges = snapshot.edges_of(tuples)
    holders, items = snapshot.holder_of(edges), snapshot.edge_target[edges]
    is_atom = (snapshot.place[items] == Place.UNTRACKED) & (is_tuple[items] | _is_never_tracked(snapshot, items))
    comes_first = (items < holders) | snapshot.process.is_free_threaded
    untracked = np.zeros(len(snapshot), bool)
    while True:
        found = np.zeros(len(snapshot), bool)
        found[tuples] = True
        found[holders[~(is_atom | (untracked[items] & comes_first))]] = False
        if found.sum() == untracked.sum():
            return found
        untracked = found


@dataclass(frozen=True)
class DeadCycles:
    """All the dead cycles of one shape."""

    key: int  # the same in every snapshot
    count: int
    members: Array  # the objects in the cycles and those that they pin
    bytes: int
    sample: Array  # the objects of one cycle


class Garbage:
    def __init__(self, shapes: Shapes) -> None:
        snapshot = self._snapshot = shapes.snapshot
        self._type_hashes, self._steps = shapes.type_hashes, shapes.steps.by_label
        from_root = np.flatnonzero((shapes.table["step"] == GARBAGE_STEP) & (shapes.parent == ROOT))
        self.shapes = shapes.below(from_root.tolist())
        self.dead: Array = self.shapes[shapes.of]
        self._labels = snapshot.labels_with(Flag.OWNS) | snapshot.labels_with(Flag.POSSIBLE)

    @cached_property
    def cycles(self) -> list[DeadCycles]:
        """Largest first. A cycle that hangs from another counts as part of that one."""
        snapshot = self._snapshot
        edges = snapshot.edges_of(np.flatnonzero(self.dead))
        edges = edges[self._labels[snapshot.edge_label[edges]] & self.dead[snapshot.edge_target[edges]]]
        if not len(edges):
            return []
        component = kernels.find_components(snapshot, self._labels, self.dead)
        holders = snapshot.holder_of(edges)
        source, target = component[holders], component[snapshot.edge_target[edges]]
        is_top = np.zeros(component.max() + 1, bool)
        is_top[source[source == target]] = True
        # An object whose count is deferred waits for the collector even with no reference left: a cycle of no edges.
        has_no_count = snapshot.is_object & (snapshot.refcount == 0)
        deferred = np.flatnonzero(self.dead & has_no_count & snapshot.process.is_free_threaded)
        is_top[component[deferred]] = True
        is_top[target[source != target]] = False
        inner = (source == target) & is_top[source]
        signatures = self._signatures(holders[inner], edges[inner], source[inner], len(is_top))
        signatures[component[deferred]] = self._type_hashes[snapshot.type[deferred]]

        tops = np.flatnonzero(is_top)
        keys, first, group = np.unique(signatures[tops], return_index=True, return_inverse=True)
        marks = np.zeros(len(is_top), np.uint32)
        marks[tops] = group + 1
        pinned_by = kernels.spread(snapshot, self._labels, marks[component], self.dead)
        members, samples = _split_by(pinned_by, np.arange(1, len(keys) + 1)), _split_by(component, tops[first])
        found = [
            DeadCycles(int(key), int(count), objects, int(snapshot.size[objects].sum()), sample)
            for key, count, objects, sample in zip(keys, np.bincount(group), members, samples, strict=True)
        ]
        return sorted(found, key=lambda each: -each.bytes)

    def _signatures(self, holders: Array, edges: Array, components: Array, count: int) -> Array:
        """For each component, a hash of which types hold which attributes in it, however many times each."""
        snapshot, types, steps = self._snapshot, self._type_hashes, self._steps
        hops = (steps[snapshot.edge_label[edges]] + np.uint64(1)) * types[snapshot.type[holders]]
        # A cell has no name of its own, so it gets one from the short cut that its function has to it.
        shortcuts = snapshot.edges_of(distinct(holders[snapshot.are_of_types(holders, "function")]))
        shortcuts = shortcuts[snapshot.kinds(shortcuts) == Kind.CELL]
        cell_names = np.zeros(len(snapshot) if len(shortcuts) else 0, np.uint32)
        cell_names[snapshot.edge_target[shortcuts]] = snapshot.edge_label[shortcuts]
        if len(shortcuts):
            hops += steps[cell_names[holders]] * (cell_names[holders] != 0)
        order = np.lexsort((hops, components))
        hops, components = hops[order], components[order]
        is_new = np.concatenate([[True], (hops[1:] != hops[:-1]) | (components[1:] != components[:-1])])[: len(hops)]
        signatures = np.zeros(count, np.uint64)
        np.add.at(signatures, components[is_new], hops[is_new])
        return signatures

    def way_round(self, group: DeadCycles, start: int) -> list[int]:
        """The edges of the shortest way from an object of the group's sample back to itself, or its first part."""
        snapshot = self._snapshot
        inside = set(group.sample.tolist())
        # Short cuts own nothing, but they have the names.
        usable = self._labels | np.isin(snapshot.labels["kind"], (Kind.CELL, Kind.DEFAULT))
        came_by: dict[int, tuple[int, int]] = {}
        queue = deque([start])
        while queue and start not in came_by and len(came_by) - len(queue) < SEARCH_LIMIT:
            holder = queue.popleft()
            for edge in snapshot.edges(holder):
                target = int(snapshot.edge_target[edge])
                if target in inside and target not in came_by and usable[snapshot.edge_label[edge]]:
                    came_by[target] = holder, edge
                    queue.append(target)
        edges: list[int] = []
        at = start if start in came_by else next(reversed(came_by), start)
        while came_by and (at != start or not edges):
            at, edge = came_by[at]
            edges.append(edge)
        return edges[::-1]


def _split_by(marks: Array, wanted: Array) -> list[Array]:
    """For each wanted mark, the objects that have it."""
    objects = np.flatnonzero(marks)
    objects = objects[np.argsort(marks[objects], kind="stable")]
    starts, ends = (np.searchsorted(marks[objects], wanted, side) for side in ("left", "right"))
    return [objects[start:end] for start, end in zip(starts, ends, strict=True)]
