"""Decides how often to run the code: until the counters show that it keeps nothing, or snapshots show what it keeps."""

import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from leakhunt.errors import LeakhuntError
from leakhunt.gate.measure.counters import (
    Counters,
    bytes_counted,
    meter,
    only_new_objects_collected,
    open_files,
    settle,
)
from leakhunt.gate.measure.earlier_leaks import EarlierLeaks
from leakhunt.gate.measure.isolation import isolated
from leakhunt.gate.measure.readings import WINDOWS, Readings
from leakhunt.gate.results import Result

# Ten repeats still show a leak on one call in ten.
QUICK_REPEATS, MODERATE_REPEATS, SLOW_REPEATS = 30, 10, 3
# These keep the repeats of quick and moderate code within half a second.
QUICK_SECONDS, SLOW_SECONDS = 0.01, 0.05
# For slower code, a second warm-up would add much to the cost of its three repeats.
SECOND_WARM_UP_UNDER_SECONDS = 0.25
# A cache that evicts by hand looks like a leak until it is full, so code that grows gets time to level off.
PATIENCE_RUNS, PATIENCE_SECONDS, PATIENCE_BYTES = 1000, 0.7, 64_000_000
# This ends the wait for code that gets slower as it leaks.
DEADLINE_SECONDS = 5.0
# The diagnosis takes snapshots to be at least this far apart, so a shorter run would give a wrong size per run.
SHORTEST_RUN_SECONDS = 1e-6
# Readings double in length up to this, so that a late plateau still has one to itself within PATIENCE_RUNS.
MOST_RUNS_A_READING = 240
# A leak on one run in ten is to be found, and shows evenly only if the runs between snapshots are a multiple of ten.
RAREST_LEAK_RUNS = 10
# One or two files may be opened once and kept, such as a log.
FEWEST_LEAKED_FILES = 3
# With three intervals, the median growth leaves out the one in which a dict was resized.
SNAPSHOTS = 4
# More runs between snapshots lift a small leak above the noise. These limit what that costs.
INTERVAL_RUNS, INTERVAL_SECONDS, INTERVAL_BYTES = 100, 0.1, 16_000_000

Steps = Generator[None, None, None]


@dataclass
class Check:
    """The caller runs the code once for each of `steps()`, so it may be a function, a coroutine or a block."""

    subject: str
    repeats: int | None = None
    # Names for objects that the code reaches only through its runner, by their ids.
    names: Callable[[], dict[int, str]] = dict
    earlier_leaks: EarlierLeaks = field(default_factory=EarlierLeaks)
    quick_seconds: float = QUICK_SECONDS
    is_hurried: bool = False  # whether to stop if the first repeats look clean, as each test of a suite does
    html: Path | None = None  # where to write a report, for which snapshots are taken even without suspicion
    result: Result = field(init=False)
    allocated: int = 0  # bytes in use at the last reading before any snapshot
    _runs: int = 0

    def run(self, function: Callable[[], object]) -> Result:
        with closing(self.steps()) as steps:
            for _ in steps:
                function()
        return self.result

    def steps(self) -> Steps:
        if self.repeats is not None and self.repeats < 1:
            raise LeakhuntError(f"repeats is {self.repeats}.", "Make it 1 or more.")
        with only_new_objects_collected(), bytes_counted():
            cost = yield from self._warm_up()
            repeats = self.repeats or self._repeats_for(cost)
            lengths, files = self.earlier_leaks.lengths(), open_files()
            first = yield from self._take_readings(repeats)
            # A large buffer grows in rare steps, so code that looks clean goes on for longer if there is time.
            while not (first.is_suspect or self.is_hurried or self.repeats) and self._runs < _patience(cost) // 2:
                first = yield from self._take_readings(min(2 * first.runs, MOST_RUNS_A_READING))
            known = self.earlier_leaks.recall(self.subject, first, lengths) if first.is_suspect else []
            interval = (yield from self._wait_for_plateau(first, cost, files)) if first.is_suspect and not known else 0
        self.result = Result(self.subject, "leak" if known else "clean", leaks=known)
        if interval or self.html:
            yield from self._investigate(interval or repeats, cost, is_suspect=bool(interval))
            series = 1
            while any(leak.series_needed > series for leak in self.result.leaks):
                yield from self._investigate(interval, cost, is_suspect=True)
                series += 1
            self.earlier_leaks.add(self.result, first)
        self.result.runs = self._runs

    def _repeats_for(self, cost: float) -> int:
        if cost <= self.quick_seconds:
            return QUICK_REPEATS
        return MODERATE_REPEATS if cost <= SLOW_SECONDS else SLOW_REPEATS

    def _repeat(self, count: int) -> Iterator[None]:
        for _ in range(count):
            self._runs += 1
            yield

    def _warm_up(self) -> Generator[None, None, float]:
        """Returns the seconds that a run takes."""
        costs = []
        for _ in self._repeat(2):
            start = time.perf_counter()
            yield
            costs.append(time.perf_counter() - start)
            if costs[0] > SECOND_WARM_UP_UNDER_SECONDS:
                break
        return max(min(costs), SHORTEST_RUN_SECONDS)

    def _take_readings(self, runs: int) -> Generator[None, None, Readings]:
        windows = min(WINDOWS, runs)
        # Readings are kept in a buffer, since as objects they would count as growth themselves.
        readings = memoryview(bytearray(8 * len(Counters._fields) * (windows + 1))).cast("q")
        for window in range(windows + 1):
            yield from self._repeat((runs + window - 1) // windows if window else 0)
            _store(meter().read(), readings[window :: windows + 1])
        counters = [Counters(*readings[window :: windows + 1]) for window in range(windows + 1)]
        self.allocated = counters[-1].allocated
        return Readings(runs, [after.since(before) for before, after in pairwise(counters)])

    def _wait_for_plateau(self, readings: Readings, cost: float, files: int) -> Generator[None, None, int]:
        """Returns how many runs to put between snapshots, or 0 if the counters stop growing."""
        # Counted in runs, so that a busy machine is as patient as an idle one. The deadline is a last resort.
        patience, deadline = _patience(cost), time.perf_counter() + DEADLINE_SECONDS
        repeats = readings.runs
        growing, runs, kept = readings.growing, readings.runs, readings.bytes
        while growing:
            # Going on for long would use up the memory or the descriptors that other tests need.
            if kept > PATIENCE_BYTES and readings.is_steady:
                return min(max(INTERVAL_BYTES * runs // kept, 1), repeats)
            leaks_files = open_files() - files >= max(runs // RAREST_LEAK_RUNS, FEWEST_LEAKED_FILES)
            if (kept > PATIENCE_BYTES and runs > repeats) or leaks_files:
                return min(repeats, RAREST_LEAK_RUNS)
            if runs > repeats and (runs >= patience or time.perf_counter() > deadline):
                affordable = min(INTERVAL_RUNS, INTERVAL_SECONDS / cost, INTERVAL_BYTES * runs / max(kept, 1))
                return max(int(affordable) // RAREST_LEAK_RUNS * RAREST_LEAK_RUNS, repeats)
            readings = yield from self._take_readings(max(min(runs, MOST_RUNS_A_READING), repeats))
            growing, runs, kept = growing & readings.growing, runs + readings.runs, kept + readings.bytes
        return 0

    def _investigate(self, interval: int, cost: float, is_suspect: bool) -> Steps:
        # This loads numpy, which a run with no suspect never needs.
        with isolated():
            from leakhunt.gate.measure.series import recorded_series, write_page

        allocated = self.allocated
        with recorded_series() as series:
            for number in range(SNAPSHOTS - 1):
                yield from self._repeat(interval if number else 0)
                settle()
                series.take()
            with only_new_objects_collected():
                series.counted_per_run = (yield from self._take_readings(interval)).kept_by_every_run
            self.allocated = allocated
            settle()
            series.take()
            result, diagnosis = series.judge(self.subject, self.names(), interval, seconds_per_run=cost)
        if is_suspect:
            self.result = result
        if self.html:
            write_page(self.html, self.result, diagnosis)


def _patience(cost: float) -> float:
    return min(PATIENCE_RUNS, PATIENCE_SECONDS / cost)


def _store(counters: Counters, into: memoryview) -> None:
    for position, value in enumerate(counters):
        into[position] = value
