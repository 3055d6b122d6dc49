"""Retained sizes: what would be freed along with each object."""

from leakhunt.heap import loops
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.paths import Paths


class Dominators:
    """Every path to an object passes through its `dominator`. `retained` is its size and that of all it dominates."""

    def __init__(self, paths: Paths) -> None:
        snapshot, labels = paths.snapshot, paths.snapshot.labels
        # A running generator's locals and a frame's borrowed references own no count, but they do keep things alive.
        holding = (labels["flags"] & Flag.OWNS != 0) | (labels["kind"] == Kind.LOCAL) | (labels["kind"] == Kind.FRAME)
        self.dominator, order = loops.find_dominators(snapshot, holding, paths.parent, paths.parent_edge)
        self.retained = loops.subtree_sums(order, self.dominator, snapshot.size)
