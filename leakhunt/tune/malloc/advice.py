"""Which setting of malloc saves memory, by more than the runs differ among themselves."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

from leakhunt.tune.malloc.runs import MallocSetting

# A few runs can agree to the page by chance, and so small a change is not worth a setting.
LEAST_SHARE, LEAST_BYTES = 0.02, 1_000_000
TOLERATED_RISE = 0.1  # of one size, as a share of what the other saves


@dataclass(frozen=True)
class Figure:
    """One quantity, over the runs of one setting."""

    values: Sequence[float]

    @property
    def median(self) -> float:
        return median(self.values)

    @property
    def spread(self) -> float | None:
        return max(self.values) - min(self.values) if len(self.values) > 1 else None

    def change_from(self, before: "Figure", least: float = 0) -> float:
        """Zero unless it exceeds both spreads together, so that the two ranges cannot overlap."""
        if self.spread is None or before.spread is None:
            return 0
        change = self.median - before.median
        return change if abs(change) > max(self.spread + before.spread, LEAST_SHARE * before.median, least) else 0


@dataclass(frozen=True)
class SettingSummary:
    setting: MallocSetting
    peak_rss: Figure
    final_rss: Figure
    seconds: Figure


@dataclass(frozen=True)
class Change:
    """From how the program runs today. Zero where the runs show no clear difference."""

    row: SettingSummary
    peak_rss: float
    final_rss: float
    seconds: float

    @property
    def is_saving(self) -> bool:
        better, worse = sorted((self.peak_rss, self.final_rss))
        return better < 0 and worse <= -better * TOLERATED_RISE


def tabulate(settings: Sequence[MallocSetting]) -> list[SettingSummary]:
    return [
        SettingSummary(
            setting,
            Figure([run.largest.peak_rss for run in setting.runs]),
            Figure([run.largest.final_rss for run in setting.runs]),
            Figure([run.seconds for run in setting.runs]),
        )
        for setting in settings
        if setting.runs
    ]


def recommend(rows: Sequence[SettingSummary]) -> Change | None:
    """The largest saving over the first row."""
    today, *others = rows
    changes = (
        Change(
            row,
            row.peak_rss.change_from(today.peak_rss, LEAST_BYTES),
            row.final_rss.change_from(today.final_rss, LEAST_BYTES),
            row.seconds.change_from(today.seconds),
        )
        for row in others
    )
    savings = (each for each in changes if each.is_saving)
    return min(savings, key=lambda each: each.peak_rss + each.final_rss, default=None)
