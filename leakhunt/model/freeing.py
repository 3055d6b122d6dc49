"""What a whole heap gives back when references are cut and the collector runs, worked out on a snapshot's columns."""

from contextlib import closing
from dataclasses import replace

import numpy as np

from leakhunt.heap import roots
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.cuts import Cut, Freed, cut_edges, emptied_by
from leakhunt.heap.graph.garbage import OLDEST, queued_references, unreachable_among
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
        self._snapshot, self._pools = snapshot, Pools(snapshot)
        self._unreachable: Array | None = None  # the objects that a collection finds before any cut

    def free_by_cutting(self, cuts: list[Cut]) -> Freed:
        """What the cuts free, once the garbage that was already there is gone. With no cuts: that garbage."""
        snapshot = self._snapshot
        garbage, freed = self._freed_before_and_after(cuts)
        if not cuts:
            return Freed(garbage & snapshot.is_object, self._arenas(np.zeros_like(garbage), garbage, []))
        emptied = emptied_by(cuts)
        arenas = self._arenas(garbage, freed, emptied.tolist())
        return Freed(freed & ~garbage & snapshot.is_object, arenas, self._table_bytes(emptied[~freed[emptied]]))

    def _freed_before_and_after(self, cuts: list[Cut]) -> tuple[Array, Array]:
        with closing(_Trial(self._snapshot)) as trial:
            trial.cut(queued_references(self._snapshot))
            if self._unreachable is None:
                self._unreachable = trial.find_unreachable()
            trial.dispose_of(self._unreachable)
            garbage = trial.freed.copy()
            if cuts:
                trial.cut(cut_edges(self._snapshot, cuts))
                trial.dispose_of(trial.find_unreachable())
            return garbage, trial.freed

    def _table_bytes(self, emptied: Array) -> int:
        """An empty container is taken to be as small as the smallest of its type, and never over a kilobyte."""
        snapshot = self._snapshot
        types, counts = np.unique(snapshot.type[emptied], return_counts=True)
        empty = [snapshot.size[snapshot.type == each].min(initial=LARGEST_EMPTY_CONTAINER) for each in types]
        return int(snapshot.size[emptied].sum() - np.dot(empty, counts))

    def _arenas(self, freed_before: Array, freed_after: Array, emptied: list[int]) -> int:
        pools = self._pools
        before, after = pools.free_pools(freed_before, []), pools.free_pools(freed_after, emptied)
        return arenas_freed(pools.pools_in_arenas.tolist(), before.tolist(), after.tolist()).at_least


class _Trial:
    """The counts of a heap in which references are being cut. A cut edge leads to the root until `close`.

    It cuts the snapshot's own column, since a copy of that would take a tenth of a hunt's memory.
    """

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._cut: list[tuple[Array, Array]] = []  # edges, and where they led
        # A possible edge is taken to own a reference while its target has some that nothing else explains.
        self._unexplained, self._counts = unexplained_references(snapshot), snapshot.signed_refcounts()
        # Only its own thread can end a greenlet that has started, which no experiment does either.
        self._counts[suspended_greenlets(snapshot)[1]] += 1
        self._counts[_blocks_of_the_interpreter(snapshot)] += 1
        self.freed = np.zeros(len(snapshot), bool)

    def cut(self, edges: Array) -> None:
        targets = self._snapshot.edge_target[edges]
        self._cut.append((edges, targets))
        self._snapshot.edge_target[edges] = ROOT
        np.subtract.at(self._counts, targets, 1)
        self._free(targets[(self._counts[targets] == 0) & ~self.freed[targets]])

    def close(self) -> None:
        for edges, targets in reversed(self._cut):
            self._snapshot.edge_target[edges] = targets

    def find_unreachable(self) -> Array:
        snapshot = self._snapshot
        garbage = unreachable_among(snapshot, (snapshot.place <= OLDEST) & ~self.freed, np.maximum(self._counts, 0))
        # What has a legacy tp_del goes to gc.garbage instead, with all that it leads to.
        if (has_tp_del := snapshot.types["has_tp_del"].astype(bool)).any():
            legacy = garbage & has_tp_del[snapshot.type]
            kernels.out_of_reach(snapshot, snapshot.labels_with(Flag.SEEN), legacy, garbage)
        return np.flatnonzero(garbage)

    def dispose_of(self, garbage: Array) -> None:
        self._free(garbage)
        # A snapshot remembers referrers, and those of a heap with cuts must not stay in the original.
        self.cut(_dead_entries(replace(self._snapshot), self.freed))

    def _free(self, objects: Array) -> None:
        """Each object that dies gives up its references, and any whose count that brings to zero dies too."""
        snapshot, dying = self._snapshot, np.zeros(len(self.freed), bool)
        dying[objects] = True
        owning, possible = snapshot.labels_with(Flag.OWNS), snapshot.labels_with(Flag.POSSIBLE)
        kernels.free_by_counts(snapshot, owning, possible, self._counts, self._unexplained, dying, self.freed)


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
    has_callback = snapshot.edge_start[references + 1] - snapshot.edge_start[references] > 1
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
