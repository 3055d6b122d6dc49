"""What the counters say about some runs in a row."""

import statistics
from dataclasses import dataclass

from leakhunt.gate.measure.counters import Counters

# A window is some runs in a row, with the counters read before and after.
# With three, the median leaves out one window in which something was resized or released.
WINDOWS = 3
# A leak on one run in ten is to be found where there is time. With windows of this many, the first can be left out.
RAREST_LEAK_RUNS = 10
# malloc hands out chunks that are a little too large, so its figure wavers by about this much.
MALLOC_NOISE = 1000
# What malloc(1) takes, in bytes.
SMALLEST_CHUNK = 32
# In bytes. Once it is warm, a healthy test seldom leaves this much, so few pay for another run.
SIZEABLE_RISE = 4000


def show_no_steady_leak(windows: list[Counters], warming: Counters | None = None) -> bool:
    """Whether these windows rule out a leak that every run has.

    A release can hide such a leak, but hardly ever to the byte. So each counter must stand still once, or fall twice.
    The run that warms the code up releases much of what the one before it left, so only its standing still counts.
    """
    for name in ("blocks", "small", "in_malloc", "mapped"):
        rises = [getattr(each, name) for each in windows]
        has_stood_still = 0 in rises or (warming is not None and getattr(warming, name) == 0)
        if not has_stood_still and sum(rise < 0 for rise in rises) < 2:
            return False
    return True


def may_leak_every_second_run(singles: list[Counters]) -> bool:
    """Whether the last two runs have kept much. One run that stands still then proves nothing."""
    return sum(each.allocated for each in singles[-2:]) >= SIZEABLE_RISE


@dataclass(frozen=True)
class Readings:
    runs: int
    windows: list[Counters]  # what each third of the runs added

    @property
    def total(self) -> Counters:
        return Counters(*map(sum, zip(*self.windows, strict=True)))

    @property
    def bytes(self) -> int:
        return max(self.total.allocated, self.total.mapped)

    @property
    def growing(self) -> set[str]:
        """The counters that rose overall or in most windows, since one large release must not hide a small leak."""
        # Both floors are under what a list's slot takes for each run, which is 8 bytes.
        noise = Counters(blocks=0, small=self.runs, allocated=4 * self.runs, mapped=0)
        return {
            name
            for name, rises, floor in zip(Counters._fields, zip(*self.windows, strict=True), noise, strict=True)
            if max(sum(rises), statistics.median(rises) * len(rises)) > floor
        }

    @property
    def is_suspect(self) -> bool:
        """Whether these first readings call for more. The first window may still be warming up."""
        is_long = self.runs >= RAREST_LEAK_RUNS * WINDOWS
        rest = Readings(self.runs - self.runs // WINDOWS, self.windows[1:]) if is_long else self
        # A buffer that outgrows pymalloc moves to malloc.
        has_moved = rest.total.small < 0 and "allocated" in rest.growing
        # malloc's share counts by itself too, since a small release in pymalloc would cancel a lost block.
        creeps = all(window.allocated > min(window.small, 0) for window in self.windows)
        return bool(rest.growing - {"allocated"}) or rest.total.allocated > MALLOC_NOISE or has_moved or creeps

    @property
    def kept_by_every_run(self) -> int:
        """The bytes that a run adds, if most windows gained a block for each of their runs. Otherwise 0."""
        runs = self.runs // len(self.windows)
        typical = Counters(*map(statistics.median_low, zip(*self.windows, strict=True)))
        in_malloc = typical.allocated - typical.small
        kept_in_pymalloc = typical.small if typical.blocks >= runs else 0
        kept_in_malloc = in_malloc if in_malloc >= SMALLEST_CHUNK * runs else 0
        return max(kept_in_pymalloc, kept_in_malloc) // runs

    @property
    def is_steady(self) -> bool:
        """Whether each window added more than half of its share."""
        half_a_share = self.bytes / WINDOWS / 2
        return all(max(window.allocated, window.mapped) > half_a_share for window in self.windows)
