"""Has the code run, and reads the counters around it."""

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from itertools import pairwise
from math import inf
from time import sleep

from leakhunt.gate.measure.counters import Counters, meter, settle, threads, undisturbed_seconds
from leakhunt.gate.measure.growers import Gain, Grower, Growers, Tally, Window
from leakhunt.gate.measure.readings import WINDOWS, Readings

# The diagnosis takes snapshots to be at least this far apart, so a shorter run would give a wrong size per run.
SHORTEST_RUN_SECONDS = 1e-6
# A pool's threads end only when the collector frees it. They get this many naps of this many seconds to do so.
NAPS, NAP_SECONDS = 10, 0.001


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
        # The first reading is kept in a buffer, since as objects it would count as growth itself.
        buffer = memoryview(bytearray(8 * len(Counters._fields))).cast("q")
        clock = memoryview(bytearray(8)).cast("d")
        running = threads()
        _store(meter().read(), buffer)
        clock[0] = undisturbed_seconds()
        yield from self.repeat(runs)
        clock[0] = undisturbed_seconds() - clock[0]
        after = _read_once_ended(running)
        self.allocated, self.cost = after.allocated, max(min(self.cost, clock[0] / runs), SHORTEST_RUN_SECONDS)
        window = tally.window(runs, after.since(Counters(*buffer)))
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
        lengths, size = _window_lengths(runs), len(Counters._fields)
        buffers = [memoryview(bytearray(8 * size)).cast("q") for _ in range(len(lengths) + 1)]
        running = threads()
        for buffer, length in list(zip(buffers, [0, *lengths], strict=True)):
            yield from self.repeat(length)
            _store(_read_once_ended(running), buffer)
        return Readings(runs, [Counters(*after).since(Counters(*before)) for before, after in pairwise(buffers)])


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


def _store(counters: Counters, into: memoryview) -> None:
    for position, value in enumerate(counters):
        into[position] = value
