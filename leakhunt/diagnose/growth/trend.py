"""Tells steady growth from noise, from a single jump, from a cache that levels off and from a batch that empties."""

import numpy as np

from leakhunt.heap.snapshot import Array

# Less growth than this over a whole hunt is what any program does as it warms up.
SMALLEST_LEAK = 16_000
GROWING_SHARE = 0.75
LEVELLED_OFF = 0.25
# With this many intervals, one in which a leak's holder shrank a little is chance, not a batch.
MANY_INTERVALS = 8
SMALL_DIP = 0.1


class Timeline:
    """The instants of a process's snapshots. A series has a row for each of them, and may have many columns."""

    def __init__(self, times: list[float]) -> None:
        self.intervals = np.maximum(np.diff(times), 1e-6)
        self.span = float(self.intervals.sum())

    def rate(self, series: Array) -> Array:
        """The typical growth per second, which one jump does not change."""
        if not len(self.intervals):
            return np.zeros(series.shape[1:])
        typical: Array = np.median(self._rates(series), axis=0)
        return typical

    def grows(self, series: Array, at_least: float = 0) -> Array:
        count = len(self.intervals)
        if not count:
            return np.zeros(series.shape[1:], bool)
        steps, typical = np.diff(series, axis=0), self.rate(series)
        deepest_dip = SMALL_DIP * (series[-1] - series[0]) if count >= MANY_INTERVALS else 0
        lately = self._rates(series)[-max(count // 4, 1) :].mean(axis=0)
        steady: Array = (
            ((steps > 0).sum(axis=0) >= GROWING_SHARE * count)
            & (steps.min(axis=0) >= -deepest_dip)
            & (lately > LEVELLED_OFF * typical)
            & (typical * self.span >= at_least)
        )
        return steady

    def describe(self, series: Array) -> str:
        if not len(self.intervals):
            return "large, but one snapshot cannot show growth"
        return f"grew in {(np.diff(series) > 0).sum()} of {len(self.intervals)} intervals"

    def _rates(self, series: Array) -> Array:
        rates: Array = (np.diff(series, axis=0).T / self.intervals).T
        return rates
