"""Retained sizes: what would be freed along with each object."""

import numpy as np

from leakhunt.heap import loops
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.paths import Paths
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
        self.dominator, self.order = loops.find_dominators(snapshot, holding, paths.parent, paths.parent_edge)
        self.retained = loops.subtree_sums(self.order, self.dominator, snapshot.size)
