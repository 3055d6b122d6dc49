"""From the snapshots of one or more processes to a verdict."""

from collections.abc import Collection
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np

from leakhunt import units
from leakhunt.diagnose.crosscheck import Experiments, cross_checked
from leakhunt.diagnose.finding import Evidence, Finding
from leakhunt.diagnose.growth.history import Census, History
from leakhunt.diagnose.growth.search import unplaced_bytes
from leakhunt.diagnose.growth.trend import SMALLEST_LEAK
from leakhunt.diagnose.kinds import survey
from leakhunt.errors import LeakhuntError
from leakhunt.heap.graph.holders import TypeTotal
from leakhunt.heap.snapshot import Process, Snapshot

Verdict = Literal["clean", "waste", "leak", "inconclusive"]

ENOUGH_SNAPSHOTS = 3
ENDED_KEPT = PIDS_SHOWN = 8
SMALLEST_UNEXPLAINED = 1_000_000
# Objects take more than they ask for, in rounding and in pools that are partly used.
ALLOCATOR_OVERHEAD = 1.5


@dataclass(frozen=True)
class Diagnosis:
    verdict: Verdict
    findings: list[Finding]
    censuses: list[Census]
    notes: list[str]
    slowest_detectable: float | None  # bytes per second
    histories: list[History] = field(default_factory=list)

    @property
    def seconds_left(self) -> float | None:
        """Until the leaks use up the memory that was left at the last snapshot."""
        rate = sum(finding.bytes_per_second for finding in self.findings if finding.is_leak)
        if self.verdict != "leak" or rate <= 0 or self.censuses[-1].process.runtime:
            return None
        return max(self.censuses[-1].process.memory_room, 0) / rate

    def process(self, pid: int) -> Process:
        return next(census.process for census in reversed(self.censuses) if census.process.pid == pid)


@dataclass
class Investigation:
    smallest_leak: int = SMALLEST_LEAK  # bytes, over all the snapshots
    histories: dict[tuple[str, int, float], History] = field(default_factory=dict)
    failures: dict[int, LeakhuntError] = field(default_factory=dict)
    missed: set[int] = field(default_factory=set)  # Python processes that ended as they were about to be read
    notes: list[str] = field(default_factory=list)

    _examined: dict[Census, list[Finding]] = field(default_factory=dict)

    def add(self, snapshot: Snapshot, clone: Experiments | None = None) -> History:
        """With a process's last snapshot may come its clone, in which the findings are then checked."""
        identity = (snapshot.process.boot, snapshot.process.pid, snapshot.process.started)
        if identity in self.histories:
            self.histories[identity].add(snapshot)
        else:
            self.histories[identity] = History(snapshot, self.smallest_leak)
        history = self.histories[identity]
        if clone:
            self._examined[history.censuses[-1]] = _findings(history, clone)
        return history

    def forget_ended(self, running: Collection[int]) -> None:
        """Bounds the memory of a long hunt in which workers come and go. Those that were watched longest are kept."""
        ended = [identity for identity, history in self.histories.items() if history.pid not in running]
        for identity in sorted(ended, key=lambda identity: len(self.histories[identity].censuses))[:-ENDED_KEPT]:
            del self.histories[identity]

    def _findings_of(self, history: History) -> list[Finding]:
        examined = self._examined.get(history.censuses[-1])
        return _findings(history, None) if examined is None else examined

    def conclude(self, still_running: Collection[int] | None = None) -> Diagnosis:
        """Without `still_running`, no process is known to have ended."""
        histories = list(self.histories.values())
        judged = [history for history in histories if len(history.censuses) >= ENOUGH_SNAPSHOTS]
        brief = [history for history in histories if history not in judged]
        findings = [finding for history in judged for finding in self._findings_of(history)]
        doubts, notes = self._doubts(judged, brief, still_running)
        verdict: Verdict = "leak"
        if not any(finding.is_leak for finding in findings):
            explained = {finding.pid for finding in findings if finding.kind == "fragmentation"}
            doubts += filter(None, (_unexplained_growth(history) for history in judged if history.pid not in explained))
            verdict = "inconclusive" if doubts else "waste" if findings else "clean"
        if verdict == "clean":
            notes += survey.still_filling(judged[0])
        if verdict == "inconclusive":
            longest = max((len(history.censuses) for history in brief), default=0)
            findings += [
                each for history in brief if len(history.censuses) == longest for each in self._findings_of(history)
            ]
            findings = [replace(finding, is_suspect=True) for finding in findings]
        censuses = sorted(
            (each for history in histories for each in history.censuses), key=lambda each: each.process.uptime
        )
        slowest = self.smallest_leak / min(history.timeline.span for history in judged) if judged else None
        return Diagnosis(verdict, _merge(findings), censuses, self.notes + doubts + notes, slowest, histories)

    def _doubts(
        self, judged: list[History], brief: list[History], still_running: Collection[int] | None
    ) -> tuple[list[str], list[str]]:
        """What stands in the way of a clean verdict, and what is only worth knowing."""
        checked = {history.pid for history in judged}
        doubts = [str(error) for pid, error in self.failures.items() if pid not in checked]
        notes = [f"A round was missed. {error.problem}" for pid, error in self.failures.items() if pid in checked]
        ended = [
            history for history in brief if judged and still_running is not None and history.pid not in still_running
        ]
        for history in brief:
            if history not in ended:
                taken = units.counted(len(history.censuses), "snapshot")
                doubts.append(f"Process {history.pid} has {taken}, and a verdict needs {ENOUGH_SNAPSHOTS}.")
        if unchecked := sorted(({history.pid for history in ended} | self.missed) - checked) if judged else []:
            # One is a passing helper. More may be the very workers that leak.
            pids = ", ".join(map(str, unchecked[:PIDS_SHOWN]))
            if len(unchecked) > PIDS_SHOWN:
                pids += " and others"
            (doubts if len(unchecked) > 1 else notes).append(
                f"Not checked, because they ended before their third snapshot: {pids}."
                " A shorter --every may catch them."
            )
        for history in self.histories.values():
            if unreadable := history.heap.snapshot.process.unreadable_objects:
                doubts.append(f"{units.counted(unreadable, 'object')} of process {history.pid} could not be read.")
        return doubts if self.histories or doubts else ["No snapshot was taken."], notes


def _findings(history: History, clone: Experiments | None) -> list[Finding]:
    found = sorted(survey.all_findings(history), key=_seriousness)
    # The model is of CPython, and says nothing of another runtime's dump.
    return found if history.heap.snapshot.process.runtime else cross_checked(history.heap, found, clone)


def _unexplained_growth(history: History) -> str | None:
    timeline = history.timeline
    memory, objects = np.array([(census.process.anonymous, census.bytes) for census in history.censuses]).T
    unexplained = memory - ALLOCATOR_OVERHEAD * np.maximum.accumulate(objects)
    if not timeline.grows(memory):
        return None
    # Objects that pile up under ever changing paths show in no holder.
    if max(timeline.rate(unexplained), timeline.rate(unplaced_bytes(history))) * timeline.span < SMALLEST_UNEXPLAINED:
        return None
    speed, not_walked = units.rate(float(timeline.rate(memory))), history.censuses[-1].footprint.not_walked
    advice = not_walked or "A longer hunt may show what does, and `leakhunt memory` shows where it is."
    return f"Process {history.pid} grows by {speed}, and no holder explains that. {advice}"


def _merge(findings: list[Finding]) -> list[Finding]:
    """The same leak in several workers is one finding. Most serious first."""
    by_fingerprint: dict[str, list[Finding]] = {}
    for finding in sorted(findings, key=_seriousness):
        by_fingerprint.setdefault(finding.fingerprint, []).append(finding)
    return sorted((_add_up(same) if len(same) > 1 else same[0] for same in by_fingerprint.values()), key=_seriousness)


def _seriousness(finding: Finding) -> tuple[bool, float, int]:
    return not finding.is_leak, -finding.bytes_per_second, -finding.bytes


def _add_up(same: list[Finding]) -> Finding:
    totals: dict[str, TypeTotal] = {}
    for name, objects, size in (total for finding in same for total in finding.types):
        before = totals.get(name, TypeTotal(name, 0, 0))
        totals[name] = TypeTotal(name, before.objects + objects, before.bytes + size)
    shares = ", ".join(f"{units.size(finding.bytes)} in {finding.pid}" for finding in same)
    return replace(
        same[0],
        types=sorted(totals.values(), key=lambda total: -total.bytes),
        objects=sum(finding.objects for finding in same),
        bytes=sum(finding.bytes for finding in same),
        bytes_per_second=sum(finding.bytes_per_second for finding in same),
        evidence=[*same[0].evidence, Evidence("measured", "processes", shares)],
        other_pids=sorted({finding.pid for finding in same} - {same[0].pid}),
    )
