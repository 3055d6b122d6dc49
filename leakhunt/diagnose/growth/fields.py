"""Tells growth from a change in the mix of a container's records.

As records are replaced, more of them have this field and fewer have that. Among many fields, some rise for a whole
hunt by chance. But a record has each field once at most, so in a steady number of records that cannot go on for ever.
"""

from functools import partial

import numpy as np

from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.series import Series, passing
from leakhunt.diagnose.growth.trend import Context
from leakhunt.diagnose.standing import Standing
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.shapes import NAMED
from leakhunt.heap.snapshot import ROOT, Array

# The number of records may swing by this share of the field's gain. Any more, and those that have it may be piling up.
STEADY_SWING = 0.5
# Records differ in size, so this share of a shape's ups and downs may have nothing to do with their number.
LEEWAY = 0.5


class Fields:
    def __init__(self, history: History, context: Context) -> None:
        self._shapes, self._entries = history.heap.shapes, history.by_shape()["entries"]
        self._timeline, self._context = history.timeline, context
        is_named, sizes = self._shapes.table["step"] & NAMED != 0, history.total_with_gone
        records = self._shapes.nearest(np.flatnonzero(~is_named))
        fields = self._entries.risen
        fields = fields[is_named[fields] & (records[fields] != ROOT) & ~self._are_links(fields)]
        fields = passing(lambda each: self._are_steady(records[each], each), fields)
        level = passing(lambda each: self._are_level(sizes[:, each]), distinct(records[fields]))
        self._commoner_above = self._shapes.nearest(fields[np.isin(records[fields], level)])

    def unexplained(self, series: Series, shapes: Array) -> Array:
        """Those of the shapes whose rise is not just that of a field, at or above them, which gets commoner."""
        return passing(partial(self._are_unexplained, series), shapes)

    def _are_unexplained(self, series: Series, shapes: Array) -> Array:
        is_unexplained, fields = np.ones(len(shapes), bool), self._commoner_above[shapes]
        while len(asked := np.flatnonzero(is_unexplained & (fields != ROOT))):
            is_unexplained[asked] = ~self._follow(series[:, shapes[asked]], self._entries[:, fields[asked]])
            fields = self._commoner_above[self._shapes.parent[fields]]
        return is_unexplained

    def _follow(self, values: Array, counts: Array) -> Array:
        """Whether they go up and down in proportion to how many records have the field."""
        usual = values.sum(axis=0) / counts.sum(axis=0)
        excess = values - usual * counts
        is_close = np.abs(np.diff(excess, axis=0)).sum(axis=0) <= LEEWAY * np.abs(np.diff(values, axis=0)).sum(axis=0)
        return np.asarray(is_close & self._are_level(excess.round()))

    def _are_links(self, fields: Array) -> Array:
        """All the links of a chain have one shape, so one record may have any number of them."""
        shapes, table, parents = self._shapes, self._shapes.table, self._shapes.parent[fields]
        last_holders = shapes.paths.parent[table["last_object"][fields]]
        return np.asarray((table["entries"][fields] > table["entries"][parents]) | (shapes.of[last_holders] != parents))

    def _are_steady(self, records: Array, fields: Array) -> Array:
        gains = self._entries[-1, fields] - self._entries[0, fields]
        return np.asarray(np.ptp(self._entries[:, records], axis=0) <= STEADY_SWING * gains)

    def _are_level(self, values: Array) -> Array:
        return np.asarray(self._timeline.standing(values, self._context) < Standing.DOUBTFUL)
