"""From a recording to advice: what each setting of the collector would have done to that run."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from leakhunt.capture.recorders.collector_trace import GARBAGE, MAY_COLLECT, UNTRACKED, Recording, TimedRun
from leakhunt.errors import LeakhuntError
from leakhunt.heap.snapshot import Array
from leakhunt.model.collector.replay import (
    BIRTH,
    COLLECT,
    FREEZE,
    NEVER,
    PROBE,
    CollectorReplay,
    Generations,
    Lifetimes,
    Pass,
)
from leakhunt.model.collector.rules import Thresholds
from leakhunt.model.collector.schedule import GENERATIONS, MIDDLE, OLD

NO_FULL_COLLECTIONS = 1_000_000  # as threshold 2
# This many objects take several GB, so a process may be killed before a full collection that waits for more.
MOST_OBJECTS_BETWEEN_FULL = 100_000_000
# Start-up ends when the live objects first reach this share of their final level. If that takes more than the second
# share of all births, the heap is still growing, and there is no start-up to freeze.
LEVEL_SHARE, LONGEST_START_UP = 0.95, 0.8
# For least memory, the collector may take this many times as long as it does now, or this share of the run more.
AFFORDABLE_FACTOR, AFFORDABLE_SHARE = 2, 0.05
# Peaks of garbage that differ by less than this share, or by fewer bytes, count as equal.
SAME_SHARE, SAME_BYTES = 0.1, 64 * 1024


@dataclass(frozen=True)
class Setting:
    thresholds: Thresholds
    freeze: bool = False  # after start-up

    @property
    def is_off(self) -> bool:
        return not self.thresholds[0]

    @property
    def bounds_garbage(self) -> bool:
        """Only full collections free the cycles that die old. One run without any does not show that no run has any."""
        objects_between_full = math.prod(threshold + 1 for threshold in self.thresholds)
        return not self.is_off and objects_between_full <= MOST_OBJECTS_BETWEEN_FULL


@dataclass(frozen=True)
class Pauses:
    collections: list[int]  # automatic ones, by generation
    longest: float  # after start-up, in seconds
    total: float
    has_full: bool = False  # after start-up

    @classmethod
    def of(cls, collections: list[tuple[int, float]], in_start_up: int) -> "Pauses":
        generations, seconds = [each for each, _ in collections], [each for _, each in collections]
        longest, has_full = max(seconds[in_start_up:], default=0), OLD in generations[in_start_up:]
        return cls(list(map(generations.count, GENERATIONS)), longest, sum(seconds), has_full)


@dataclass(frozen=True)
class Prediction:
    setting: Setting
    pauses: Pauses
    peak_garbage: int
    start_up_collections: int
    coming_pause: float | None = None  # of the full collection that garbage still waits for when the run ends

    @property
    def worst_pause(self) -> float:
        """A setting must not meet a budget by putting its longest pause off until after the recording."""
        return max(self.pauses.longest, self.coming_pause or 0)

    @property
    def freeze_after(self) -> int | None:
        return self.start_up_collections if self.setting.freeze else None

    def measured_in(self, timed: TimedRun) -> Pauses:
        return Pauses.of(timed.collections, self.start_up_collections)


@dataclass(frozen=True)
class Recommendation:
    predictions: list[Prediction]  # the first is of the program's own setting
    recommended: Prediction
    max_pause: float | None
    start_up_objects: int | None  # tracked when start-up ends; None if the heap never levels off

    @property
    def meets_goal(self) -> bool:
        return self.max_pause is None or self.recommended.worst_pause <= self.max_pause


class Predictor:
    def __init__(self, recording: Recording) -> None:
        self.history, found = _histories(recording)
        self.seconds_to_examine, self.seconds_to_reclaim = _costs(found, recording.trace.events)
        self.start_up, self.start_up_objects = _end_of_start_up(self.history)
        self._unfrozen: dict[Thresholds, tuple[Prediction, int]] = {}

    def predict(self, setting: Setting) -> Prediction:
        if setting.thresholds not in self._unfrozen:
            self._unfrozen[setting.thresholds] = self._replay(replace(setting, freeze=False), None)
        prediction, last_in_start_up = self._unfrozen[setting.thresholds]
        return self._replay(setting, last_in_start_up)[0] if setting.freeze else prediction

    def _replay(self, setting: Setting, freeze_at: int | None) -> tuple[Prediction, int]:
        """Also the time of the last collection in start-up."""
        replay = CollectorReplay(self.history, setting.thresholds, freeze_at)
        passes = [each for each in replay.passes if each.is_automatic]
        early = [each.time for each in passes if each.time <= self.start_up]
        pauses = Pauses.of([(each.generation, self._seconds(each)) for each in passes], len(early))
        coming_pause = self._coming_pause(replay) if setting.bounds_garbage else None
        return Prediction(setting, pauses, replay.peak_garbage(), len(early), coming_pause), max(early, default=0)

    def _seconds(self, collection: Pass) -> float:
        return collection.examined * self.seconds_to_examine + collection.reclaimed * self.seconds_to_reclaim

    def _coming_pause(self, replay: CollectorReplay) -> float | None:
        """Garbage is piling up if that of the run's first half, start-up aside, outlasts the second half."""
        middle = (self.start_up + len(self.history.events)) // 2
        is_piling_up = replay.garbage_left(self.start_up, middle) > SAME_BYTES
        return self._seconds(replay.next_full_pass()) if is_piling_up else None


def advise(recording: Recording, max_pause: float | None) -> Recommendation:
    if _ends_disabled(recording):
        raise LeakhuntError(
            "The program has the collector off when the recording ends, so no setting would bound its garbage.",
            "Remove its gc.disable(), or call gc.enable() after start-up, and tune it again.",
        )
    predictor = Predictor(recording)
    settings = _candidates(recording.thresholds, can_freeze=predictor.start_up_objects is not None)
    predictions = list(map(predictor.predict, settings))
    recommended = recommend(predictions, max_pause, recording.ending.seconds)
    return Recommendation(predictions, recommended, max_pause, predictor.start_up_objects)


def _ends_disabled(recording: Recording) -> bool:
    """One long C call also keeps collections off, so the last event alone would not tell."""
    flags = recording.trace.events["flags"]
    return recording.trace.was_disabled and not (flags[len(flags) * 9 // 10 :] & MAY_COLLECT).any()


def _candidates(own: Thresholds, can_freeze: bool) -> Iterable[Setting]:
    thawed = [own, (200, 2, 2), (700, 10, 10), (2000, 2, 2), (10_000, 10, 10), (50_000, 10, 10)]
    frozen = [own, (200, 2, 2), (2000, 2, 2)] if can_freeze else []
    for_comparison = [(700, 10, NO_FULL_COLLECTIONS), (0, *own[1:])]
    return dict.fromkeys(
        [*map(Setting, thawed), *(Setting(each, freeze=True) for each in frozen), *map(Setting, for_comparison)]
    )


def recommend(predictions: list[Prediction], max_pause: float | None, run_seconds: float) -> Prediction:
    """The least garbage among the safe settings that meet the goal. The program's own, the first, wins a tie."""
    own = predictions[0]
    safe = [each for each in predictions if each.setting.bounds_garbage]
    if max_pause is None:
        # Beside a collector that is off, no setting that frees garbage would look affordable.
        now = own.pauses.total if own in safe else math.inf
        budget = max(now * AFFORDABLE_FACTOR, now + run_seconds * AFFORDABLE_SHARE)
        fitting = [each for each in safe if each.pauses.total <= budget]
    elif own in safe and own.worst_pause <= max_pause:
        return own
    elif not (fitting := [each for each in safe if each.worst_pause <= max_pause]):
        return min(safe, key=lambda each: each.worst_pause)
    least = min(each.peak_garbage for each in fitting)
    leanest = [each for each in fitting if each.peak_garbage <= least + max(least * SAME_SHARE, SAME_BYTES)]
    return own if own in leanest else min(leanest, key=_trouble)


def _trouble(prediction: Prediction) -> tuple[bool, float]:
    return prediction.setting.freeze, prediction.pauses.total


def _histories(recording: Recording) -> tuple[Lifetimes, Lifetimes]:
    """With garbage dated to when it probably arose, and to when the recorder found it."""
    events = recording.trace.events
    born = np.flatnonzero(events["what"] == BIRTH).astype(np.int32)
    births = events[born]
    is_garbage = births["flags"] & GARBAGE != 0
    ended = np.where(births["ended"], births["ended"], NEVER).astype(np.int32)
    found = Lifetimes(
        events=events["what"].tobytes(),
        subjects=events["which"].tobytes(),
        may_collect=(events["flags"] & MAY_COLLECT).tobytes(),
        first_objects=recording.first_objects,
        born=born,
        freed=np.where(is_garbage, NEVER, ended),
        abandoned=np.where(is_garbage, ended, NEVER),
        is_tracked=births["flags"] & UNTRACKED == 0,
        free_list=births["which"].copy(),
        size=np.where(is_garbage, births["amount"], 0),
    )
    abandoned = found.abandoned.copy()
    abandoned[is_garbage] = _date_garbage(born[is_garbage], ended[is_garbage], events)
    return replace(found, abandoned=abandoned), found


def _collection_times(events: Array, generation: int) -> Array:
    return np.flatnonzero(np.isin(events["what"], (PROBE, COLLECT)) & (events["which"] >= generation))


def _date_garbage(born: Array, found: Array, events: Array) -> Array:
    """Each became garbage after the last collection that examined it and let it be.

    One that no collection saw alive is dated to its birth. To make up for that, one that was seen alive lasts at least
    until the next probe, and then as long again as it had lived, up to half the time until it was found.
    """
    times = [_collection_times(events, generation) for generation in GENERATIONS]

    def next_after(moments: Array, generation: int) -> Array:
        return np.append(times[generation], NEVER)[times[generation].searchsorted(moments, "right")]

    first = next_after(born, 0)
    second = np.where(np.isin(first, times[MIDDLE]), first, next_after(first, MIDDLE))
    last_full = times[OLD][times[OLD].searchsorted(found) - 1]
    seen = np.max([np.where(each < found, each, 0) for each in (first, second, last_full)], axis=0)
    later = np.maximum(next_after(seen, 0), seen + np.minimum(seen - born, (found - seen) // 2))
    return np.where(seen > born, np.minimum(later, found), born + 1)


def _costs(history: Lifetimes, events: Array) -> tuple[float, float]:
    """The seconds that it takes to examine an object and to free one, fitted to the recorder's own collections."""
    generations, work, seconds = Generations.of(history), [], []
    for time in np.flatnonzero(events["what"] >= PROBE).tolist():
        what, generation, _, _, nanoseconds = events[time].tolist()
        if what == FREEZE:
            generations.freeze(time)
        elif 0 < time < len(events) - 1:  # the first was not timed, and the last may not have ended
            examined, _, freed = generations.collect(generation, time)
            work.append((examined, len(freed)))
            seconds.append(nanoseconds / 1e9)
    if not work:
        return 0, 0
    examine, reclaim = np.linalg.lstsq(np.array(work, float), seconds, rcond=None)[0].tolist()
    if examine > 0 and reclaim >= 0:
        return examine, reclaim
    return sum(seconds) / max(sum(examined for examined, _ in work), 1), 0


def _end_of_start_up(history: Lifetimes) -> tuple[int, int | None]:
    """When the live heap first comes near its final level, and its size then. (0, None) if it keeps growing."""
    born = history.born[history.is_tracked]
    if not len(born):
        return 0, None
    deaths = np.sort(np.minimum(history.freed, history.abandoned)[history.is_tracked])
    alive = np.arange(1, len(born) + 1) - deaths.searchsorted(born, "right")
    level = np.median(alive[len(alive) * 9 // 10 :])
    end = int(np.argmax(alive >= level * LEVEL_SHARE))
    if end > len(born) * LONGEST_START_UP:
        return 0, None
    return int(born[end]), history.first_objects + int(alive[end])
