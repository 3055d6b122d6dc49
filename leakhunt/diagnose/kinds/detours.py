"""Variables that are made up as a program runs have no names to show. A table of the same objects says more."""

import numpy as np

from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import Array

# The table must have at least this share of the objects.
MOST = 0.75


def detour(heap: Heap, holder: int, example: int) -> tuple[int, ...]:
    """Two edges: a named one to such a table, and the table's to what has the example. Empty if there is none."""
    snapshot, paths = heap.snapshot, heap.paths
    chain = paths.ancestry(example)
    edges = paths.parent_edge[chain[int((chain == holder).argmax()) + 1 :][:2]] if len(chain) else chain
    if (
        len(edges) < 2
        or snapshot.kinds(edges).tolist() != [Kind.NAMESPACE, Kind.VALUE]
        or snapshot.label(edges[1]).name
    ):
        return ()
    namespace, item = snapshot.edge_target[edges].tolist()
    items = heap.shapes.entries(heap.shapes.of[item])
    items = items[snapshot.type[items] == snapshot.type[item]]
    incoming = snapshot.edges_to(items)
    incoming = incoming[snapshot.labels_with(Flag.OWNS)[snapshot.edge_label[incoming]]]
    holders = snapshot.holder_of(incoming)
    tables, counts = np.unique(holders[holders != namespace], return_counts=True)
    tables = tables[counts >= MOST * len(items)]
    # The smallest has the least besides these objects.
    for table in sorted(tables.tolist(), key=lambda table: len(snapshot.edges(table))):
        to_item = incoming[(holders == table) & (snapshot.edge_target[incoming] == item)]
        for named in _named_edges(heap, table)[: min(len(to_item), 1)]:
            return named, int(to_item[0])
    return ()


def _named_edges(heap: Heap, obj: int) -> list[int]:
    """Those that lead to it from a variable that has a name, by the shortest path first."""
    snapshot = heap.snapshot
    edges: Array = snapshot.edges_to(np.array([obj]))
    edges = edges[np.isin(snapshot.kinds(edges), (Kind.VALUE, Kind.ATTRIBUTE))]
    named = [edge for edge in edges.tolist() if snapshot.label(edge).name]
    return sorted(named, key=lambda edge: len(heap.paths.ancestry(int(snapshot.holder_of(np.array(edge))))))
