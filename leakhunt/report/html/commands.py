"""The pages of top, diff and peak."""

from pathlib import Path

import numpy as np

from leakhunt.explain.difference import Difference
from leakhunt.explain.peak import Peak
from leakhunt.explain.top import Row
from leakhunt.heap.graph.analysis import Heap
from leakhunt.report.html import LabelledHeap, RssCurve, write_overview
from leakhunt.report.tables import Sheet


def write_top(path: Path, sheet: Sheet, heaps: list[Heap], rows: list[Row]) -> None:
    """The page opens on the process that has the largest holder."""
    first = rows[0].pids[0] if rows else None
    heaps = sorted(heaps, key=lambda heap: heap.snapshot.process.pid != first)
    write_overview(path, sheet, [_with_rows(heap, rows) for heap in heaps])


def write_peak(path: Path, sheet: Sheet, heap: Heap, rows: list[Row], peak: Peak) -> None:
    curve = RssCurve(peak.readings, heap.snapshot.process.uptime, "highest snapshot")
    write_overview(path, sheet, [_with_rows(heap, rows)], curve)


def write_difference(path: Path, sheet: Sheet, before: Heap, after: Heap, found: Difference) -> None:
    in_before, in_after = found.examples
    heaps = [
        LabelledHeap(f"B: {_label(after)}", after, in_after, before),
        LabelledHeap(f"A: {_label(before)}", before, in_before),
    ]
    write_overview(path, sheet, heaps)


def _with_rows(heap: Heap, rows: list[Row]) -> LabelledHeap:
    snapshot = heap.snapshot
    own = [row for row in reversed(rows) if row.pids[0] == snapshot.process.pid]
    return LabelledHeap(_label(heap), heap, {row.path: int(np.argmax(snapshot.address == row.address)) for row in own})


def _label(heap: Heap) -> str:
    return f"{heap.snapshot.process.name} {heap.snapshot.process.pid}"
