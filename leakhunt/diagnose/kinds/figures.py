"""The measured part of a finding, which is the same for every kind."""

from dataclasses import replace
from typing import TypedDict

from leakhunt import units
from leakhunt.diagnose.finding import Evidence, Lead
from leakhunt.diagnose.growth.growth import Growth
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.kinds.leads import leads_among
from leakhunt.diagnose.standing import Standing
from leakhunt.heap.graph.holders import TypeTotal, type_totals
from leakhunt.heap.snapshot import Array

SIZES_SHOWN = 8
# Of a process's age, the rest goes on start-up and on lighter load.
AS_OLD = 0.7


class Measured(TypedDict):
    """Fields of a Finding."""

    pid: int
    types: list[TypeTotal]
    leads: list[Lead]
    objects: int
    bytes: int
    bytes_per_second: float
    trend: str
    standing: Standing


def measured(history: History, series: Array, members: Array | None = None) -> Measured:
    """`series` has its bytes in each snapshot, and `members` its objects in the latest, if it has any."""
    snapshot = history.heap.snapshot
    types = [] if members is None else type_totals(snapshot, members)
    return Measured(
        pid=history.pid,
        types=types,
        leads=[] if members is None else leads_among(history.heap, members),
        objects=sum(total.objects for total in types),
        bytes=int(series[-1] if members is None else snapshot.size[members].sum()),
        bytes_per_second=max(float(history.timeline.rate(series)), 0.0),
        trend=history.timeline.describe(series),
        standing=Standing(int(history.timeline.standing(series, replace(history.context, is_keyed=False)))),
    )


def sizes(series: Array) -> Evidence:
    return Evidence("measured", "sizes", ", ".join(map(units.size, series[-SIZES_SHOWN:])))


def measured_growth(history: History, growths: list[Growth], series: Array, members: Array) -> Measured:
    """For holders of the same objects, the first of which speaks for all."""
    figures, lengths = measured(history, series, members), growths[0].lengths
    figures["standing"], figures["bytes_per_second"] = growths[0].standing, sum(each.rate for each in growths)
    if lengths:
        figures["trend"] = f"grew in {lengths.rises} of {lengths.windows} intervals"
    return figures


def past_of(history: History, growth: Growth, figures: Measured) -> Evidence:
    """What came and went while it was watched, and for how long it has been filling."""
    if lengths := growth.lengths:
        removed = f"{lengths.removed:,}" if lengths.removed else "none"
        seen = f"{lengths.added:,} added and {removed} removed in {units.duration(lengths.seconds)}."
    else:
        gain = units.counted(growth.gained, "item") if growth.gained > 0 else units.size(growth.bytes_gained)
        seen = f"It gained {gain} in {units.duration(history.timeline.span)}."
    filling = figures["bytes"] / max(figures["bytes_per_second"], 1e-9)
    if not history.heap.snapshot.process.was_running or filling < AS_OLD * history.age:
        return Evidence(
            "measured", "history", f"{seen} At this rate it has been filling for {units.duration(filling)}."
        )
    began = f"the process began, {units.duration(history.age)} ago"
    return Evidence("measured", "history", f"{seen} At this rate it has been filling since {began}.")
