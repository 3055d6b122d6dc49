"""A suspended greenlet is a root, as a thread is. It leads to its frames, its saved C stack and its own object."""

import numpy as np

from leakhunt.heap import roots
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Snapshot


def suspended_greenlets(snapshot: Snapshot) -> tuple[Array, Array]:
    """The root's edge to each, and each one's own object."""
    from_root = np.arange(snapshot.edge_start[ROOT + 1])
    is_greenlet = np.array([name == roots.SUSPENDED_GREENLET for name in snapshot.type_names])
    from_root = from_root[is_greenlet[snapshot.type[snapshot.edge_target[from_root]]]]
    edges = snapshot.edges_of(snapshot.edge_target[from_root])
    return from_root, snapshot.edge_target[edges[snapshot.kinds(edges) == Kind.ROOT]]
