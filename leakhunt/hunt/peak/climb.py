"""Takes an instant at each new height, and walks the heap of those that no higher one replaces."""

import math
import time
from collections.abc import Callable
from typing import Any

from leakhunt.capture.held import HeldCapture
from leakhunt.capture.linux.processes import POLL_SECONDS
from leakhunt.errors import LeakhuntError, NotPython, NotStarted, ProcessGone
from leakhunt.heap.snapshot import Snapshot
from leakhunt.hunt.peak.cost import Cost
from leakhunt.hunt.peak.threshold import Limits

# While RSS climbs, an instant is taken each time it has risen so much. The last then has 87% of even a sharp peak.
STEP = 1.15
# RSS stands still if it has moved by less than so many bytes in so many seconds. A smaller gain then gets an instant.
STILL_BYTES, STILL_SECONDS, SMALL_STEP = 500_000, 0.1, 1.03
# Instants may take this share of the program's time, and those for a small gain half of it.
BUDGET = 0.1
# An instant with less than half of the peak would mislead, so this gain gets one whatever it costs.
LARGE_STEP = 2.0
# A copy pauses the program ten times as long as a clone, and here there are many. So only a brief one is preferred.
SHORT_PAUSE_SECONDS = 0.01
# A held instant keeps alive what the program frees. It is walked when RSS stands still or falls, or after so long.
HOLD_SECONDS = 5.0


class Climb:
    def __init__(self, limits: Limits, keep: Callable[[Snapshot], None], is_eager: bool, **how: Any) -> None:
        """If it `is_eager`, it walks an instant as soon as it can. `how` has the options of `capture`."""
        self._limits, self._keep, self._is_eager, self._how = limits, keep, is_eager, how
        self._began, self._cost = time.monotonic(), Cost()
        # An instant goes from one of these to the next, unless a higher one pushes it out.
        self._taking: HeldCapture | None = None
        self._held: HeldCapture | None = None
        self._walking: HeldCapture | None = None
        self._highest = 0  # of the instants that are held, or have been walked
        self._walked = self._asked_at = 0
        self._tried: dict[int, int] = {}  # the RSS at which a process was last refused, or was not Python
        self._level, self._level_since, self._was_climbing = 0, self._began, False
        self.instants, self.longest_pause_ms, self.last_instant = 0, 0.0, self._began
        self.refusal: LeakhuntError | None = None  # of the highest instant that was tried

    @property
    def is_busy(self) -> bool:
        return bool(self._taking or self._held or self._walking)

    def follow(self, rss: dict[int, int], may_take: bool = True) -> None:
        """Call it often, with the RSS of each process."""
        self._advance()
        if abs((height := max(rss.values(), default=0)) - self._level) > STILL_BYTES:
            self._level, self._level_since = height, time.monotonic()
        candidates = {pid: size for pid, size in rss.items() if size > STEP * self._tried.get(pid, 0)}
        if may_take and candidates and not self._taking:
            pid = max(candidates, key=candidates.__getitem__)
            if self._is_worth_an_instant(candidates[pid]):
                self._take(pid, candidates[pid])
        if (held := self._held) and not self._walking and self._is_due(held, rss.get(held.pid, 0)):
            self._walking, self._held = held, None
            held.walk()

    def finish(self) -> None:
        """Walks what is still held, and waits for that."""
        while self.is_busy:
            self.follow({}, may_take=False)
            time.sleep(POLL_SECONDS)

    def _is_worth_an_instant(self, height: int) -> bool:
        gain = height / max(self._highest, 1)
        if gain >= LARGE_STEP or height <= self._highest + STILL_BYTES:
            return gain >= LARGE_STEP
        # A standstill after a climb is the likeliest peak. And what was still being built at the last instant, as by a
        # comprehension, has a variable's name by now.
        if self._is_still and (gain >= STEP or self._was_climbing):
            return True
        spent = self._cost.seconds() / (time.monotonic() - self._began)
        return spent <= BUDGET if gain >= STEP else self._is_still and gain >= SMALL_STEP and spent <= BUDGET / 2

    @property
    def _is_still(self) -> bool:
        return time.monotonic() - self._level_since >= STILL_SECONDS

    def _take(self, pid: int, height: int) -> None:
        is_roomy = self._limits.is_roomy(height)
        if is_roomy or not self.is_busy:
            self._asked_at, self._was_climbing = height, not self._is_still
            # A clone's pages are charged to the process, so one that is climbing towards its limit is copied.
            short_pause = SHORT_PAUSE_SECONDS if is_roomy else math.inf
            self._taking = HeldCapture(pid, self._keep, short_pause=short_pause, **self._how)

    def _is_due(self, held: HeldCapture, rss: int) -> bool:
        assert held.instant
        is_past = rss < held.instant.rss / SMALL_STEP or (self._is_still and not self._taking)
        is_stale = time.monotonic() - held.held_since > HOLD_SECONDS
        return self._is_eager or is_past or is_stale or not self._limits.is_roomy(rss)

    def _advance(self) -> None:
        if (taking := self._taking) and (instant := taking.instant):
            self._taking = None
            self._cost.add(instant)
            self._level_since += instant.pause_ms / 1000  # which is no standstill of its own
            self.instants += 1
            self.longest_pause_ms = max(self.longest_pause_ms, instant.pause_ms)
            if instant.rss > self._highest:
                taking, self._held = self._held, taking
                self._highest, self.last_instant, self.refusal = instant.rss, time.monotonic(), None
            if taking:
                taking.drop()
        elif taking and taking.is_over:
            self._taking = None
            self._note_failure(taking, self._asked_at)
        if (held := self._held) and held.is_over:
            self._held = None
            self._note_failure(held, self._highest)
        if (walked := self._walking) and walked.is_over:
            assert walked.instant
            self._walking = None
            if walked.failure:
                self._note_failure(walked, walked.instant.rss)
            else:
                self._walked = walked.instant.rss

    def _note_failure(self, failed: HeldCapture, height: int) -> None:
        if not isinstance(error := failed.failure, LeakhuntError):
            raise error or AssertionError("a capture ended with no snapshot and no error")
        standing = [each.instant.rss for each in (self._held, self._walking) if each and each.instant]
        self._highest = max([self._walked, *standing])
        if not isinstance(error, NotStarted):
            self._tried[failed.pid] = height
        if not (self.refusal and isinstance(error, (NotPython, ProcessGone))):
            self.refusal = error
