"""Which shapes have more and more objects, and which containers get longer. Samples overrule snapshots."""

from functools import partial

import numpy as np

from leakhunt.diagnose.growth.fields import Fields
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.series import Series, passing
from leakhunt.diagnose.standing import Standing
from leakhunt.heap.graph.shapes import NAMED
from leakhunt.heap.snapshot import ROOT, Array

# A series that rose in this share of the intervals rose steadily, and one that did so with another is in step with it.
STEADILY = 0.75
# One quantity accounts for the growth of another if it has this share of it.
ACCOUNTS_FOR = 0.25


class Rising:
    """`multiplies` and `swells` are masks of shapes. They err on the side of growth, which the search then judges."""

    def __init__(self, history: History, fields: Fields) -> None:
        self._fields = fields
        self._history, table, series = history, history.heap.shapes.table, history.by_shape()
        sampled = np.array([[shape, each.standing] for shape, each in history.lengths.items()], int).reshape(-1, 2).T
        self._level_above = self._nearest_level_holder(*sampled)
        is_longer = np.zeros(len(table), bool)
        is_longer[sampled[0][sampled[1] >= Standing.DOUBTFUL]] = True
        has_more = is_longer[history.heap.shapes.parent] & (table["step"] & NAMED == 0)
        has_more[self._rising(series["entries"])] = True
        self.multiplies = np.zeros(len(table), bool)
        self.multiplies[passing(self._grows_by_number, np.flatnonzero(has_more))] = True
        self.swells = is_longer
        self.swells[self._rising(series["used"])] = self.swells[self._rising(series["references"])] = True
        self.swells[ROOT] = False

    def _grows_by_number(self, shapes: Array) -> Array:
        """A table that gains a key now and then is not the leak, if each of its values grows all the time."""
        entries, total = self._history.by_shape()["entries"][:, shapes], self._history.total_bytes[:, shapes]
        has_more, gains = np.diff(entries, axis=0) > 0, np.diff(total, axis=0).clip(min=0)
        is_steady = has_more.sum(axis=0) >= STEADILY * len(has_more)
        explains = _relative_gain(entries) >= ACCOUNTS_FOR * _relative_gain(total)
        explains &= (gains * has_more).sum(axis=0) >= STEADILY * gains.sum(axis=0)
        return np.asarray(is_steady | explains | (total[-1] <= total[0]))

    def _nearest_level_holder(self, shapes: Array, standings: Array) -> Array:
        """For each shape, the nearest sampled holder at or above it, if the samples say that it does not grow."""
        nearest = self._history.heap.shapes.nearest(shapes)
        is_level = np.zeros(len(nearest), bool)
        is_level[shapes[standings < Standing.DOUBTFUL]] = True
        return np.where(is_level[nearest], nearest, ROOT)

    def _rising(self, series: Series) -> Array:
        return self._fields.unexplained(series, passing(partial(self._rises, series), series.risen))

    def _rises(self, series: Series, shapes: Array) -> Array:
        """What only follows the ups and downs of a holder above it does not rise, wherever the snapshots fell."""
        history, values, holders = self._history, series[:, shapes], self._level_above[shapes]
        rises: Array = history.timeline.standing(values, history.context) >= Standing.DOUBTFUL
        may_follow = rises & (holders != ROOT)
        values, lengths = values[:, may_follow], history.by_shape()["references"][:, holders[may_follow]] + 1
        at_one_length = values * lengths[-1] / lengths
        is_own = at_one_length[-1] - at_one_length[0] >= ACCOUNTS_FOR * (values[-1] - values[0])
        rises[may_follow] = is_own & (history.timeline.standing(at_one_length, history.context) >= Standing.DOUBTFUL)
        return rises


def _relative_gain(series: Array) -> Array:
    return np.asarray((series[-1] - series[0]) / np.maximum(series[-1], 1))
