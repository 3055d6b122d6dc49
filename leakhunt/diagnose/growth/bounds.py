"""Whether growth is a container with a limit that is filling up, and how much it will hold."""

from functools import cached_property

import numpy as np

from leakhunt.diagnose.containers import known_limits
from leakhunt.diagnose.finding import Source
from leakhunt.diagnose.growth.series import Series
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.shapes import Shapes
from leakhunt.heap.snapshot import ROOT, Array

# New entries must account for this share of the growth, and be no more than this many times as large as the old.
NEARLY_ALL, ENTRY_GROWTH = 0.8, 1.5


class Bounds:
    def __init__(self, shapes: Shapes, series: dict[str, Series], total: Series) -> None:
        """`series` has the measures of each shape in each snapshot, and `total` the bytes in and under it."""
        self.shapes, self.series, self.total, self.parent = shapes, series, total, shapes.parent

    @cached_property
    def known_limits(self) -> dict[int, int]:
        """By shape, how many references its containers may have in all."""
        limits: dict[int, int] = {}
        for limit in known_limits():
            shapes, counts = np.unique(self.shapes.of[limit.containers(self.shapes.snapshot)], return_counts=True)
            # Some releases of a library do not keep to it.
            is_kept = self.series["references"][-1, shapes] <= limit.entries * counts
            limits |= dict(zip(shapes[is_kept].tolist(), (limit.entries * counts[is_kept]).tolist(), strict=True))
        return limits | self._found_limits()

    def _found_limits(self) -> dict[int, int]:
        """An entry may be several references, and the snapshot may have only some containers of a shape."""
        rows, references = self.shapes.snapshot.limits, self.shapes.table["references"]
        of_row = self.shapes.of[rows["object"]]
        by_shape = {shape: rows[of_row == shape] for shape in distinct(of_row).tolist()}
        return {
            shape: int(references[shape] * (1 + found["room"].sum() / max(found["length"].sum(), 1)))
            for shape, found in by_shape.items()
        }

    def size_when_full(self, shape: int) -> int | None:
        """If the growth is a bounded container filling up, here or further up the path."""
        while shape != ROOT:
            length = self.series["references" if shape in self.known_limits else "length"][:, shape]
            total, limits = self.total[:, shape], self.series["limit"][:, shape]
            # A limit that rises along with the length is none.
            is_steady = (limits[limits > 0][:1] == limits[-1]).all()
            if length[-1] > length[0] and is_steady and _is_only_filling(length, total):
                room = max(self.known_limits.get(shape, limits[-1]) - length[-1], 0)
                return int(total[-1] + (total[-1] - total[0]) / (length[-1] - length[0]) * room)
            shape = self.parent[shape]
        return None


def basis_of_limit(shapes: Shapes, shape: int) -> str:
    """A sentence to add, if the nearest limit up the path is inferred."""
    snapshot = shapes.snapshot
    while shape != ROOT and shape not in shapes.of[snapshot.bounds["object"][snapshot.bounds["limit"] >= 0]]:
        for row in snapshot.limits[shapes.of[snapshot.limits["object"]] == shape][:1]:
            file = snapshot.text(row["file_text"])
            return f" Its limit of {row['limit']:,} is inferred from {Source(file, int(row['line']))}." if file else ""
        shape = shapes.parent[shape]
    return ""


def _is_only_filling(length: Array, total: Array) -> bool:
    """Whether new entries account for the growth, and not something that grows inside the entries."""
    gained, added = np.diff(total), np.diff(length)
    has_entries = length > 0
    sizes = total[has_entries] / length[has_entries]
    return bool(gained[added <= 0].sum() <= (1 - NEARLY_ALL) * gained.sum() and sizes[-1] <= ENTRY_GROWTH * sizes[0])
