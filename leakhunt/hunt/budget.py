"""Keeps a hunt of many workers to a share of one core. They are read in turn, which could take a whole one."""

import os
import time
from collections.abc import Collection
from contextlib import suppress

from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.memory_limits import limit_and_room

# A quarter, less a margin for the report and for the watchers, whose time is known only when they end.
CORE_SHARE = 0.22
# A master and two workers cost little, or else are so large that their snapshots are far apart anyway.
FEW_PROCESSES = 3
# In seconds. If memory would run out sooner than this, the answer matters more than the processor.
URGENT = 600


class Budget:
    def __init__(self) -> None:
        self.has_delayed = False
        self._began, self._cpu_at_start = time.monotonic(), _cpu_seconds()
        self._cpu_before_round = self._cpu_at_start
        self._cost = 0.0  # CPU seconds for each process in the last round
        self._first_sizes: dict[int, int] = {}  # each process's anonymous bytes, after its first round

    def allows(self, pids: Collection[int], running: Collection[int]) -> bool:
        """Whether a round of these processes can begin. It is paid for beforehand, as it may be the last."""
        cpu, elapsed = _cpu_seconds(), time.monotonic() - self._began
        is_paid = cpu - self._cpu_at_start + self._cost * len(pids) <= CORE_SHARE * elapsed
        if len(running) <= FEW_PROCESSES or not self._cost or is_paid or self._is_urgent(running, elapsed):
            self._cpu_before_round = cpu
            return True
        self.has_delayed = True
        return False

    def note_round(self, pids: Collection[int]) -> None:
        self._cost = (_cpu_seconds() - self._cpu_before_round) / len(pids)
        self._first_sizes = _sizes_of(pids) | self._first_sizes

    def _is_urgent(self, running: Collection[int], elapsed: float) -> bool:
        sizes = _sizes_of(running)
        rate = sum(size - self._first_sizes.get(pid, size) for pid, size in sizes.items()) / elapsed
        with suppress(OSError):  # it has ended
            return bool(sizes) and rate * URGENT >= limit_and_room(max(sizes, key=sizes.__getitem__))[1]
        return False


def _cpu_seconds() -> float:
    """leakhunt's own, and that of the helpers that have held its copies."""
    return sum(os.times()[:4])


def _sizes_of(pids: Collection[int]) -> dict[int, int]:
    sizes = {}
    for pid in pids:
        with suppress(OSError):  # it has ended
            sizes[pid] = procfs.anonymous_rss(pid)
    return sizes
