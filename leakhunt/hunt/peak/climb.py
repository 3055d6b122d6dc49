"""Takes an instant at each new height, and walks the heap of those that no higher one replaces."""

import math
import time
from collections.abc import Callable
from typing import Any

from leakhunt.capture.held import HeldCapture
from leakhunt.capture.linux.processes import POLL_SECONDS
from leakhunt.errors import LeakhuntError, NotPython, NotStarted, ProcessGone
from leakhunt.heap.snapshot import Process, Snapshot
from leakhunt.hunt.peak.cost import Cost
from leakhunt.hunt.peak.pace import SMALL_STEP, STEP, STILL_BYTES, Pace
from leakhunt.hunt.peak.threshold import Limits

# A copy pauses the program ten times as long as a clone, and here there are many. So only a brief one is preferred.
SHORT_PAUSE_SECONDS = 0.01
# A held instant keeps alive what the program frees. It is walked when RSS stands still or falls, or after so long.
HOLD_SECONDS = 5.0


class Climb:
    def __init__(self, limits: Limits, keep: Callable[[Snapshot], None], is_eager: bool, **how: Any) -> None:
        """If it `is_eager`, it walks an instant as soon as it can. `how` has the options of `capture`."""
        self._limits, self._keep, self._is_eager, self._how = limits, keep, is_eager, how
        self._pace, self._cost = Pace(time.monotonic()), Cost()
        # An instant goes from one of these to the next, unless a higher one pushes it out.
        self._taking: HeldCapture | None = None
        self._held: HeldCapture | None = None
        self._walking: HeldCapture | None = None
        self._highest = 0  # of the instants that are held, or have been walked
        self._walked = self._asked_at = 0
        self._tried: dict[int, int] = {}  # the RSS at which a process was last refused, or was not Python
        self.instants, self.longest_pause_ms, self.last_instant = 0, 0.0, time.monotonic()
        self.refusal: LeakhuntError | None = None  # of the highest instant that was tried

    @property
    def is_busy(self) -> bool:
        return bool(self._taking or self._held or self._walking)

    def follow(self, rss: dict[int, int], may_take: bool = True) -> None:
        """Call it often, with the RSS of each process."""
        self._advance(rss)
        self._pace.note_height(time.monotonic(), max(rss.values(), default=0))
        candidates = {pid: size for pid, size in rss.items() if size > STEP * self._tried.get(pid, 0)}
        if may_take and candidates and not self._taking:
            pid = max(candidates, key=candidates.__getitem__)
            if self._pace.is_worth_an_instant(candidates[pid], self._highest, self._cost.seconds()):
                self._take(pid, candidates[pid])
        if (held := self._held) and not self._walking and self._is_due(held, rss.get(held.pid, 0)):
            self._walking, self._held = held, None
            held.walk()

    def finish(self) -> None:
        """Walks what is still held, and waits for that."""
        while self.is_busy:
            self.follow({}, may_take=False)
            time.sleep(POLL_SECONDS)

    def _take(self, pid: int, height: int) -> None:
        is_roomy = self._limits.is_roomy(height)
        if is_roomy or not self.is_busy:
            self._asked_at = height
            self._pace.note_request()
            # A clone's pages are charged to the process, so one that is climbing towards its limit is copied.
            short_pause = SHORT_PAUSE_SECONDS if is_roomy else math.inf
            self._taking = HeldCapture(pid, self._keep, short_pause=short_pause, **self._how)

    def _is_due(self, held: HeldCapture, rss: int) -> bool:
        assert held.instant
        is_past = rss < held.instant.rss / SMALL_STEP or (self._pace.is_still and not self._taking)
        is_stale = time.monotonic() - held.held_since > HOLD_SECONDS
        return self._is_eager or is_past or is_stale or not self._limits.is_roomy(rss)

    def _advance(self, rss: dict[int, int]) -> None:
        if (taking := self._taking) and (instant := taking.instant):
            self._taking = None
            self._cost.add(instant)
            self._pace.note_pause(instant.pause_ms / 1000)
            self.instants += 1
            self.longest_pause_ms = max(self.longest_pause_ms, instant.pause_ms)
            if instant.rss > self._highest and not self._is_past_the_peak(instant, rss.get(taking.pid, 0)):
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

    def _is_past_the_peak(self, instant: Process, rss_now: int) -> bool:
        """A copy from the middle of freeing a large container has its items, but no holder. A lower one says more."""
        is_falling = instant.rss < self._asked_at - STILL_BYTES or rss_now < instant.rss - STILL_BYTES
        return bool(instant.doubt and self._highest) and is_falling

    def _note_failure(self, failed: HeldCapture, height: int) -> None:
        if not isinstance(error := failed.failure, LeakhuntError):
            raise error or AssertionError("a capture ended with no snapshot and no error")
        standing = [each.instant.rss for each in (self._held, self._walking) if each and each.instant]
        self._highest = max([self._walked, *standing])
        if not isinstance(error, NotStarted):
            self._tried[failed.pid] = height
        if not (self.refusal and isinstance(error, (NotPython, ProcessGone))):
            self.refusal = error
