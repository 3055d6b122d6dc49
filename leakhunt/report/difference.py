"""The output of diff."""

from typing import Any

from leakhunt import units
from leakhunt.explain.difference import Change, Difference
from leakhunt.report.listings import Totals
from leakhunt.report.tables import Columns, Count, Sheet, Size, Table, table_of


def difference_document(found: Difference, limit: int | None) -> dict[str, Any]:
    def figures(change: Change) -> dict[str, int]:
        return {
            "count": change.objects,
            "bytes": change.bytes,
            "bytes_before": change.before.bytes,
            "bytes_after": change.after.bytes,
        }

    before, after = Totals.of(found.before), Totals.of(found.after)
    return {
        "before": before.document(),
        "after": after.document(),
        "objects": after.objects - before.objects,
        "bytes": after.bytes - before.bytes,
        "rss": after.process.rss - before.process.rss,
        "types": [{"name": each.name, **figures(each)} for each in found.types[:limit]],
        "holders": [{"path": each.name, **figures(each)} for each in found.holders],
        "holders_left_out": found.holders_left_out,
    }


def difference_sheet(found: Difference, limit: int) -> Sheet:
    before, after = Totals.of(found.before), Totals.of(found.after)
    title = f"{Count(after.objects - before.objects, True)} objects, {Size(after.bytes - before.bytes, True)}"
    if before.process.rss and after.process.rss:
        title += f", RSS {Size(after.process.rss - before.process.rss, True)}"
    lead = [f"A is {before}.", f"B is {after}.", *_on_time(before, after)]
    if not (found.holders or found.types):
        lead.append("No holder and no type differs.")
    tables = [
        _table("Holder", found.holders, len(found.holders) + found.holders_left_out),
        _table("Type", found.types[:limit], len(found.types)),
    ]
    return Sheet(f"From A to B: {title}", lead, [each for each in tables if each.rows])


def _on_time(before: Totals, after: Totals) -> list[str]:
    if before.process.identity != after.process.identity or not (seconds := after.process.taken - before.process.taken):
        return []
    return [f"B is {units.duration(abs(seconds))} {'later' if seconds > 0 else 'earlier'}."]


def _table(noun: str, changes: list[Change], changed: int) -> Table:
    columns: Columns = {
        "Change": [Size(each.bytes, True) for each in changes],
        "Objects": [Count(each.objects, True) for each in changes],
        "In A": [Size(each.before.bytes) for each in changes],
        "In B": [Size(each.after.bytes) for each in changes],
        noun: [each.name for each in changes],
    }
    part = f": the {len(changes)} largest of {changed:,} changes" if changed > len(changes) else ""
    return table_of(f"By {noun.lower()}{part}", columns)
