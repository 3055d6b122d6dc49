"""Threads that never end: how many they are, where they wait, and whose they are."""

from collections import defaultdict
from dataclasses import dataclass

from leakhunt import units
from leakhunt.diagnose.causes.custody import is_users, library_of
from leakhunt.diagnose.finding import Evidence
from leakhunt.diagnose.situation import Situation
from leakhunt.heap import roots
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.spelling import qualified_name, short_name
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT

# Every thread starts with these, which say nothing of its work.
START_UP = ("_bootstrap", "_bootstrap_inner")
CALLS_SHOWN = 3
THREADS = ("threading.Thread", "threading.Timer")
# One or two threads among the leaked objects are no pile of threads.
FEWEST = 3


@dataclass(frozen=True)
class Crowd:
    """The largest group of threads that are in the same calls. `stacks` has the frames of each, outermost first."""

    heap: Heap
    stacks: list[list[int]]
    of_all: int

    @property
    def task(self) -> int | None:
        """The outermost frame of the user's code, or else of a library's."""
        paths, frames = self.heap.paths, self.stacks[0]
        own = [frame for frame in frames if is_users(paths, frame)]
        return next(iter(own or [frame for frame in frames if library_of(paths, frame)]), None)

    @property
    def awaited(self) -> int | None:
        """The one object, such as an Event, that all of them are in a method of."""
        snapshot = self.heap.snapshot
        for frames in zip(self.stacks[0], self.stacks[-1], strict=True):
            first, last = (snapshot.referent(frame, Kind.LOCAL, "self") for frame in frames)
            if first and first == last and len(self.stacks) > 1:
                return first
        return None

    @property
    def owner(self) -> int | None:
        """Their task, or else the nearest object of the user's or a library's that has what they wait on."""
        paths, awaited = self.heap.paths, self.awaited
        above = paths.ancestry(awaited)[::-1].tolist() if awaited else []
        return self.task or next((obj for obj in above if is_users(paths, obj) or library_of(paths, obj)), None)

    @property
    def library(self) -> str | None:
        return library_of(self.heap.paths, owner) if (owner := self.owner) else None

    def evidence(self) -> Evidence:
        snapshot, task = self.heap.snapshot, self.task
        frames = [
            frame for frame in reversed(self.stacks[0]) if (code := snapshot.code(frame)) and code.name not in START_UP
        ]
        shown = frames[:CALLS_SHOWN] + ([task] if task and task not in frames[:CALLS_SHOWN] else [])
        calls = " <- ".join(f"{qualified_name(code)}()" for code in map(snapshot.code, shown) if code) or "C code"
        text = f"{len(self.stacks):,} of {units.counted(self.of_all, 'thread')} wait in {calls}"
        if (awaited := self.awaited) and (owner := self.owner) and not task:
            text += f", all on one {short_name(snapshot.type_name(awaited))} of a {snapshot.type_name(owner)}"
        return Evidence("measured", "threads", f"{text}.")


def crowd_of(situation: Situation) -> Crowd | None:
    """None unless nothing but their own running keeps the threads."""
    in_registry = [hop.name for hop in situation.above if hop.name] == ["threading", "_active"]
    return _largest_crowd(situation.heap) if in_registry or situation.holds(roots.THREAD) else None


def where_they_wait(situation: Situation) -> list[Evidence]:
    """For any leak that has running threads in it, whoever else keeps those."""
    crowd = crowd_of(situation)
    count = sum(total.objects for total in situation.types if total.name in THREADS)
    if not crowd and count >= FEWEST and (largest := _largest_crowd(situation.heap)):
        crowd = largest if 2 * len(largest.stacks) >= count else None
    return [crowd.evidence()] if crowd else []


def _largest_crowd(heap: Heap) -> Crowd | None:
    snapshot = heap.snapshot
    by_calls: dict[tuple[int | None, ...], list[list[int]]] = defaultdict(list)
    for thread in snapshot.referents(ROOT, Kind.ROOT, roots.THREAD):
        frames = list(snapshot.referents(thread, Kind.FRAME))
        by_calls[tuple(snapshot.referent(frame, Kind.CODE) for frame in frames)].append(frames)
    stacks = list(by_calls.values())
    return Crowd(heap, max(stacks, key=len), sum(map(len, stacks))) if stacks else None
