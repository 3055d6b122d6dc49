"""The same leak in several workers is one finding."""

from collections import Counter
from dataclasses import replace

from leakhunt import units
from leakhunt.diagnose.finding import Evidence, Finding
from leakhunt.heap.graph.holders import TypeTotal


def merged(findings: list[Finding]) -> list[Finding]:
    """Most serious first."""
    by_fingerprint: dict[str, list[Finding]] = {}
    for finding in sorted(findings, key=seriousness):
        by_fingerprint.setdefault(finding.fingerprint, []).append(finding)
    return sorted((_add_up(same) if len(same) > 1 else same[0] for same in by_fingerprint.values()), key=seriousness)


def seriousness(finding: Finding) -> tuple[bool, float, int]:
    return not finding.is_leak, -finding.bytes_per_second, -finding.bytes


def _add_up(same: list[Finding]) -> Finding:
    totals: dict[str, TypeTotal] = {}
    for name, objects, size in (total for finding in same for total in finding.types):
        before = totals.get(name, TypeTotal(name, 0, 0))
        totals[name] = TypeTotal(name, before.objects + objects, before.bytes + size)
    counts: Counter[str] = Counter()
    for lead in (lead for finding in same for lead in finding.leads):
        counts[lead.name] += lead.objects
    shares = ", ".join(f"{units.size(finding.bytes)} in {finding.pid}" for finding in same)
    first = next((finding for finding in same if finding.stacks), same[0])  # only a few workers are watched
    return replace(
        first,
        types=sorted(totals.values(), key=lambda total: -total.bytes),
        leads=[lead._replace(objects=counts[lead.name]) for lead in same[0].leads],
        objects=sum(finding.objects for finding in same),
        bytes=sum(finding.bytes for finding in same),
        bytes_per_second=sum(finding.bytes_per_second for finding in same),
        evidence=[*first.evidence, Evidence("measured", "processes", shares)],
        other_pids=sorted({finding.pid for finding in same} - {first.pid}),
    )
