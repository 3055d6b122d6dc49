"""Snapshots of this process between runs of the code, and what hunt's diagnosis makes of them."""

import json
import math
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np

from leakhunt.capture.attach import take_snapshot
from leakhunt.diagnose import footprint
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.search import find_filling
from leakhunt.diagnose.kinds import native
from leakhunt.diagnose.kinds.survey import FINDING_LIMIT
from leakhunt.diagnose.verdict import Diagnosis, Investigation
from leakhunt.gate.measure.isolation import isolated
from leakhunt.gate.measure.ownership import Ownership, first_holder
from leakhunt.gate.results import Leak, Result
from leakhunt.heap.snapshot import COLUMNS, Collector, Process, Snapshot
from leakhunt.hunt.origins import with_origins
from leakhunt.report.findings import snapshots_document

# In bytes. The smallest block has 16, and stale pointers give up to a quarter of the lost ones an owner.
SMALLEST_LOSS_PER_RUN = 12
SPOOLED = (*COLUMNS, "integers")


@dataclass
class Series:
    """Snapshots wait in a file, and are analysed only after the last, so that none of them holds another."""

    spool: IO[bytes]
    count: int = 0
    last_uptime: float = 0
    counted_per_run: int = 0  # the bytes that each run of the last interval kept, by the allocators' counters

    @isolated()
    def take(self) -> None:
        """heap.file would spend longer on compressing a snapshot than it takes to capture one."""
        snapshot = take_snapshot(os.getpid())
        self.spool.write(json.dumps([asdict(snapshot.process), asdict(snapshot.collector)]).encode() + b"\n")
        for name in SPOOLED:
            np.save(self.spool, getattr(snapshot, name), allow_pickle=False)
        self.count += 1
        self.last_uptime = snapshot.process.uptime

    def _read_next(self, uptime: float) -> Snapshot:
        process, collector = json.loads(self.spool.readline())
        columns = {name: np.load(self.spool) for name in SPOOLED}
        return Snapshot(Process(**process | {"uptime": uptime}), Collector(**collector), **columns)

    def investigate(self, seconds_apart: float, smallest_leak: int) -> tuple[Investigation, History]:
        """Time counts only while the code runs, so the snapshots are evenly spaced however long each took.

        The last keeps its true time, which tells whether a source file has changed since the process began.
        """
        investigation = Investigation(smallest_leak=smallest_leak, surely_grows=True)
        self.spool.seek(0)
        for intervals_left in reversed(range(self.count)):
            investigation.add(self._read_next(uptime=self.last_uptime - intervals_left * seconds_apart))
        (history,) = investigation.histories.values()
        return investigation, history

    def _diagnose(self, interval: int, seconds_per_run: float) -> Diagnosis:
        runs = interval * (self.count - 1)
        # Native memory must grow NOISE_FACTOR times as much as this. An object kept on one run in ten exceeds it too.
        smallest_leak = math.ceil(SMALLEST_LOSS_PER_RUN * runs / native.NOISE_FACTOR)
        investigation, history = self.investigate(interval * seconds_per_run, smallest_leak)
        diagnosis = investigation.conclude()
        diagnosis = replace(
            diagnosis, findings=_with_one_loss(diagnosis.findings, self.counted_per_run / seconds_per_run)
        )
        if self.counted_per_run and not _shows_growth(diagnosis, history, interval):
            lost = native.counted(history, self.counted_per_run / seconds_per_run)
            return replace(diagnosis, verdict="leak", findings=[lost])
        return diagnosis

    @isolated()
    def judge(
        self, subject: str, names: dict[int, str], interval: int, seconds_per_run: float
    ) -> tuple[Result, Diagnosis]:
        """The result, and the diagnosis of the code's own leaks that it is made from. `interval` is in runs."""
        whole = self._diagnose(interval, seconds_per_run)
        ownership = Ownership(whole.histories[0].heap, names, seconds_per_run)
        claimed = ownership.of_the_code(whole.findings)
        own = with_origins(replace(whole, findings=[_by_runs(each) for each in claimed if not each.is_suspect]))
        result = Result(subject, "clean", leaks=leaks(own, seconds_per_run), snapshots=snapshots_document(own))
        for leak, finding in zip(result.leaks, own.findings, strict=True):
            leak.series_needed = ownership.series_needed(finding)
        if result.leaks:
            result.verdict = "leak"
            return result, own
        # A doubt about what the tools keep is none about the code.
        if whole.verdict == "inconclusive" and (claimed or not any(each.is_leak for each in whole.findings)):
            result.verdict, result.reason = "inconclusive", "memory grows, and no object explains it"
            result.is_error = True
        if len(whole.findings) >= FINDING_LIMIT:
            result.verdict, result.reason = "inconclusive", "the test tools keep so much that a leak could hide in it"
        return result, own


@isolated()
def write_page(path: Path, result: Result, diagnosis: Diagnosis) -> None:
    """The result decides: if the counters found the code clean, what the snapshots alone show is left out."""
    from leakhunt.report.html import write_html

    assert result.verdict != "exempt"
    write_html(replace(diagnosis, verdict=result.verdict, findings=diagnosis.findings if result.leaks else []), path)


def _with_one_loss(findings: list[Finding], counted_per_second: float) -> list[Finding]:
    """Lost blocks and malloc's growth "in no one place" are one leak, and the counters know its size best.

    A lost block still has what its memory held before. Those stale pointers can lend most of the lost blocks to an
    owner in one snapshot and not in the next, so that they seem to grow far slower or faster than malloc's total.
    """
    losses = [each for each in findings if each.kind == "native" and each.identity in (native.LOST, footprint.NATIVE)]
    others = [each for each in findings if all(each is not loss for loss in losses)]
    if not losses:
        return findings
    rest = counted_per_second - sum(each.bytes_per_second for each in others if each.is_leak)
    loss = replace(
        next((each for each in losses if each.identity == native.LOST), losses[0]),
        identity=native.LOST,
        bytes_per_second=rest if rest > 0 else max(each.bytes_per_second for each in losses),
        former_fingerprints=[former for each in losses for former in (each.fingerprint, *each.former_fingerprints)],
    )
    return sorted([loss, *others], key=lambda each: -each.bytes_per_second)


def _by_runs(finding: Finding) -> Finding:
    """Its history is in seconds of a process's life, which say nothing of code that is run again and again."""
    return replace(finding, evidence=[each for each in finding.evidence if each.topic != "history"])


def _shows_growth(diagnosis: Diagnosis, history: History, interval: int) -> bool:
    """Whether the snapshots have anything that could be what the counters see, be it harmless or not."""
    gained = np.median(np.diff([census.objects for census in history.censuses]))
    # Half an object for each run is midway between none and one, so the runner's own few do not decide.
    return bool(any(each.is_leak for each in diagnosis.findings) or gained >= interval / 2 or find_filling(history))


@contextmanager
def recorded_series() -> Iterator[Series]:
    with tempfile.TemporaryFile(prefix="leakhunt-") as spool:
        yield Series(spool)


def leaks(diagnosis: Diagnosis, seconds_per_run: float) -> list[Leak]:
    addresses = diagnosis.histories[0].heap.snapshot.address
    return [
        Leak(
            finding.without_heap(),
            round(finding.bytes_per_second * seconds_per_run),
            int(addresses[first_holder(finding)]),
        )
        for finding in diagnosis.findings
    ]
