"""Snapshots of this process between runs of the code, and what hunt's diagnosis makes of them."""

import json
import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from itertools import filterfalse
from pathlib import Path
from typing import IO

import numpy as np

from leakhunt.capture.attach import take_snapshot
from leakhunt.diagnose import footprint
from leakhunt.diagnose.blame.measured import GUESSES, with_hits
from leakhunt.diagnose.blame.stack_lines import StackLines
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.search import find_filling
from leakhunt.diagnose.kinds import native
from leakhunt.diagnose.kinds.survey import all_findings
from leakhunt.diagnose.verdict import ENOUGH_SNAPSHOTS, Diagnosis, Investigation
from leakhunt.gate.measure.background import Background, first_holder
from leakhunt.gate.measure.containers import CONTEXT
from leakhunt.gate.measure.counters import settle
from leakhunt.gate.measure.identity import at_a_suspect, by_owner, from_its_name, off_the_stacks
from leakhunt.gate.measure.isolation import isolated
from leakhunt.gate.measure.lines import NEARLY_ALL
from leakhunt.gate.measure.ownership import Tools
from leakhunt.gate.measure.tools import Runner
from leakhunt.gate.results import Leak, Result
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.snapshot import COLUMNS, Collector, Process, Snapshot
from leakhunt.heap.stacks import Hit
from leakhunt.hunt.origins import with_origins

# In bytes. The smallest block has 16, and stale pointers give up to a quarter of the lost ones an owner.
SMALLEST_LOSS_PER_RUN = 12
# The counters' figure for a run is pymalloc's or malloc's, whichever is more. A loss in both may be twice that.
MOST_IN_BOTH = 2 / NEARLY_ALL
SPOOLED = (*COLUMNS, "integers")


class Judgement:
    """The part of a diagnosis that is about the checked code."""

    def __init__(
        self, diagnosis: Diagnosis, tools: Tools, seconds_per_run: float, suspects: frozenset[int] = frozenset()
    ) -> None:
        self.diagnosis, self._tools, self.seconds_per_run = diagnosis, tools, seconds_per_run
        (self.history,) = diagnosis.histories
        self.background = Background(self.history.heap, seconds_per_run, suspects)
        growing = [
            off_the_stacks(self.history.heap, tools, each, suspects) for each in diagnosis.findings if each.is_leak
        ]
        self.claimed = [
            _by_runs(at_a_suspect(self.history.heap, each, suspects))
            for each in growing
            if not self.background.has(each)
        ]
        self.findings = [each for each in self.claimed if not each.is_suspect]
        self.of_the_platform = list(filter(self.background.is_the_platforms, growing))
        # If only the platform's own growth makes the diagnosis inconclusive, the code is not in doubt.
        self.is_unexplained = diagnosis.verdict == "inconclusive" and bool(self.claimed or not growing)

    @property
    def is_whole(self) -> bool:
        """Whether there were enough snapshots to find all that grows."""
        return len(self.history.censuses) >= ENOUGH_SNAPSHOTS

    def leak(self, finding: Finding, hits: list[Hit]) -> Leak:
        return self.named(with_line(self.diagnosis, finding if hits else self._with_inferred_line(finding), hits))

    @isolated()
    def _with_inferred_line(self, finding: Finding) -> Finding:
        """Infers the line from bytecode. That is slow, so it is done only where the tracer has found nothing."""
        if finding.kind != "retained" or finding.members is None:
            return finding
        history = self.history
        history.infers_lines, history.wanted_holders = (
            True,
            frozenset(history.heap.snapshot.address[finding.members[:1]].tolist()),
        )
        again = next((each for each in all_findings(history) if each.fingerprint == finding.fingerprint), finding)
        pointers = [each for each in again.evidence if each.topic in GUESSES]
        return replace(finding, source=again.source, evidence=[*finding.evidence, *pointers])

    @isolated()
    def named(self, finding: Finding) -> Leak:
        """The finding as a leak, under the name that it has in every test. It keeps its former ids, for baselines."""
        heap = self.history.heap
        named = from_its_name(heap, self._tools, finding)
        formers = [named.fingerprint, *named.former_fingerprints]
        packages = [each for each in named.packages if not self._tools.is_their_name(each.name)]
        return Leak(
            replace(named, identity=by_owner(heap, self._tools, named), former_fingerprints=formers, packages=packages),
            bytes_per_run=round(finding.bytes_per_second * self.seconds_per_run),
            address=int(heap.snapshot.address[first_holder(finding)]),
            former_holder=named.identity,
        )


@isolated()
def with_line(diagnosis: Diagnosis, finding: Finding, hits: list[Hit]) -> Finding:
    """Gives it the line of the hits, if there are any, and its quotes and packages."""
    if hits:
        finding = with_hits(StackLines(diagnosis.histories[0].heap), finding, {hits[0].act: hits})
    return with_origins(replace(diagnosis, findings=[finding])).findings[0]


@dataclass
class Series:
    """Snapshots wait in a file, and are analysed only after the last, so that none of them holds another."""

    spool: IO[bytes]
    tools: Tools
    suspects: frozenset[int]  # the addresses of containers that were seen to get longer with each run
    count: int = 0
    last_uptime: float = 0

    @isolated()
    def take(self) -> None:
        """Writes the columns as they are, since heap.file's compression takes longer than the capture."""
        settle()
        snapshot = take_snapshot(os.getpid())
        self.spool.seek(0, os.SEEK_END)
        self.spool.write(json.dumps([asdict(snapshot.process), asdict(snapshot.collector)]).encode() + b"\n")
        for name in SPOOLED:
            np.save(self.spool, getattr(snapshot, name), allow_pickle=False)
        self.count += 1
        self.last_uptime = snapshot.process.uptime

    def _read_next(self, uptime: float) -> Snapshot:
        process, collector = json.loads(self.spool.readline())
        columns = {name: np.load(self.spool) for name in SPOOLED}
        snapshot = Snapshot(Process(**process | {"uptime": uptime}), Collector(**collector), **columns)
        self.tools.disown(snapshot, self.suspects)
        return snapshot

    def investigate(self, seconds_apart: float, smallest_leak: int) -> tuple[Investigation, History]:
        """Time counts only while the code runs, so the snapshots are evenly spaced however long each took.

        The last keeps its true time, which tells whether a source file has changed since the process began.
        """
        investigation = Investigation(smallest_leak=smallest_leak, surely_grows=True, bystanders=self.tools)
        self.spool.seek(0)
        for intervals_left in reversed(range(self.count)):
            investigation.add(self._read_next(uptime=self.last_uptime - intervals_left * seconds_apart))
        (history,) = investigation.histories.values()
        history.infers_lines = False
        return investigation, history

    @isolated()
    def diagnose(self, interval: int, seconds_per_run: float) -> Diagnosis:
        """`interval` is in runs."""
        investigation, history = self.investigate(interval * seconds_per_run, self._smallest_leak(interval))
        diagnosis, background = investigation.conclude(), Background(history.heap, seconds_per_run, self.suspects)
        real = [each for each in diagnosis.findings if not background.is_an_artefact(each)]
        # If all the findings come of taking snapshots, the code is clean.
        is_cleared = diagnosis.findings and not real
        return replace(diagnosis, verdict="clean" if is_cleared else diagnosis.verdict, findings=real)

    @isolated()
    def judge(self, diagnosis: Diagnosis, seconds_per_run: float, counted_per_run: int, is_unseen: bool) -> Judgement:
        """`counted_per_run` is what the counters gain in each run, or 0.

        `is_unseen` says that they grew before the snapshots too, and that those show nothing of it.
        """
        (history,), counted = diagnosis.histories, counted_per_run / seconds_per_run
        if counted and is_unseen:
            diagnosis = replace(diagnosis, verdict="leak", findings=[native.counted(history, counted)])
        filling = sum(growth.rate for growth in find_filling(history))
        diagnosis = replace(diagnosis, findings=_with_one_loss(diagnosis.findings, counted, filling))
        return Judgement(diagnosis, self.tools, seconds_per_run, self.suspects)

    @isolated()
    def judge_briefly(self, interval: int, seconds_per_run: float, unexplained: int) -> Judgement:
        """Two snapshots cannot tell growth from chance, so this keeps only the findings that other evidence bears out.

        Those are the suspects, or else memory with no owner that grows by about `unexplained` bytes in each run.
        """
        investigation, history = self.investigate(interval * seconds_per_run, self._smallest_leak(interval))
        history.wanted_holders = _worth_a_finding(history.heap, self.suspects)
        diagnosis, background = investigation.conclude(), Background(history.heap, seconds_per_run, self.suspects)
        found = [replace(each, is_suspect=False) for each in diagnosis.findings if each.is_leak]
        held = [each for each in found if each.kind == "retained" and _has_more_references(history, each)]
        lost = [each for each in found if background.has_no_python_owner(each) and not background.has(each)]
        counted = unexplained / seconds_per_run
        as_counted = [each for each in lost if NEARLY_ALL * counted <= each.bytes_per_second <= MOST_IN_BOTH * counted]
        findings = held or _with_one_loss(as_counted[:1], counted, filling_per_second=0)
        diagnosis = replace(diagnosis, verdict="leak", findings=findings)
        return Judgement(diagnosis, self.tools, seconds_per_run, self.suspects)

    def _smallest_leak(self, interval: int) -> int:
        """In bytes over the whole series. One object on one run in ten exceeds it.

        The diagnosis asks NOISE_FACTOR times as much of native memory, which comes to the smallest loss in each run.
        """
        return math.ceil(SMALLEST_LOSS_PER_RUN * interval * (self.count - 1) / native.NOISE_FACTOR)


@isolated()
def write_page(path: Path, result: Result, diagnosis: Diagnosis) -> None:
    from leakhunt.report.html import write_html

    assert result.verdict != "exempt"
    write_html(replace(diagnosis, verdict=result.verdict, findings=[leak.finding for leak in result.leaks]), path)


def is_loss_of_blocks(finding: Finding) -> bool:
    return finding.kind == "native" and finding.identity in (native.LOST, footprint.NATIVE)


def _with_one_loss(findings: list[Finding], counted_per_second: float, filling_per_second: float) -> list[Finding]:
    """Lost blocks and malloc's growth "in no one place" are one leak, and the counters know its size best.

    A lost block still has what its memory held before. Those stale pointers can lend most of the lost blocks to an
    owner in one snapshot and not in the next, so that they seem to grow far slower or faster than malloc's total.
    """
    losses, others = list(filter(is_loss_of_blocks, findings)), list(filterfalse(is_loss_of_blocks, findings))
    if not losses:
        return findings
    rest = counted_per_second - filling_per_second - sum(each.bytes_per_second for each in others if each.is_leak)
    scanned = max(each.bytes_per_second for each in losses)
    # Beside a larger cache that is filling, a small error in that one's rate may take most of the rest.
    rest = max(rest, scanned) if filling_per_second > rest else rest
    loss = replace(
        next((each for each in losses if each.identity == native.LOST), losses[0]),
        identity=native.LOST,
        bytes_per_second=rest if rest > 0 else scanned,
        former_fingerprints=[former for each in losses for former in (each.fingerprint, *each.former_fingerprints)],
    )
    return sorted([loss, *others], key=lambda each: -each.bytes_per_second)


def _worth_a_finding(heap: Heap, suspects: frozenset[int]) -> frozenset[int]:
    """The addresses of the suspects and of all that has no owner. A context's entries are in the nodes under it."""
    snapshot = heap.snapshot
    contexts = np.flatnonzero(snapshot.of_types(CONTEXT) & np.isin(snapshot.address, list(suspects)))
    is_in_a_context = heap.shapes.below(heap.shapes.of[contexts].tolist())[heap.shapes.of]
    is_wanted = (heap.paths.parent_edge >= GARBAGE) | (is_in_a_context & snapshot.of_types("hamt_bitmap_node"))
    return suspects.union(snapshot.address[is_wanted].tolist())


def _has_more_references(history: History, finding: Finding) -> bool:
    """In a single interval, a dict whose entries come and go may be resized, and so seem to grow."""
    shapes = np.unique(history.heap.shapes.of[finding.members])
    first, *_, last = history.by_shape()["references"][:, shapes].sum(axis=1)
    return bool(last > first)


def _by_runs(finding: Finding) -> Finding:
    """Drops the finding's history. That is in seconds of a process's life, which say nothing of repeated code."""
    return replace(finding, evidence=[each for each in finding.evidence if each.topic != "history"])


@isolated()
def shows_growth(diagnosis: Diagnosis, interval: int) -> bool:
    """Whether the snapshots have anything that could be what the counters see, be it harmless or not."""
    (history,) = diagnosis.histories
    gained = np.median(np.diff([census.objects for census in history.censuses]))
    # Half an object for each run is midway between none and one, so the runner's own few do not decide.
    return bool(any(each.is_leak for each in diagnosis.findings) or gained >= interval / 2 or find_filling(history))


@contextmanager
def recorded_series(runner: Runner, suspects: frozenset[int] = frozenset()) -> Iterator[Series]:
    with tempfile.TemporaryFile(prefix="leakhunt-") as spool:
        yield Series(spool, Tools(runner), suspects)
