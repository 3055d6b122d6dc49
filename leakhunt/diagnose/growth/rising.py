"""Which shapes have more and more objects, and which containers get longer. Samples overrule snapshots."""

import numpy as np

from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.standing import Standing
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.shapes import NAMED
from leakhunt.heap.snapshot import ROOT, Array

# A series that rose in this share of the intervals rose steadily, and one that did so with another is in step with it.
STEADILY = 0.75
# One quantity accounts for the growth of another if it has this share of it.
ACCOUNTS_FOR = 0.25


class Rising:
    """`multiplies` and `swells` are masks of shapes. They err on the side of growth, which the search then judges."""

    def __init__(self, history: History, total: Array) -> None:
        self._history, table, series = history, history.heap.shapes.table, history.by_shape()
        sampled = np.array([[shape, each.standing] for shape, each in history.lengths.items()], int).reshape(-1, 2).T
        self._level_above = self._nearest_level_holder(*sampled)
        is_longer = np.zeros(len(table), bool)
        is_longer[sampled[0][sampled[1] >= Standing.DOUBTFUL]] = True
        is_its_item = is_longer[table["parent"]] & (table["step"] & NAMED == 0)
        multiplies = self._rises(series["entries"]) | is_its_item
        # A table that gains a key now and then is not the leak, if each of its values grows all the time.
        is_steady = (np.diff(series["entries"], axis=0) > 0).sum(axis=0) >= STEADILY * (len(series) - 1)
        explains = _relative_gain(series["entries"]) >= ACCOUNTS_FOR * _relative_gain(total)
        gains = np.diff(total, axis=0).clip(min=0)
        explains &= (gains * (np.diff(series["entries"], axis=0) > 0)).sum(axis=0) >= STEADILY * gains.sum(axis=0)
        self.multiplies: Array = multiplies & (is_steady | explains | (total[-1] <= total[0]))
        self.swells: Array = self._rises(series["used"]) | self._rises(series["references"]) | is_longer
        self.swells[ROOT] = False

    def _nearest_level_holder(self, shapes: Array, standings: Array) -> Array:
        """For each shape, the nearest sampled holder at or above it, if the samples say that it does not grow."""
        table = self._history.heap.shapes.table
        marks = np.zeros(len(table), np.uint32)
        marks[shapes] = shapes
        nearest = kernels.inherit(np.arange(len(table), dtype=np.uint32), table["parent"], marks)
        return np.where(np.isin(nearest, shapes[standings < Standing.DOUBTFUL]), nearest, ROOT)

    def _rises(self, series: Array) -> Array:
        """What only follows the ups and downs of a holder above it does not rise, wherever the snapshots fell."""
        history = self._history
        rises: Array = history.timeline.standing(series, history.context) >= Standing.DOUBTFUL
        shapes = np.flatnonzero(rises & (self._level_above != ROOT))
        lengths = history.by_shape()["references"][:, self._level_above[shapes]] + 1
        at_one_length = series[:, shapes] * lengths[-1] / lengths
        is_own = at_one_length[-1] - at_one_length[0] >= ACCOUNTS_FOR * (series[-1, shapes] - series[0, shapes])
        rises[shapes] = is_own & (history.timeline.standing(at_one_length, history.context) >= Standing.DOUBTFUL)
        return rises


def _relative_gain(series: Array) -> Array:
    return np.asarray((series[-1] - series[0]) / np.maximum(series[-1], 1))
