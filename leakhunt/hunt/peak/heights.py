"""Reads the RSS of a process and its descendants, often and cheaply. The height is that of the largest."""

import time
from contextlib import suppress

from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.processes import Family

# A job that allocates as fast as it can gains about 10 MB in this time.
SHORTEST_REST_SECONDS = 0.005
# Reading, and the much slower search for new descendants, each rest this many times as long as they took.
REST = 50
# A chart has no use for more. Past it, each two readings become the higher of them.
READING_LIMIT = 20_000


class Heights:
    def __init__(self, family: Family, is_new: bool) -> None:
        """Unless the program `is_new`, it may have been higher before it was first read."""
        self._family, self._is_new = family, is_new
        self._pids: list[int] = []
        self._next_search = 0.0
        self._first_marks: dict[int, int] = {}
        self.rss: dict[int, int] = {}  # of each process that is running
        self.peak = 0  # the kernel's own high-water mark, which misses no spike between two readings
        self.peak_pid = family.root
        self.earlier_peak = 0
        self.readings: list[tuple[float, int]] = []  # the time after boot, and the height
        self.rest = SHORTEST_REST_SECONDS

    def read(self) -> None:
        if time.monotonic() >= self._next_search or not self.rss:
            began = time.thread_time()
            self._pids = self._family.running()
            self._next_search = time.monotonic() + REST * (time.thread_time() - began)
        began, is_first = time.thread_time(), not self.readings
        self.rss = {}
        for pid in self._pids:
            with suppress(FileNotFoundError, ProcessLookupError):
                if "VmRSS" in (status := procfs.status(pid)):  # one that has ended has none
                    self._note(pid, procfs.size_in(status, "VmRSS"), procfs.size_in(status, "VmHWM"), is_first)
        if self.rss:
            self.readings.append((time.clock_gettime(time.CLOCK_BOOTTIME), max(self.rss.values())))
        if len(self.readings) >= READING_LIMIT:
            pairs = zip(self.readings[::2], self.readings[1::2], strict=True)
            self.readings = [max(pair, key=lambda reading: reading[1]) for pair in pairs]
        self.rest = max(SHORTEST_REST_SECONDS, REST * (time.thread_time() - began))

    def _note(self, pid: int, rss: int, mark: int, is_first: bool) -> None:
        self.rss[pid] = rss
        if is_first and not self._is_new:
            self._first_marks[pid] = mark
            self.earlier_peak = max(self.earlier_peak, mark)
        height = mark if mark > self._first_marks.get(pid, 0) else rss
        if height > self.peak:
            self.peak, self.peak_pid = height, pid
