"""Which generation is collected, and when."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from leakhunt.model.collector.rules import Version, rules_for

if TYPE_CHECKING:
    from leakhunt.heap.snapshot import Collector

YOUNG, MIDDLE, OLD = GENERATIONS = range(3)
LONG_LIVED_DIVISOR = 4

OFF = "the collector is off"
ZERO_THRESHOLD = "threshold 0 is zero"
QUARTER_RULE = "the 25% rule"
INCREMENTAL = "the incremental collector runs no full collection by itself"


@dataclass(slots=True)
class Schedule:
    """Count 0 is allocations less frees. Counts 1 and 2 are collections of the generation below."""

    thresholds: Sequence[int]
    incremental: bool = False
    enabled: bool = True
    counts: list[int] = field(default_factory=lambda: [0, 0, 0])
    long_lived_total: int = 0  # the survivors of the last full collection
    long_lived_pending: int = 0  # those promoted to the old generation since, even if they have died

    def allocated(self) -> None:
        self.counts[YOUNG] += 1

    def freed(self) -> None:
        if self.counts[YOUNG]:
            self.counts[YOUNG] -= 1

    def due(self) -> int | None:
        """The oldest generation that an automatic collection would take now. Younger ones go with it."""
        counts, thresholds = self.counts, self.thresholds
        if counts[YOUNG] <= thresholds[YOUNG] or not thresholds[YOUNG] or not self.enabled:
            return None
        if self.incremental:
            return MIDDLE  # which is how an increment is reported
        if counts[OLD] > thresholds[OLD] and not self.promotions_missing:
            return OLD
        return MIDDLE if counts[MIDDLE] > thresholds[MIDDLE] else YOUNG

    @property
    def promotions_missing(self) -> int:
        """The 25% rule: a full collection waits for that much growth, or building a heap would take quadratic time."""
        return max(self.long_lived_total // LONG_LIVED_DIVISOR - self.long_lived_pending, 0)

    def begin(self, generation: int) -> None:
        self.counts[: generation + 1] = [0] * (generation + 1)
        if generation < OLD:
            self.counts[generation + 1] += 1

    def survived(self, generation: int, survivors: int) -> None:
        if generation == MIDDLE:
            self.long_lived_pending += survivors
        elif generation == OLD:
            self.long_lived_total, self.long_lived_pending = survivors, 0

    def freeze(self) -> None:
        """The long-lived total stays as it was, so frozen objects hold back one more full collection."""
        self.counts[:] = [0, 0, 0]


@dataclass(frozen=True)
class Forecast:
    generation: int
    allocations: int | None  # net allocations until a collection next examines it; None if none will
    obstacle: str | None  # what prevents that collection, or puts it later than the thresholds alone would


def forecast(collector: "Collector", version: str | Version) -> list[Forecast]:
    """One for each generation. Under the 25% rule it is the earliest case, in which every young object survives."""
    if not collector.enabled or not collector.thresholds[YOUNG]:
        return [Forecast(each, None, ZERO_THRESHOLD if collector.enabled else OFF) for each in GENERATIONS]
    # Counts only trigger once they exceed their thresholds.
    missing = [max(limit + 1 - count, 0) for limit, count in zip(collector.thresholds, collector.counts, strict=True)]
    young = max(missing[YOUNG], 1)
    if rules_for(version).incremental or collector.long_lived_total is None:
        return [Forecast(YOUNG, young, None), Forecast(MIDDLE, young, None), Forecast(OLD, None, INCREMENTAL)]

    young_period = collector.thresholds[YOUNG] + 1
    middle_period = young_period * (collector.thresholds[MIDDLE] + 2)
    middle = young + missing[MIDDLE] * young_period
    schedule = Schedule(
        collector.thresholds,
        long_lived_total=collector.long_lived_total,
        long_lived_pending=collector.long_lived_pending or 0,
    )
    middles_for_growth = -(-schedule.promotions_missing // middle_period)
    middles = max(missing[OLD], middles_for_growth)
    old = middle + (middles - 1) * middle_period + young_period if middles else young
    return [
        Forecast(YOUNG, young, None),
        Forecast(MIDDLE, min(middle, old), None),
        Forecast(OLD, old, QUARTER_RULE if middles_for_growth > missing[OLD] else None),
    ]
