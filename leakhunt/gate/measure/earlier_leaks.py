"""Recognises a leak that earlier tests had, so that one leak in a library does not cost snapshots for every test."""

import ctypes
import gc
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from leakhunt.diagnose.finding import Evidence
from leakhunt.gate.measure.counters import c_function
from leakhunt.gate.measure.readings import Readings
from leakhunt.gate.results import Leak, Result

CONTAINERS = (dict, list, set, deque)
# Tests may share a holder and fill it from different lines, so a diagnosis is reused only once a second agrees.
TIMES_SEEN_ALIKE = 2
# A check finds a leak on one run in ten. One new entry may be a one-time addition, so it takes two.
RUNS_PER_ENTRY, FEWEST_ENTRIES = 10, 2


@dataclass(frozen=True)
class EarlierDiagnosis:
    subject: str
    leaks: list[Leak]
    symptoms: tuple[int, ...]


@dataclass
class EarlierLeaks:
    fails_at_any_size: Callable[[str, Leak], bool] = lambda subject, leak: False
    _known: list[EarlierDiagnosis] = field(default_factory=list)
    # These are addresses, since a reference that a snapshot can see would make leakhunt the holder.
    _holders: set[int] = field(default_factory=set)

    def add(self, result: Result, first: Readings) -> None:
        self._known.append(EarlierDiagnosis(result.subject, [replace(leak) for leak in result.leaks], _symptoms(first)))
        wanted = {leak.address for leak in result.leaks if self._times_seen(leak) >= TIMES_SEEN_ALIKE} - self._holders
        for obj in gc.get_objects() if wanted else ():
            if id(obj) in wanted and type(obj) in CONTAINERS:
                # This reference is never given back, so that no other object can get the address.
                c_function("Py_IncRef", None, ctypes.py_object)(obj)
                self._holders.add(id(obj))

    def _times_seen(self, leak: Leak) -> int:
        return sum(_are_alike(other, leak) for earlier in self._known for other in earlier.leaks)

    def lengths(self) -> dict[int, int]:
        return {address: len(ctypes.cast(address, ctypes.py_object).value) for address in self._holders}

    def recall(self, subject: str, first: Readings, before: dict[int, int]) -> list[Leak]:
        """The leaks whose holders got longer during the first readings, if snapshots could not change the outcome."""
        now, least = self.lengths(), max(first.runs // RUNS_PER_ENTRY, FEWEST_ENTRIES)
        grown = {address for address in before if now[address] - before[address] >= least}
        if not grown:
            return []
        for earlier in self._known:
            if earlier.symptoms == _symptoms(first) and grown == {leak.address for leak in earlier.leaks}:
                return [_borrowed(earlier, leak, leak.bytes_per_run) for leak in earlier.leaks]
        for earlier in reversed(self._known):
            for leak in earlier.leaks:
                if leak.address in grown and self.fails_at_any_size(subject, leak):
                    return [_borrowed(earlier, leak, max(first.total.allocated, 0) // first.runs)]
        return []


def _are_alike(first: Leak, second: Leak) -> bool:
    """Whether they have the same holder and path, and the same line where both have one."""
    sources = {first.finding.source, second.finding.source} - {None}
    return (first.address, first.path) == (second.address, second.path) and len(sources) <= 1


def _symptoms(first: Readings) -> tuple[int, ...]:
    """Equal for two tests that keep the same number of objects, of the same sizes."""
    last = first.windows[-1]
    # A growing holder is resized now and then, so malloc's bytes are compared only roughly: in tenths of pymalloc's.
    rough = min(window.allocated for window in first.windows) / max(last.small, 1)
    return first.runs, last.blocks, last.small, round(10 * rough)


def _borrowed(earlier: EarlierDiagnosis, leak: Leak, bytes_per_run: int) -> Leak:
    text = f"{earlier.subject}. This holder grows here too; run this test alone for a diagnosis of its own."
    evidence = [Evidence("inferred", "as in", text)]
    return replace(leak, bytes_per_run=bytes_per_run, finding=replace(leak.finding, evidence=evidence))
