"""Keeps a hunt of many workers to a quarter of one core. At the usual pace, they could take a whole one."""

import itertools
import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress

from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.processes import Family
from leakhunt.diagnose.verdict import ENOUGH_SNAPSHOTS
from leakhunt.heap.snapshot import Process
from leakhunt.hunt.defaults import DEFAULT_LENGTH
from leakhunt.hunt.schedule import FIRST_WAITS, Rests, Round, planned_offsets

# A quarter, less a margin for the last round's findings, and for the watchers, whose time is known when they end.
CORE_SHARE = 0.21
# A master and two workers cost little, or else are so large that their snapshots are far apart anyway.
FEW_PROCESSES = 3
# In seconds. A hunt has at least five rounds before its time is up, and nobody should wait over five minutes for that.
LONGEST_INTERVAL = 75
# In seconds. A verdict is needed well before memory runs out, and before workers that are recycled have been replaced.
SOON = 600
# In seconds. A master forks its first workers within this, so a later one has replaced another.
FORKED_TOGETHER = 30
RESTING = "To keep to a quarter of a core, the hunt rests between rounds, and may take 5 min. With --for it will not."


class Pace:
    def __init__(self, family: Family, latest: Callable[[], list[Process]], on_resting: Callable[[str], None]) -> None:
        """`latest` gives each Python process as it was at its last snapshot. `on_resting` is given a sentence, once."""
        self._family, self._latest, self._on_resting = family, latest, on_resting
        self._began, self._cpu_at_start = time.monotonic(), _cpu_seconds()
        self._first_sizes: dict[int, int] = {}  # anonymous bytes, by pid

    def rounds(self, usual: Callable[[float], Iterator[Round]], every: float, rests: Rests) -> Iterator[Round]:
        """`usual` gives the rounds of a hunt of so many seconds that spares no processor."""
        seconds = DEFAULT_LENGTH * every
        unpaced = usual(seconds)
        yield from itertools.islice(unpaced, 1)
        self._first_sizes = {each.pid: each.anonymous for each in self._latest()}
        if not self._can_rest():
            yield from unpaced
            return
        cost, last_began = _cpu_seconds() - self._cpu_at_start, 0.0
        self._on_resting(RESTING)
        offsets = planned_offsets(every)
        for done in itertools.count(1):
            planned = next((each for each in offsets if each > self._elapsed), seconds)
            rested = self._elapsed + max(every / 4, *rests.values(), 0)
            if not self._rest_until(done, cost, max(planned, rested), last_began + LONGEST_INTERVAL, every / 3):
                # What has passed was seen too seldom, so there must be time for a few more snapshots.
                yield from usual(max(seconds - self._elapsed, seconds / 2))
                return
            cpu_before, last_began = _cpu_seconds(), self._elapsed
            # With long rests, the samples can settle a plain case by the third round. Any other needs five, as always.
            has_seen_enough = done + 1 >= ENOUGH_SNAPSHOTS and last_began >= FIRST_WAITS * every
            at_most = max(seconds, last_began * FIRST_WAITS / done) if done < FIRST_WAITS else seconds
            yield Round(f"At {last_began:.0f} s", self._family.running(), has_seen_enough, at_most)
            if done >= FIRST_WAITS and last_began >= seconds:
                return
            cost = _cpu_seconds() - cpu_before

    @property
    def _elapsed(self) -> float:
        return time.monotonic() - self._began

    def _rest_until(self, done: int, cost: float, earliest: float, latest: float, step: float) -> bool:
        """Until the next round is paid for. Returns False as soon as the hunt must hurry instead.

        The hunt cannot end before its third round, so the advance on that is spread over the waits before it.
        """
        advance = cost * min(done / (ENOUGH_SNAPSHOTS - 1), 1)
        while self._can_rest():
            paid = (_cpu_seconds() - self._cpu_at_start + advance) / CORE_SHARE
            if (left := max(earliest, min(paid, latest)) - self._elapsed) <= 0:
                return True
            time.sleep(min(left + step / 10, step))
        return False

    def _can_rest(self) -> bool:
        processes = self._latest()
        workers = [each for each in processes if each.pid != self._family.root]
        if len(processes) <= FEW_PROCESSES or not {each.pid for each in processes} <= set(self._family.running()):
            return False
        youngest = max(workers, key=lambda each: each.started)
        is_replacement = youngest.started - min(each.started for each in workers) > FORKED_TOGETHER
        if is_replacement and youngest.uptime - youngest.started < SOON:
            return False
        gained = sum(_anonymous_bytes(pid) - size for pid, size in self._first_sizes.items())
        return gained / self._elapsed * SOON < min(each.memory_room for each in processes)


def _cpu_seconds() -> float:
    """leakhunt's own, and that of the helpers that have held its copies."""
    return sum(os.times()[:4])


def _anonymous_bytes(pid: int) -> int:
    with suppress(OSError):  # it has just ended
        return procfs.anonymous_rss(pid)
    return 0
