"""What a page with no verdict shows, as JSON: a command's own tables, and the sections of each heap."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from leakhunt.diagnose.growth.history import Census
from leakhunt.diagnose.growth.ledger import Ledger, measure_shapes
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.analysis import Heap
from leakhunt.report.html.sections import LONGEST_PATH, PROCESS_LIMIT, Subject, sections
from leakhunt.report.names import printable
from leakhunt.report.tables import Sheet, Table

# A table that is longer says how many rows it leaves out.
ROW_LIMIT = 1000
# The curve keeps the lowest and highest reading of this many stretches: about one for every two pixels.
STRETCH_LIMIT = 500


@dataclass(frozen=True)
class LabelledHeap:
    label: str  # what the menu and the sections call it
    heap: Heap
    # Paths that the tables print, each with its object's row. They become links, and the flame graph keeps their bars.
    paths: Mapping[str, int] = field(default_factory=dict)
    earlier: Heap | None = None  # the flame graph's colours show the change since this one


class RssCurve(NamedTuple):
    readings: Sequence[tuple[float, int]]  # seconds and bytes, in order of time
    marked: float  # in the same seconds
    mark: str = "snapshot"  # what happened then


def overview(sheet: Sheet, heaps: Sequence[LabelledHeap], rss: RssCurve | None) -> dict[str, Any]:
    shown = heaps[:PROCESS_LIMIT]
    return {
        "title": printable(sheet.title),
        "lead": list(map(printable, sheet.lead)),
        "curve": _curve(rss) if rss and len(rss.readings) else None,
        "tables": list(map(_table, sheet.tables)),
        "processes": [sections(_subject(each), len(shown)) for each in shown],
        "processesLeftOut": len(heaps) - len(shown),
    }


def _subject(labelled: LabelledHeap) -> Subject:
    heap, earlier = labelled.heap, labelled.earlier
    named = {path: int(heap.shapes.of[obj]) for path, obj in labelled.paths.items()}
    changes = Ledger(measure_shapes(earlier)).with_latest(measure_shapes(heap)).bytes_gained() if earlier else None
    return Subject(labelled.label, heap, Census(heap), changes, named)


def _table(table: Table) -> dict[str, Any]:
    rows = table.rows[:ROW_LIMIT]
    return {
        "caption": printable(table.caption),
        "headings": list(map(printable, table.headings)),
        "isText": [all(isinstance(cell, str) for cell in column) for column in zip(*rows, strict=True)],
        "rows": [[printable(str(cell), LONGEST_PATH) for cell in row] for row in rows],
        "rowsLeftOut": len(table.rows) - len(rows),
    }


def _curve(rss: RssCurve) -> dict[str, Any]:
    seconds, sizes = np.array(rss.readings, float).T
    stretches = np.array_split(np.arange(len(sizes)), min(STRETCH_LIMIT, len(sizes)))
    extremes = [each[pick(sizes[each])] for each in stretches for pick in (np.argmin, np.argmax)]
    kept = distinct([0, *extremes, len(sizes) - 1])
    return {
        "seconds": (seconds[kept] - seconds[0]).round(3).tolist(),
        "values": sizes[kept].astype(int).tolist(),
        "marked": round(rss.marked - seconds[0], 3),
        "mark": printable(rss.mark),
    }
