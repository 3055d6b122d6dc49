"""Whether growth is a container with a limit that is filling up, and how much it will hold."""

from functools import cached_property

import numpy as np

from leakhunt.diagnose.containers import known_limits
from leakhunt.heap.graph.shapes import Shapes
from leakhunt.heap.snapshot import ROOT, Array

# New entries must account for this share of the growth, and be no more than this many times as large as the old.
NEARLY_ALL, ENTRY_GROWTH = 0.8, 1.5


class Bounds:
    def __init__(self, shapes: Shapes, series: Array, total: Array) -> None:
        """`series` has the measures of each shape in each snapshot, and `total` the bytes in and under it."""
        self.shapes, self.series, self.total, self.parent = shapes, series, total, shapes.table["parent"]

    @cached_property
    def known_limits(self) -> dict[int, int]:
        """By shape, how many entries its containers may have in all."""
        limits: dict[int, int] = {}
        for limit in known_limits():
            shapes, counts = np.unique(self.shapes.of[limit.containers(self.shapes.snapshot)], return_counts=True)
            # Some releases of a library do not keep to it.
            is_kept = self.series["references"][-1, shapes] <= limit.entries * counts
            limits |= dict(zip(shapes[is_kept].tolist(), (limit.entries * counts[is_kept]).tolist(), strict=True))
        return limits

    def size_when_full(self, shape: int) -> int | None:
        """If the growth is a bounded container filling up, here or further up the path."""
        while shape != ROOT:
            length = self.series["references" if shape in self.known_limits else "length"][:, shape]
            total, limits = self.total[:, shape], self.series["limit"][:, shape]
            # A limit that rises along with the length is none.
            if length[-1] > length[0] and limits[0] in (0, limits[-1]) and _is_only_filling(length, total):
                room = max(self.known_limits.get(shape, limits[-1]) - length[-1], 0)
                return int(total[-1] + (total[-1] - total[0]) / (length[-1] - length[0]) * room)
            shape = self.parent[shape]
        return None


def _is_only_filling(length: Array, total: Array) -> bool:
    """Whether new entries account for the growth, and not something that grows inside the entries."""
    gained, added = np.diff(total), np.diff(length)
    has_entries = length > 0
    sizes = total[has_entries] / length[has_entries]
    return bool(gained[added <= 0].sum() <= (1 - NEARLY_ALL) * gained.sum() and sizes[-1] <= ENTRY_GROWTH * sizes[0])
