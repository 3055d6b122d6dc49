"""The measured part of a finding, which is the same for every kind."""

from typing import TypedDict

from leakhunt import units
from leakhunt.diagnose.finding import Evidence
from leakhunt.diagnose.growth.history import History
from leakhunt.heap.graph.holders import TypeTotal, type_totals
from leakhunt.heap.snapshot import Array

SIZES_SHOWN = 8


class Measured(TypedDict):
    """Fields of a Finding."""

    pid: int
    types: list[TypeTotal]
    objects: int
    bytes: int
    bytes_per_second: float
    trend: str


def measured(history: History, series: Array, members: Array | None = None) -> Measured:
    """`series` has its bytes in each snapshot, and `members` its objects in the latest, if it has any."""
    snapshot = history.heap.snapshot
    types = [] if members is None else type_totals(snapshot, members)
    return Measured(
        pid=history.pid,
        types=types,
        objects=sum(total.objects for total in types),
        bytes=int(series[-1] if members is None else snapshot.size[members].sum()),
        bytes_per_second=max(float(history.timeline.rate(series)), 0.0),
        trend=history.timeline.describe(series),
    )


def sizes(series: Array) -> Evidence:
    return Evidence("measured", "sizes", ", ".join(map(units.size, series[-SIZES_SHOWN:])))
