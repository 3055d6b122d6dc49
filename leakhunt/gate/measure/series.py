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
from leakhunt.capture.linux.sources import read_source
from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.blame.quoting import quote
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.search import find_filling
from leakhunt.diagnose.kinds import native
from leakhunt.diagnose.kinds.survey import FINDING_LIMIT
from leakhunt.diagnose.verdict import Diagnosis, Investigation, Verdict
from leakhunt.gate.measure.isolation import isolated
from leakhunt.gate.measure.ownership import Ownership
from leakhunt.gate.output import Leak, Result
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.snapshot import COLUMNS, ROOT, Collector, Process, Snapshot
from leakhunt.report.findings import document

# In bytes. The smallest block has 16, and stale pointers give up to a quarter of the lost ones an owner.
SMALLEST_LOSS_PER_RUN = 12


@dataclass
class Series:
    """Snapshots wait in a file, and are analysed only after the last, so that none of them holds another."""

    spool: IO[bytes]
    count: int = 0
    counted_per_run: int = 0  # the bytes that each run of the last interval kept, by the allocators' counters

    @isolated()
    def take(self) -> None:
        """heap.file would spend longer on compressing a snapshot than it takes to capture one."""
        snapshot = take_snapshot(os.getpid())
        self.spool.write(json.dumps([asdict(snapshot.process), asdict(snapshot.collector)]).encode() + b"\n")
        for name in COLUMNS:
            np.save(self.spool, getattr(snapshot, name), allow_pickle=False)
        self.count += 1

    def _read_next(self, uptime: float) -> Snapshot:
        process, collector = json.loads(self.spool.readline())
        columns = {name: np.load(self.spool) for name in COLUMNS}
        return Snapshot(Process(**process | {"uptime": uptime}), Collector(**collector), **columns)

    def investigate(self, interval: float, smallest_leak: int) -> tuple[Investigation, History]:
        """Runs take the place of seconds, so the findings' rates are bytes per run."""
        investigation = Investigation(smallest_leak=smallest_leak)
        self.spool.seek(0)
        for number in range(self.count):
            investigation.add(self._read_next(uptime=number * interval))
        (history,) = investigation.histories.values()
        return investigation, history

    def _diagnose(self, interval: int, seconds_per_run: float = 1) -> tuple[Diagnosis, Heap]:
        # The diagnosis asks NOISE_FACTOR times as much of native memory. One object on one run in ten is over this too.
        smallest_leak = math.ceil(SMALLEST_LOSS_PER_RUN * interval * (self.count - 1) / native.NOISE_FACTOR)
        investigation, history = self.investigate(interval * seconds_per_run, smallest_leak)
        diagnosis = investigation.conclude()
        if self.counted_per_run and not _shows_growth(diagnosis, history, interval):
            lost = native.counted(history, self.counted_per_run / seconds_per_run)
            diagnosis = replace(diagnosis, verdict="leak", findings=[lost])
        return diagnosis, history.heap

    @isolated()
    def judge(self, subject: str, names: dict[int, str], interval: int, seconds_per_run: float) -> Result:
        diagnosis, heap = self._diagnose(interval)
        findings = Ownership(heap, names).of_the_code(diagnosis.findings)
        result = Result(subject, "leak" if findings else "clean", snapshots=document(diagnosis)["snapshots"])
        result.leaks = leaks(diagnosis, heap, findings, seconds_per_run)
        if not findings and diagnosis.verdict == "inconclusive":
            result.verdict, result.reason = "inconclusive", "memory grows, and no object explains it"
            result.is_error = True
        if not findings and len(diagnosis.findings) >= FINDING_LIMIT:
            result.verdict, result.reason = "inconclusive", "the test tools keep so much that a leak could hide in it"
        return result

    @isolated()
    def write_page(
        self, path: Path, result: Result, names: dict[int, str], interval: int, seconds_per_run: float
    ) -> None:
        """The page has the result's verdict, and time on its axis."""
        from leakhunt.report.html import write_html

        diagnosis, heap = self._diagnose(interval, seconds_per_run)
        findings = Ownership(heap, names).of_the_code(diagnosis.findings) if result.leaks else []
        verdict: Verdict = "leak" if findings else "clean" if result.is_checked else "inconclusive"
        write_html(replace(diagnosis, verdict=verdict, findings=findings), path)


def _shows_growth(diagnosis: Diagnosis, history: History, interval: int) -> bool:
    """Whether the snapshots have anything that could be what the counters see, be it harmless or not."""
    gained = np.median(np.diff([census.objects for census in history.censuses]))
    # Half an object for each run is midway between none and one, so the runner's own few do not decide.
    return bool(any(each.is_leak for each in diagnosis.findings) or gained >= interval / 2 or find_filling(history))


@contextmanager
def recorded_series() -> Iterator[Series]:
    with tempfile.TemporaryFile(prefix="leakhunt-") as spool:
        yield Series(spool)


def leaks(diagnosis: Diagnosis, heap: Heap, findings: list[Finding], seconds_per_run: float) -> list[Leak]:
    timed = [
        replace(
            finding,
            bytes_per_second=finding.bytes_per_second / seconds_per_run,
            source_text=_quoted(heap, finding),
        )
        for finding in findings
    ]
    return [
        Leak(
            finding.identity,
            round(finding.bytes_per_second),
            described,
            int(heap.snapshot.address[first_holder(finding)]),
        )
        for finding, described in zip(findings, document(replace(diagnosis, findings=timed))["findings"], strict=True)
    ]


def _quoted(heap: Heap, finding: Finding) -> str | None:
    text = read_source(heap.snapshot.process, finding.source.filename) if finding.source else None
    return quote(LoadedCode(heap), finding.source, text) if text and finding.source else None


def first_holder(finding: Finding) -> int:
    return int(finding.holders[0]) if finding.holders is not None and len(finding.holders) else ROOT
