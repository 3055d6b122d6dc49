"""When a hunt takes its snapshots."""

import itertools
import random
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field

from leakhunt.capture.linux.processes import Family
from leakhunt.capture.methods import SHORT_PAUSE_SECONDS
from leakhunt.heap.snapshot import Process
from leakhunt.hunt.defaults import DEFAULT_LENGTH

Rests = Mapping[int, float]  # by pid, the seconds that must pass after its latest snapshot
NO_RESTS: Rests = {}

ENDLESS = 0
# A wait is up to this share longer or shorter than --every.
JITTER = 0.45
# A timed hunt begins with this many waits of about `--every`, which is the least that can show a plain leak.
FIRST_WAITS = 4
# Its later snapshots, in units of `--every`. One falls just after half time, and the gaps differ, as the waits do.
LATER_SNAPSHOTS = (5.6, 9, 12.8, 15.2, 19.4, 24.2, 30)
# After those, one is taken only if the samples have moved, and the time so far has grown by this share.
LONGER_BY = 0.25
# Workers that come and go are taken up no more often than this share of the time so far, so a long hunt stays cheap.
NEWCOMER_SHARE = 0.05
# After a long copy a process runs for this many times its pause, so that it stands still for a twentieth of a hunt.
REST_PER_PAUSE = 19


@dataclass(frozen=True)
class Round:
    title: str
    pids: list[int]
    may_be_last: bool
    planned_seconds: float = 0  # for a round that is paced: how long the hunt now expects to take at the most


def waits(every: float, count: int) -> list[float]:
    """They differ, so that a batch cannot seem to grow by being seen a little later in its cycle each time."""
    spread = [every * (1 + JITTER * (2 * index + 1 - count) / max(count - 1, 1)) for index in range(count)]
    return random.sample(spread, count)


def planned_offsets(every: float) -> list[float]:
    """When a timed hunt takes a process's snapshots, in seconds after its first."""
    return [*itertools.accumulate(waits(every, FIRST_WAITS)), *(every * each for each in LATER_SNAPSHOTS)]


def rest_after(snapshot_of: Process) -> float:
    is_long_copy = snapshot_of.method == "copy" and snapshot_of.pause_ms > 1e3 * SHORT_PAUSE_SECONDS
    return REST_PER_PAUSE * snapshot_of.pause_ms / 1e3 if is_long_copy else 0.0


def counted_rounds(family: Family, rounds: int, every: float, rests: Rests = NO_RESTS) -> Iterator[Round]:
    """Exactly so many of each process, unless all have ended."""
    batches = map(waits, itertools.repeat(every), itertools.repeat(FIRST_WAITS) if rounds == ENDLESS else [rounds - 1])
    began = time.monotonic()
    for number, wait in enumerate(itertools.chain([0.0], itertools.chain.from_iterable(batches)), 1):
        # However long a round took, the target gets a rest.
        family.wait(max(began + wait - time.monotonic(), wait / 2, *(rests.get(pid, 0) for pid in family.running())))
        began = time.monotonic()
        if not (running := family.running()):
            return
        yield Round(
            f"Round {number}" if rounds == ENDLESS else f"Round {number} of {rounds}", running, number == rounds
        )


@dataclass
class _Plan:
    """One process's, from when it was first seen."""

    began: float
    due: list[float] = field(default_factory=list)
    last: float = 0
    taken: int = 0
    rested: float = 0  # when the rest after a long copy is over

    def is_due(self, now: float, has_moved: bool) -> bool:
        return now >= self.due[0] if self.due else has_moved and now >= self.last + LONGER_BY * (self.last - self.began)

    def note_snapshot(self, rest: float, long_rest: float) -> None:
        """Those that a slow round has overrun are left out, and the target gets a rest."""
        self.last, self.taken = time.monotonic(), self.taken + 1
        self.rested = self.last + long_rest
        self.due = [due for due in self.due[1:] if due > self.last]
        self.due[:1] = [max(due, self.last + rest) for due in self.due[:1]]


def timed_rounds(
    family: Family, seconds: float, every: float, has_moved: Callable[[int], bool], rests: Rests = NO_RESTS
) -> Iterator[Round]:
    """Each process has its own plan, so that a worker that starts late is seen as closely as the first ones."""
    every = min(every, seconds / FIRST_WAITS)
    began = next_newcomers = time.monotonic()
    end = began + seconds
    plans: dict[int, _Plan] = {}
    while running := family.running():
        now = time.monotonic()
        plans = {pid: plan for pid, plan in plans.items() if pid in running}
        # One that starts just before the end could not get its three snapshots.
        may_take_more = not plans or (now >= next_newcomers and now + 3 * every < end)
        if may_take_more and (new := set(running) - set(plans)):
            due = [now, *(now + offset for offset in planned_offsets(every) if now + offset < end - every / 2)]
            plans |= {pid: _Plan(now, list(due)) for pid in new}
            next_newcomers = now + NEWCOMER_SHARE * max(now - began - DEFAULT_LENGTH * every, 0)
        # Where snapshots are slow, the hunt overruns its time rather than end with too few.
        is_rested = all(now >= plan.rested for plan in plans.values())
        is_over = now >= end and is_rested and max(plan.taken for plan in plans.values()) >= 2
        if pids := [
            pid for pid, plan in plans.items() if (is_rested if now >= end else _is_due(plan, now, end, has_moved(pid)))
        ]:
            may_be_last = now >= end or any(plans[pid].taken >= FIRST_WAITS for pid in pids)
            yield Round(f"At {now - began:.0f} s of at most {seconds:.0f}", pids, may_be_last)
            for pid in pids:
                plans[pid].note_snapshot(rest=every / 4, long_rest=rests.get(pid, 0))
        if is_over:
            return
        next_due = min([end, *(max(plan.due[0], plan.rested) for plan in plans.values() if plan.due)])
        family.wait(min(max(next_due - time.monotonic(), every / 20), every / 3))


def _is_due(plan: _Plan, now: float, end: float, has_moved: bool) -> bool:
    """Past its plan, a process gets no extra snapshot if the last one is near."""
    if now < plan.rested:
        return False
    is_far_from_end = end - now > LONGER_BY * (now - plan.began)
    # One at half time lets a hunt that is interrupted after that be clean.
    passed_half_time = plan.last < (plan.began + end) / 2 <= now
    return plan.is_due(now, has_moved and is_far_from_end) or (passed_half_time and not plan.due)
