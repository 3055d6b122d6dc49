"""Has the code run, and reads the counters around it."""

from array import array
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import pairwise
from math import inf
from time import sleep

from leakhunt.gate.measure.counters import Counters, meter, settle, threads, undisturbed_seconds
from leakhunt.gate.measure.growers import Gain, Grower, Growers, Window
from leakhunt.gate.measure.readings import WINDOWS, Readings
from leakhunt.gate.measure.tally import Tally

# The diagnosis takes snapshots to be at least this far apart, so a shorter run would give a wrong size per run.
SHORTEST_RUN_SECONDS = 1e-6
# A pool's threads end only when the collector frees it. They get this many naps of this many seconds to do so, which
# is enough for an idle thread, and costs little where a thread is meant to stay.
NAPS, NAP_SECONDS = 10, 0.001


class _SavedCounters:
    """Keeps a reading in memory that was allocated beforehand. As new objects, it would count as growth itself."""

    def __init__(self) -> None:
        self._values = array("q", [0] * len(Counters._fields))

    def save(self, counters: Counters) -> None:
        for position, value in enumerate(counters):
            self._values[position] = value

    @property
    def counters(self) -> Counters:
        return Counters(*self._values)


class Runs:
    """Each of these generators yields once for each run, and its caller's caller then runs the code."""

    def __init__(self, growers: Growers) -> None:
        self.growers = growers
        self.count = 0
        self.may_fail = False
        self.cost = inf  # the seconds of a run in the quickest window
        self.allocated = 0  # bytes in use at the last reading
        self.leaking: dict[Grower, Gain] = {}  # the known leaks that these runs have too

    @contextmanager
    def forgiving(self) -> Iterator[None]:
        """For runs that only add to a report. Code may fail under a tracer, and that must not cost it its verdict."""
        self.may_fail = True
        try:
            yield
        finally:
            self.may_fail = False

    def repeat(self, count: int) -> Iterator[None]:
        for _ in range(count):
            self.count += 1
            yield

    def window(self, runs: int) -> Generator[None, None, Window]:
        tally = Tally(self.growers, is_first=not self.count)
        before, clock = _SavedCounters(), array("d", [0])
        running = threads()
        before.save(meter().read())
        clock[0] = undisturbed_seconds()
        yield from self.repeat(runs)
        clock[0] = undisturbed_seconds() - clock[0]
        after = _read_once_ended(running)
        self.allocated, self.cost = after.allocated, max(min(self.cost, clock[0] / runs), SHORTEST_RUN_SECONDS)
        window = tally.window(runs, after.since(before.counters))
        self.leaking |= window.gains
        return window

    def readings(self, runs: int) -> Generator[None, None, Readings]:
        """Of what the known growers do not explain."""
        windows = []
        for length in _window_lengths(runs):
            windows.append((yield from self.window(length)).rest)
        return Readings(runs, windows)

    def gross_readings(self, runs: int) -> Generator[None, None, Readings]:
        """Of all the growth. Each window starts where the last one ended, so even a late release is counted."""
        schedule = [(length, _SavedCounters()) for length in (0, *_window_lengths(runs))]
        running = threads()
        for length, saved in schedule:
            yield from self.repeat(length)
            saved.save(_read_once_ended(running))
        levels = [saved.counters for _, saved in schedule]
        return Readings(runs, [after.since(before) for before, after in pairwise(levels)])


def _window_lengths(runs: int) -> list[int]:
    count = min(WINDOWS, runs)
    return [(runs + number) // count for number in range(count)]


def _read_once_ended(threads_before: int) -> Counters:
    """Threads that the runs have started may be on their way out."""
    naps = 0
    while threads() > threads_before and naps < NAPS:
        settle()
        sleep(NAP_SECONDS)
        naps += 1
    return meter().read()
