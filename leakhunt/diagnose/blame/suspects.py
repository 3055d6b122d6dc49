"""Says which of a finding's objects to watch: the containers, a variable that is replaced, or what is being made."""

import numpy as np

from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.kinds.pile import STREAMS
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Place, Snapshot

# A variable is looked for among this many hops from the root. A longer path is a chain of the leak's own.
HOP_LIMIT = 100
GROW_IN_PLACE = {"list", "dict", "set", "collections.deque", "bytearray", "array.array", *STREAMS}


def containers_of(heap: Heap, finding: Finding) -> Array:
    """Those that are added to, the fullest first."""
    holders, snapshot = finding.holders, heap.snapshot
    if holders is None or finding.members is None:
        return np.empty(0, int)
    # One that is no member does not get longer itself, as the dict that has the head of a chain.
    holders = holders[np.isin(holders, finding.members) | snapshot.are_of_types(holders, *STREAMS)]
    examples = snapshot.one_of_each_type(holders).tolist()
    types = [snapshot.type[obj] for obj in examples if snapshot.base_names(obj) & GROW_IN_PLACE]
    return np.asarray(holders[np.isin(snapshot.type[holders], types)])


def replaced_object(history: History, finding: Finding) -> int | None:
    """The first on the way to the leak that has taken another's place.

    Snapshots miss that where an address is used again. So where no container grows, it is the last that has a name.
    """
    heap, way = history.heap, way_to(history.heap, finding)
    if (found := next(filter(history.is_replaced, way), None)) or len(containers_of(heap, finding)):
        return found
    labels = {obj: heap.snapshot.label(heap.paths.parent_edge[obj]) for obj in way if heap.snapshot.is_object[obj]}
    return next((obj for obj in reversed(labels) if labels[obj].name or labels[obj].kind == Kind.CONTENTS), None)


def way_to(heap: Heap, finding: Finding) -> list[int]:
    """The objects on the path to a finding's first member, that one included. Empty if nothing holds it."""
    tops = _tops(heap, finding)
    way = heap.paths.ancestry(int(tops[0]))[:HOP_LIMIT] if len(tops) else tops
    return way.tolist() if len(way) and heap.paths.parent_edge[way[0]] < GARBAGE else []


def items_of(heap: Heap, finding: Finding) -> Array:
    """The members whose making tells most: those that the holder has directly, and not what hangs from them."""
    if (members := finding.members) is None:
        return np.empty(0, int)
    place = heap.snapshot.place
    if finding.kind == "native":
        return np.asarray(members[place[members] == Place.NATIVE])
    snapshot, objects = heap.snapshot, members[place[members] < Place.PSEUDO]
    if finding.kind in ("cycle", "uncollectable") and finding.holders is None:
        return _most_telling(snapshot, objects)
    if finding.kind == "refcount" and (is_lost := snapshot.are_of_types(objects, finding.identity)).any():
        return np.asarray(objects[is_lost])
    holders = np.empty(0, int) if finding.holders is None else finding.holders
    parents, is_no_holder = heap.paths.parent[objects], ~np.isin(objects, holders)
    # Other holders are side tables, as of weak references.
    is_held = np.isin(heap.shapes.of[parents], heap.shapes.of[holders[:1]]) & is_no_holder
    items = objects[is_held if is_held.any() else ~np.isin(parents, objects) & is_no_holder]
    # A chain has one first link, and all the others are like it.
    return np.asarray(objects[np.isin(snapshot.type[objects], snapshot.type[items])])


def _most_telling(snapshot: Snapshot, cycles: Array) -> Array:
    """An extension's objects that hide from the collector; or else instances of classes; or else any links."""
    is_of_module = np.array(["." in name for name in snapshot.type_names])[snapshot.type[cycles]]
    is_tracked = snapshot.place[cycles] != Place.UNTRACKED
    masks = (is_of_module & ~is_tracked, is_of_module, is_tracked)
    return next((cycles[mask] for mask in masks if mask.any()), cycles)


def _tops(heap: Heap, finding: Finding) -> Array:
    """The members that hang from no other."""
    if (members := finding.members) is None:
        return np.empty(0, int)
    return np.asarray(members[~np.isin(heap.paths.parent[members], members) & (members != ROOT)])
