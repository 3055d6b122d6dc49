"""The same leak in several workers is one finding. Each of its figures is a total, or says whose it is."""

import re
from collections import Counter
from dataclasses import replace

from leakhunt import units
from leakhunt.diagnose.finding import CrossCheck, Evidence, Figures, Finding
from leakhunt.heap.graph.holders import TypeTotal

# Evidence on these topics has figures of one process. The rest names lines of code, which the workers share.
WITH_FIGURES = {"sizes", "history", "checked", "survivors", "with it", "threads", "also in"}
A_SIZE = re.compile(r"\d [kMG]?B\b")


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
    first = next((finding for finding in same if finding.stacks), same[0])  # only a few workers are watched
    cause = first.advice.cause
    return replace(
        first,
        types=sorted(totals.values(), key=lambda total: -total.bytes),
        leads=[lead._replace(objects=counts[lead.name]) for lead in same[0].leads],
        objects=sum(finding.objects for finding in same),
        bytes=sum(finding.bytes for finding in same),
        bytes_per_second=sum(finding.bytes_per_second for finding in same),
        advice=first.advice._replace(cause=_in_process(cause, first.pid) if A_SIZE.search(cause) else cause),
        evidence=_evidence(first, same),
        cross_check=_total_check(same),
        other_pids=sorted({finding.pid for finding in same} - {first.pid}),
    )


def _evidence(first: Finding, same: list[Finding]) -> list[Evidence]:
    """The shares, the evidence of the first process, any check that failed in another, and the total of the checks."""
    shares = ", ".join(f"{units.size(finding.bytes)} in {finding.pid}" for finding in same)
    doubtful = [each for each in same if each is not first and each.cross_check and each.cross_check.agrees is False]
    evidence = [Evidence("measured", "processes", shares), *_attributed(first)]
    evidence += [each for finding in doubtful for each in _attributed(finding) if each.topic == "checked"]
    if check := _total_check(same):
        checked = sum(each.cross_check is not None for each in same)
        where = (
            f"the {checked} processes together" if checked == len(same) else f"{checked} of the {len(same)} processes"
        )
        who = "the real collector" if check.real else "the model"
        text = f"In {where}, {who} frees {units.size((check.real or check.model).bytes)}."
        evidence.append(Evidence("measured" if check.real else "modelled", "checked", text))
    return evidence


def _attributed(finding: Finding) -> list[Evidence]:
    return [
        each._replace(text=_in_process(each.text, finding.pid)) if each.topic in WITH_FIGURES else each
        for each in finding.evidence
    ]


def _in_process(text: str, pid: int) -> str:
    """A sentence starts with its process. A path or a list ends with it."""
    return f"In process {pid}: {text}" if text.endswith(".") else f"{text} in process {pid}"


def _total_check(same: list[Finding]) -> CrossCheck | None:
    """Over the processes that were checked. It has real figures only if each of them has."""
    if not (checks := [each.cross_check for each in same if each.cross_check]):
        return None
    real = [each.real for each in checks if each.real]
    is_all_real = len(real) == len(checks)
    agrees = False if any(each.agrees is False for each in checks) else is_all_real or None
    return CrossCheck(_total([each.model for each in checks]), _total(real) if is_all_real else None, agrees)


def _total(figures: list[Figures]) -> Figures:
    return Figures(*map(sum, zip(*figures, strict=True)))
