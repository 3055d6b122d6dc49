"""Reads one process's RSS, CPU time and lengths, and sums them up in slots: the rows that a snapshot keeps."""

import struct
import time
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from leakhunt.capture.cpython.layouts import Layout
from leakhunt.capture.linux import procfs
from leakhunt.capture.watch.containers import Watched
from leakhunt.heap.snapshot import COLUMNS, DIED, Array

WORD = struct.Struct("<q")
# RSS wavers by less than this, in bytes or as a share, while a process reuses its memory.
RSS_NOISE, RSS_NOISE_SHARE = 1_000_000, 0.01


def microseconds() -> int:
    """On the clock of a snapshot's `uptime`."""
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000


@dataclass(slots=True)
class _Track:
    container: Watched
    since: int
    length: int
    least: int  # in this slot, as are the next two
    added: int = 0
    removed: int = 0
    floor: int = 0  # of the last whole slot
    highest: int = 0  # up to the last snapshot


class Gauge:
    def __init__(self, pid: int, memory: procfs.Memory, layout: Layout) -> None:
        self._pid, self._memory, self._layout = pid, memory, layout
        # Most containers never change. They are read seldom, until they do.
        self._still: dict[int, _Track] = {}
        self._moving: dict[int, _Track] = {}
        self._samples: list[tuple[int, int, int]] = []
        self._lengths: list[tuple[int, ...]] = []
        self._least_rss = self._rss_floor = self._rss_at_snapshot = procfs.anonymous_rss(pid)
        self._work = 0  # CPU microseconds in this slot
        self._cpu: int | None = None

    def follow(self, containers: Iterable[Watched]) -> None:
        """Call it after each snapshot. One that is moving stays followed for as long as it lives."""
        still = {}
        for container in containers:
            if known := self._still.get(container.address):
                still[container.address] = known
            elif container.address not in self._moving and (length := self._length(container)) != DIED:
                still[container.address] = _Track(container, microseconds(), length, length, highest=length)
        self._still = still
        for track in self._moving.values():
            track.highest = max(track.highest, track.length)
        self._rss_at_snapshot = procfs.anonymous_rss(self._pid)

    def read(self, counts_work: bool) -> None:
        """A snapshot uses the process's CPU time too, so the time around one is not counted as its work."""
        self._least_rss = min(self._least_rss, procfs.anonymous_rss(self._pid))
        cpu = procfs.cpu_microseconds(self._pid) if counts_work else None
        if cpu is not None and self._cpu is not None:
            self._work += cpu - self._cpu
        self._cpu = cpu
        for track in list(self._moving.values()):
            self._note(track, self._length(track.container))

    def read_still_ones(self) -> None:
        for address, track in list(self._still.items()):
            if (length := self._length(track.container)) != track.length:
                del self._still[address]
                if length != DIED:
                    self._lengths.append((track.since, address, track.length, 0, 0))
                    self._moving[address] = track
                    self._note(track, length)

    def end_slot(self) -> None:
        now = microseconds()
        self._samples.append((now, self._least_rss, self._work))
        self._rss_floor, self._least_rss, self._work = self._least_rss, procfs.anonymous_rss(self._pid), 0
        for address, track in self._moving.items():
            if track.added or track.removed or track.least != track.floor:
                self._lengths.append((now, address, track.least, track.added, track.removed))
            track.floor, track.least, track.added, track.removed = track.least, track.length, 0, 0

    def take_rows(self) -> tuple[Array, Array]:
        """A snapshot's `samples` and `lengths`: the slots since the last call."""
        rows = np.array(self._samples, COLUMNS["samples"]), np.array(self._lengths, COLUMNS["lengths"])
        self._samples, self._lengths = [], []
        return rows

    @property
    def has_moved(self) -> bool:
        """Whether another snapshot would have something to show: RSS or a length is clearly over what the last saw."""
        has_grown = self._rss_floor > self._rss_at_snapshot + max(RSS_NOISE, RSS_NOISE_SHARE * self._rss_at_snapshot)
        # Three standard deviations, for a count of things that come at random.
        return has_grown or any(each.floor > each.highest + 3 * each.highest**0.5 for each in self._moving.values())

    def _note(self, track: _Track, length: int) -> None:
        if length == DIED:
            del self._moving[track.container.address]
            self._lengths.append((microseconds(), track.container.address, DIED, 0, 0))
            return
        track.added += max(length - track.length, 0)
        track.removed += max(track.length - length, 0)
        track.length, track.least = length, min(track.least, length)

    def _length(self, container: Watched) -> int:
        """A dead container may have been overwritten or unmapped, or may wait on a free list with no references."""
        try:
            head = self._memory.read(container.address, container.length_offset + WORD.size)
        except OSError:
            return DIED
        type_offset = self._layout["object_type"]
        counts = head[self._layout["object_local_count"] if self._layout["is_free_threaded"] else 0 : type_offset]
        is_alive = any(counts) and WORD.unpack_from(head, type_offset)[0] == container.type_address
        return max(int(WORD.unpack_from(head, container.length_offset)[0]), DIED) if is_alive else DIED
