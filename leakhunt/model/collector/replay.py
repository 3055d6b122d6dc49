"""Replays a program's history of births and deaths under any setting of the collector.

A history has no references between objects, only the time at which each became garbage. So a collection here frees
all the garbage in its generations, where a real one spares what older garbage holds.
"""

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from leakhunt.model.collector.free_lists import CAPACITIES, FreeLists
from leakhunt.model.collector.rules import Thresholds
from leakhunt.model.collector.schedule import OLD, YOUNG, Schedule

Column = NDArray[Any]
# The kinds of event. A FREE is by reference count. A PROBE was the recorder's own collection, and a
# COLLECT one that the program asked for. tools/generate_headers.py passes them to the recorder.
BIRTH, FREE, PROBE, COLLECT, FREEZE = range(5)
NEVER = np.iinfo(np.int32).max


@dataclass(frozen=True)
class Lifetimes:
    """Time is the number of an event. Objects are in order of birth."""

    events: bytes  # BIRTH, FREE and so on
    subjects: bytes  # for each event: the free list, or the generation that the program collects
    may_collect: bytes  # for each event: whether a collection that is due can run right after it
    first_objects: int  # tracked, and in the old generation, before the first event

    born: Column
    freed: Column  # by its reference count, or NEVER
    abandoned: Column  # when it became cyclic garbage, or NEVER
    is_tracked: Column  # once it has met a collection
    free_list: Column
    size: Column  # of garbage, with all that it alone owns


@dataclass(frozen=True)
class Pass:
    """One collection."""

    time: int
    generation: int
    examined: int
    reclaimed: int
    is_automatic: bool


@dataclass
class Generations:
    """Objects age together, so each generation is a range of them."""

    history: Lifetimes
    first_objects: int
    reclaimed_at: Column
    starts: list[int] = field(default_factory=lambda: [0, 0, 0])

    @classmethod
    def of(cls, history: Lifetimes) -> "Generations":
        return cls(history, history.first_objects, np.full(len(history.born), NEVER, np.int32))

    def _born_by(self, time: int) -> int:
        return int(self.history.born.searchsorted(np.int32(time), "right"))

    def collect(self, generation: int, time: int) -> tuple[int, int, Column]:
        """How many objects it examines, how many stay tracked, and the free list of each that it frees."""
        history, members = self.history, slice(self.starts[generation], self._born_by(time))
        present = (history.freed[members] > time) & (self.reclaimed_at[members] == NEVER)
        garbage = present & (history.abandoned[members] <= time)
        self.reclaimed_at[members][garbage] = time
        tracked = present & history.is_tracked[members]
        newcomers = slice(self.starts[YOUNG] - members.start, None)
        shed = np.count_nonzero(present[newcomers] & ~tracked[newcomers])
        first = self.first_objects if generation == OLD else 0
        promoted = min(generation + 1, OLD)
        self.starts[:promoted] = [members.stop] * promoted
        examined, survivors = np.count_nonzero(tracked) + shed, np.count_nonzero(tracked & ~garbage)
        return first + int(examined), first + int(survivors), history.free_list[members][garbage]

    def freeze(self, time: int) -> None:
        self.starts, self.first_objects = [self._born_by(time)] * len(self.starts), 0


class CollectorReplay:
    def __init__(self, history: Lifetimes, thresholds: Thresholds, freeze_at: int | None = None) -> None:
        """`freeze_at` is 0, or the time of the automatic collection that gc.freeze() follows."""
        self.history = history
        self.schedule = Schedule(thresholds, long_lived_total=history.first_objects)
        self.free_lists = FreeLists()
        self.generations = Generations.of(history)
        self.passes: list[Pass] = []
        self.freeze_at = freeze_at
        if freeze_at == 0:
            self._freeze(0)
        self._run()

    def _run(self) -> None:
        history, schedule, take, give = self.history, self.schedule, self.free_lists.take, self.free_lists.give
        counts, threshold = schedule.counts, schedule.thresholds[YOUNG] or NEVER
        for time, (event, subject) in enumerate(zip(history.events, history.subjects, strict=True)):
            if event == BIRTH:
                if not (subject and take(subject)):
                    schedule.allocated()
            elif event == FREE:
                if not (subject and give(subject)):
                    schedule.freed()
            elif event == COLLECT:
                self._collect(subject, time, is_automatic=False)
            elif event == FREEZE:
                self._freeze(time)
            if counts[YOUNG] > threshold and history.may_collect[time] and (due := schedule.due()) is not None:
                self._collect(due, time, is_automatic=True)
                if time == self.freeze_at:
                    self._freeze(time)

    def _collect(self, generation: int, time: int, is_automatic: bool) -> None:
        self.schedule.begin(generation)
        examined, survivors, freed = self.generations.collect(generation, time)
        self.schedule.survived(generation, survivors)
        if generation == OLD:
            self.free_lists.clear()
        elif len(freed):
            for which, count in enumerate(np.bincount(freed, minlength=len(CAPACITIES)).tolist()):
                self.free_lists.give_many(which, count)
        self.passes.append(Pass(time, generation, examined, len(freed), is_automatic))

    def _freeze(self, time: int) -> None:
        self.generations.freeze(time)
        self.schedule.freeze()

    def garbage_left(self, since: int, until: int) -> int:
        """The bytes that became unreachable between these times, and that no collection has freed."""
        history = self.history
        is_from_then = (since < history.abandoned) & (history.abandoned <= until)
        return int(history.size[is_from_then & (self.generations.reclaimed_at == NEVER)].sum())

    def next_full_pass(self) -> Pass:
        """What a full collection at the end would do. It changes nothing."""
        now, time = self.generations, len(self.history.events) - 1
        copy = replace(now, reclaimed_at=now.reclaimed_at.copy(), starts=now.starts.copy())
        examined, _, freed = copy.collect(OLD, time)
        return Pass(time, OLD, examined, len(freed), is_automatic=True)

    def peak_garbage(self) -> int:
        """The most bytes that are ever unreachable and not yet freed."""
        history, end = self.history, len(self.history.events)
        garbage = np.flatnonzero(history.abandoned != NEVER)
        sizes, reclaimed_at = history.size[garbage], np.minimum(self.generations.reclaimed_at[garbage], end - 1) + 1
        change = np.bincount(history.abandoned[garbage], sizes, end + 1) - np.bincount(reclaimed_at, sizes, end + 1)
        return int(change.cumsum().max())
