"""Retained sizes: what would be freed along with each object."""

from collections.abc import Sequence

import numpy as np

from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.paths import Paths
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import Array, Snapshot


def holding_labels(snapshot: Snapshot) -> Array:
    # A running generator's locals and a frame's borrowed references own no count, but they do keep things alive.
    mask: Array = snapshot.labels_with(Flag.OWNS) | np.isin(snapshot.labels["kind"], (Kind.LOCAL, Kind.FRAME))
    return mask


class Dominators:
    """Every path to an object passes through its `dominator`. `retained` is its size and that of all it dominates."""

    def __init__(self, paths: Paths) -> None:
        snapshot = paths.snapshot
        holding = holding_labels(snapshot)
        self.dominator, self.order = kernels.find_dominators(snapshot, holding, paths.parent, paths.parent_edge)
        self.retained = kernels.subtree_sums(self.order, self.dominator, snapshot.size)


def retained_by(paths: Paths, holders: Sequence[int | Array], size: Array | None = None) -> tuple[Array, Array]:
    """The bytes that a few holders retain, and the bytes below them, in a fraction of the time that all take.

    A holder is one object, or many that are dropped together. It dominates what is below it in the tree of paths, but
    for what can be reached there by a side entrance. What is below two holders counts for the nearer.
    """
    snapshot, holding = paths.snapshot, holding_labels(paths.snapshot)
    size = snapshot.size if size is None else size
    group = np.zeros(len(snapshot), np.uint32)
    for number, holder in enumerate(holders, 1):
        group[holder] = number
    is_holder = group != 0
    kernels.pass_down(paths.order, paths.parent, group)
    below = kernels.count_and_sum(group, size, len(holders) + 1)[1][1:]
    kernels.ungroup_shared(snapshot, holding, paths.parent_edge, is_holder, group)
    return kernels.count_and_sum(group, size, len(holders) + 1)[1][1:], below
