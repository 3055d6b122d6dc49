"""What a whole heap gives back when references are cut and the collector runs, worked out on a snapshot's columns."""

from dataclasses import replace

import numpy as np

from leakhunt.heap import roots
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.cuts import Cut, Freed, cut_edges, emptied_by
from leakhunt.heap.graph.garbage import queued_references, unreachable
from leakhunt.heap.graph.greenlets import suspended_greenlets
from leakhunt.heap.graph.paths import unexplained_references
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import ROOT, Array, Place, Snapshot
from leakhunt.model.pymalloc import arenas_freed
from leakhunt.model.pymalloc.pools import Pools

LARGEST_EMPTY_CONTAINER = 1024


class Simulation:
    """Finalizers are taken to change nothing, as the graph cannot tell what they do."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        # A possible edge is taken to own a reference while its target has some that nothing else explains.
        self._unexplained = unexplained_references(snapshot)
        self._pools = Pools(snapshot)
        self._counts = np.minimum(snapshot.refcount, 2**31 - 1).view(np.int32)
        # Only its own thread can end a greenlet that has started, which no experiment does either.
        self._counts[suspended_greenlets(snapshot)[1]] += 1
        self._counts[_blocks_of_the_interpreter(snapshot)] += 1
        self._garbage = np.zeros(len(snapshot), bool)
        self._collected = replace(snapshot, edge_target=snapshot.edge_target.copy())
        self._cut(self._collected, queued_references(snapshot), self._counts, self._unexplained, self._garbage)
        self._collect(self._collected, self._counts, self._unexplained, self._garbage)

    def free_by_cutting(self, cuts: list[Cut]) -> Freed:
        """What the cuts free, once the garbage that was already there is gone. With no cuts: that garbage."""
        snapshot = self._snapshot
        if not cuts:
            return Freed(
                self._garbage & snapshot.is_object, self._arenas(np.zeros_like(self._garbage), self._garbage, [])
            )
        counts, unexplained, freed = self._counts.copy(), self._unexplained.copy(), self._garbage.copy()
        after = replace(snapshot, edge_target=self._collected.edge_target.copy())
        self._cut(after, cut_edges(snapshot, cuts), counts, unexplained, freed)
        self._collect(after, counts, unexplained, freed)
        emptied = emptied_by(cuts)
        arenas = self._arenas(self._garbage, freed, emptied.tolist())
        return Freed(freed & ~self._garbage & snapshot.is_object, arenas, self._table_bytes(emptied[~freed[emptied]]))

    def _table_bytes(self, emptied: Array) -> int:
        """An empty container is taken to be as small as the smallest of its type, and never over a kilobyte."""
        snapshot = self._snapshot
        types, counts = np.unique(snapshot.type[emptied], return_counts=True)
        empty = [snapshot.size[snapshot.type == each].min(initial=LARGEST_EMPTY_CONTAINER) for each in types]
        return int(snapshot.size[emptied].sum() - np.dot(empty, counts))

    def _cut(self, snapshot: Snapshot, edges: Array, counts: Array, unexplained: Array, freed: Array) -> None:
        targets = snapshot.edge_target[edges]
        snapshot.edge_target[edges] = ROOT
        np.subtract.at(counts, targets, 1)
        dying = np.zeros(len(snapshot), bool)
        dying[targets] = True
        self._free_by_counts(snapshot, counts, unexplained, freed, dying & (counts == 0) & ~freed)

    @staticmethod
    def _free_by_counts(snapshot: Snapshot, counts: Array, unexplained: Array, freed: Array, dying: Array) -> None:
        """Each object that dies gives up its references, and any whose count that brings to zero dies too."""
        kernels.free_by_counts(
            snapshot,
            snapshot.labels_with(Flag.OWNS),
            snapshot.labels_with(Flag.POSSIBLE),
            counts,
            unexplained,
            dying,
            freed,
        )

    def _collect(self, snapshot: Snapshot, counts: Array, unexplained: Array, freed: Array) -> None:
        flags = np.where(freed, np.uint8(Place.UNTRACKED), snapshot.flags)
        garbage = unreachable(replace(snapshot, refcount=np.maximum(counts, 0).view(np.uint32), flags=flags))
        # What has a legacy tp_del goes to gc.garbage instead, with all that it leads to.
        legacy = garbage & snapshot.types["has_tp_del"].astype(bool)[snapshot.type]
        if legacy.any():
            garbage &= kernels.spread(snapshot, snapshot.labels_with(Flag.SEEN), legacy, garbage) == 0
        self._free_by_counts(snapshot, counts, unexplained, freed, garbage)
        self._cut(snapshot, _dead_entries(snapshot, freed), counts, unexplained, freed)

    def _arenas(self, freed_before: Array, freed_after: Array, emptied: list[int]) -> int:
        pools = self._pools
        before, after = pools.free_pools(freed_before, []), pools.free_pools(freed_after, emptied)
        return arenas_freed(pools.pools_in_arenas.tolist(), before.tolist(), after.tolist()).at_least


def _blocks_of_the_interpreter(snapshot: Snapshot) -> Array:
    """Its own state and its threads'. These do not go with an object that happens to point to them."""
    states = [obj for name in (roots.INTERPRETER, roots.THREAD) for obj in snapshot.referents(ROOT, Kind.ROOT, name)]
    targets = snapshot.edge_target[snapshot.edges_of(np.array(states, int))]
    return np.asarray(targets[snapshot.place[targets] == Place.NATIVE])


def _dead_entries(snapshot: Snapshot, freed: Array) -> Array:
    """The edges that weak containers and a class's table of subclasses drop, once their referents are freed.

    A weak reference that has a callback is taken to be in such a container, as nearly all are.
    """
    weak = np.flatnonzero((snapshot.labels["kind"] == Kind.WEAK)[snapshot.edge_label])
    weak = weak[freed[snapshot.edge_target[weak]]]
    references = snapshot.holder_of(weak)
    has_callback = np.diff(snapshot.edge_start)[references] > 1 if len(weak) else False
    to_class = np.isin(snapshot.edge_target[weak], snapshot.types["object"])
    if not len(references := references[(has_callback | to_class) & ~freed[references]]):
        return weak[:0]
    edges = snapshot.edges_to(references)
    edges = edges[~freed[snapshot.holder_of(edges)]]
    kinds = snapshot.kinds(edges)
    # A dict's entry goes whole: the edge to its value, and the next, to its key.
    values = np.union1d(edges[kinds == Kind.VALUE], edges[kinds == Kind.KEY] - 1)
    dropped = np.concatenate([edges[kinds == Kind.ITEM], values, values + 1])
    return np.asarray(dropped[snapshot.labels_with(Flag.OWNS)[snapshot.edge_label[dropped]]])
