"""The output of peak: how high memory went, and then top's tables for the highest snapshot."""

from typing import Any

from leakhunt import units
from leakhunt.explain.peak import Peak
from leakhunt.report.tables import Sheet
from leakhunt.report.top import TopReport

# Below this share of the peak, what the snapshot lacks may be as large as its largest holder.
NEAR = 0.8
# An earlier peak is worth a mention if it was this many times as high.
HIGHER = 1.1


def peak_document(peak: Peak, top: TopReport, limit: int | None) -> dict[str, Any]:
    return top.document(limit) | {
        "peak_rss": peak.rss,
        "share_of_peak": peak.share,
        "seconds": _seconds_in(peak),
        "snapshots_taken": peak.instants,
        "longest_pause_ms": peak.longest_pause_ms,
        "file": str(peak.saved) if peak.saved else None,
        "notes": top.notes + _notes(peak),
    }


def peak_sheet(peak: Peak, top: TopReport, limit: int) -> Sheet:
    rss, sheet = peak.snapshot.process.rss, top.sheet(limit)
    title = (
        f"PEAK  RSS {units.size(peak.rss)}. The highest snapshot has {units.size(rss)}, {peak.share:.0%} of that,"
        f" after {units.duration(_seconds_in(peak))}."
    )
    cost = f"{units.counted(peak.instants, 'snapshot')}, longest pause {peak.longest_pause_ms:.0f} ms."
    saved = [f"Saved to {peak.saved}, which `leakhunt top` and `leakhunt why` can open."] if peak.saved else []
    return Sheet(title, [f"{sheet.title}.", cost, *sheet.lead, *_notes(peak), *saved], sheet.tables)


def _seconds_in(peak: Peak) -> float:
    return max(peak.snapshot.process.uptime - peak.readings[0][0], 0)


def _notes(peak: Peak) -> list[str]:
    notes = list(peak.notes)
    if peak.share < NEAR:
        where = "" if peak.pid == peak.snapshot.process.pid else f", in process {peak.pid}"
        missed = units.size(peak.rss - peak.snapshot.process.rss)
        notes.append(f"No snapshot caught the last {missed} of the peak{where}, so its holder may be missing below.")
    if peak.earlier_rss > HIGHER * peak.rss:
        notes.append(f"Before this watch began, RSS had been as high as {units.size(peak.earlier_rss)}.")
    return notes
