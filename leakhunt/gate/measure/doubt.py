"""Gives growth the time to level off, as a cache does once it is full."""

import math
import threading
from collections.abc import Generator

from leakhunt.gate.measure.counters import open_files, thawed, threads, undisturbed_seconds
from leakhunt.gate.measure.growers import Grower
from leakhunt.gate.measure.readings import RAREST_LEAK_RUNS, SIZEABLE_RISE, WINDOWS, Readings, show_no_steady_leak
from leakhunt.gate.measure.runs import Runs

# A cache that evicts by hand looks like a leak until it is full, so code that grows gets time to level off. The runs
# fill a cache of several hundred entries, the seconds are less than snapshots take, and the bytes harm no later test.
PATIENCE_RUNS, PATIENCE_SECONDS, PATIENCE_BYTES = 1000, 0.7, 64_000_000
# Growth that has fallen to this share of its rate will likely end sooner than snapshots would, so it gets more time.
SLOWING, MORE_PATIENCE = 0.8, 5
# The most that glibc's cache of one thread holds: 7 chunks of each of 64 sizes.
THREAD_CACHE_BYTES = 240_000
# This ends the wait for code that gets slower as it leaks.
DEADLINE_SECONDS = 5.0
# Readings double in length up to this, so that a late plateau still has one to itself within PATIENCE_RUNS.
MOST_RUNS_A_READING = 240
# One or two files may be opened once and kept, such as a log.
FEWEST_LEAKED_FILES = 3
# More runs between snapshots lift a small leak above the noise. These limit what that costs.
INTERVAL_RUNS, INTERVAL_SECONDS, INTERVAL_BYTES = 100, 0.1, 16_000_000
# Every test that shares a leak adds this much to it while its holder is watched, so these are far below the patience.
WATCHED_RUNS, WATCHED_BYTES = 100, 4_000_000
# One run without a new entry is what a leak on every second run has too.
FEWEST_STILL_RUNS = 2


class Doubt:
    """Growth that may yet level off."""

    def __init__(self, runs: Runs, first: Readings, files: int, seeks_rare_leaks: bool) -> None:
        """`files` is how many were open at the start."""
        self._runs, self._files, self.first, self._seeks_rare_leaks = runs, files, first, seeks_rare_leaks
        self._windows = list(first.windows)
        self.latest, self._growing, self._count, self._kept = first, first.growing, first.runs, first.bytes

    def outlasts(self, most_runs: float) -> Generator[None, None, bool]:
        """Whether the counters still grow after `most_runs` runs in all, or when it would do harm to go on."""
        # Patience is counted in runs, so that a busy machine has as much as an idle one. The deadline is a last resort.
        deadline = undisturbed_seconds() + DEADLINE_SECONDS
        is_slowing = False
        while self._growing and not self._is_harmful():
            may_end_soon = is_slowing or self._may_be_a_threads_cache()
            runs_left = most_runs * (MORE_PATIENCE if may_end_soon else 1) - self._runs.count
            is_over = runs_left <= 0 or undisturbed_seconds() > deadline
            # The first readings include the warm-up, so at least one more reading must bear them out.
            if is_over and self._count > self.first.runs:
                break
            latest = yield from self._runs.readings(self._next_length(runs_left))
            is_slowing = latest.total.allocated / latest.runs < SLOWING * self.latest.total.allocated / self.latest.runs
            self.latest = latest
            self._growing &= latest.growing
            self._count, self._kept = self._count + latest.runs, self._kept + latest.bytes
            self._windows += latest.windows
            if not self._seeks_rare_leaks and self._only_wavers():
                self._growing = set()
        return bool(self._growing)

    def _next_length(self, runs_left: float) -> int:
        """A list or a buffer is reallocated ever more seldom, so a reading is as long as all the runs before it.

        New objects show at once, so where every run keeps some, the last reading ends with the patience.
        """
        length = min(self._runs.count, MOST_RUNS_A_READING)
        if runs_left > 0 and "blocks" in self._growing and self.latest.kept_by_every_run:
            length = min(length, max(math.ceil(runs_left), RAREST_LEAK_RUNS * WINDOWS))
        return max(length, self.first.runs)

    def _may_be_a_threads_cache(self) -> bool:
        """glibc counts the free chunks in a thread's cache as in use, and the meter can fill only its own thread's."""
        is_only_in_malloc = "allocated" in self._growing and self._growing.isdisjoint(("blocks", "small"))
        # A buffer grows in ever rarer steps, and in a long wait a whole reading would fall between two of them.
        creeps = all(window.allocated > 0 for window in self.latest.windows)
        return is_only_in_malloc and creeps and threading.active_count() > 1 and self._kept < THREAD_CACHE_BYTES

    def _only_wavers(self) -> bool:
        """Whether the readings rule out both a leak on every run and a sizeable one on every second run.

        Threads and resized tables move the counters up and down, so about half of all readings end higher by chance.
        """
        kept = sum(max(each.allocated, each.mapped) for each in self._windows)
        return show_no_steady_leak(self._windows) and kept < SIZEABLE_RISE * (self._count // 2)

    def outlasts_a_thaw(self) -> Generator[None, None, bool]:
        """Whether the counters grow when the whole heap is collected, which is slow.

        A full cache drops an old entry for each new one. If the old ones are cycles, they stay for as long as they
        are frozen.
        """
        if "blocks" not in self._growing or self._is_harmful():
            return bool(self._growing)
        with thawed():
            gross = yield from self._runs.gross_readings(self.latest.runs)
        return bool(self._growing & gross.growing)

    def _is_harmful(self) -> bool:
        """Going on for long would use up the memory or the descriptors that other tests need."""
        is_large = self._kept > PATIENCE_BYTES and (self.latest.is_steady or self._count > self.first.runs)
        return is_large or open_files() - self._files >= max(self._runs.count // RAREST_LEAK_RUNS, FEWEST_LEAKED_FILES)

    def interval(self) -> int:
        """How many runs to put between snapshots. A leak on one run in ten shows evenly only in multiples of ten."""
        within_bytes = INTERVAL_BYTES * self._count // max(self._kept, 1)
        if self._is_harmful():
            fewest = min(RAREST_LEAK_RUNS, self.first.runs)
            return min(max(within_bytes, 1), fewest) if self.latest.is_steady else fewest
        affordable = int(min(INTERVAL_RUNS, INTERVAL_SECONDS / self._runs.cost, within_bytes))
        return max(affordable // RAREST_LEAK_RUNS * RAREST_LEAK_RUNS, self.first.runs)


def levels_off(grower: Grower, runs: Runs, seconds: float) -> Generator[None, None, bool]:
    """Whether a known leak's holder stops getting longer. Only its length is read, so this costs just the runs."""
    most_runs = min(WATCHED_RUNS, WATCHED_BYTES / max(runs.leaking[grower].bytes, 1))
    deadline, handles = undisturbed_seconds() + seconds, open_files() + threads()
    longest, count, still = grower.refreshed().length(), 0, 0
    while still < RAREST_LEAK_RUNS:
        is_harmful = open_files() + threads() - handles >= FEWEST_LEAKED_FILES
        is_over = count >= most_runs or undisturbed_seconds() > deadline or is_harmful
        # If the holder has just stood still once, one more run tells a plateau from a leak on every second run.
        if is_over and not 0 < still < FEWEST_STILL_RUNS:
            break
        yield from runs.repeat(1)
        length = grower.refreshed().length()
        longest, count, still = max(longest, length), count + 1, 0 if length > longest else still + 1
    return still >= FEWEST_STILL_RUNS


def patience(runs: Runs) -> float:
    """How many runs growth gets to level off."""
    return min(PATIENCE_RUNS, PATIENCE_SECONDS / runs.cost)
