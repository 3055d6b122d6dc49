"""Tells growth from a change in the mix of a container's records.

As records are replaced, more of them have this field and fewer have that. Among many fields, some rise for a whole
hunt by chance. But a record has each field once at most, so a field that only gets commoner cannot grow for ever.
"""

from dataclasses import dataclass

import numpy as np

from leakhunt.diagnose.growth.bounds import is_only_filling
from leakhunt.diagnose.growth.series import Series
from leakhunt.diagnose.growth.trend import Context, Timeline
from leakhunt.diagnose.standing import Standing
from leakhunt.heap.graph.shapes import NAMED, Shapes
from leakhunt.heap.snapshot import Array


@dataclass(frozen=True)
class Fields:
    shapes: Shapes
    entries: Series
    total: Series  # the bytes in and under each shape
    timeline: Timeline
    context: Context

    def explain(self, shape: int, sizes: Array) -> bool:
        """Whether a shape's sizes only follow a field, at or above it, that gets commoner in level records."""
        records = None
        for each in reversed(self.shapes.lineage(shape)):
            if not self.shapes.table["step"][each] & NAMED:
                records = each
            elif records and self._follow(each, sizes) and self._is_level(self.total[:, records]):
                return True
        return False

    def _follow(self, field: int, sizes: Array) -> bool:
        """Whether they rise only when more records have the field, and are level for each of those."""
        counts = self.entries[:, field]
        if counts[-1] <= counts[0] or self._is_link(field) or not is_only_filling(counts, sizes):
            return False
        (seen,) = counts.nonzero()
        return self._is_level(np.interp(np.arange(len(counts)), seen, sizes[seen] / counts[seen]).round())

    def _is_link(self, field: int) -> bool:
        """All the links of a chain have one shape, so one record may have any number of them."""
        shapes, table, parent = self.shapes, self.shapes.table, self.shapes.parent[field]
        last_holder = shapes.paths.parent[table["last_object"][field]]
        return bool(table["entries"][field] > table["entries"][parent] or shapes.of[last_holder] != parent)

    def _is_level(self, sizes: Array) -> bool:
        return bool(self.timeline.standing(sizes, self.context) < Standing.DOUBTFUL)
