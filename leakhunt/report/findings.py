"""A verdict and its findings, as text and as JSON. The gate uses it, so importing it must load no numpy."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from leakhunt import units
from leakhunt.diagnose.finding import CrossCheck, Evidence, Finding
from leakhunt.report.brevity import folded, foremost
from leakhunt.report.stacks import INFERRED, line_details, stacks_document
from leakhunt.report.terminal import print_json, say, say_labelled

if TYPE_CHECKING:
    from leakhunt.diagnose.verdict import Diagnosis

TYPES_IN_JSON = 20
STYLES = {
    "LEAK": "bold red",
    "WASTE": "bold yellow",
    "SUSPECT": "bold yellow",
    "INCONCLUSIVE": "bold yellow",
    "CLEAN": "bold green",
}
# The series is in the JSON. In the text, the heading sums it up.
ONLY_IN_JSON = {"sizes"}
# In bytes. The summary is in whole megabytes, so anything less would show as 0.
SMALLEST_IN_SUMMARY = 500_000


def print_diagnosis(diagnosis: Diagnosis, as_json: bool) -> None:
    if as_json:
        return print_json(document(diagnosis))
    if diagnosis.verdict in ("clean", "inconclusive"):
        say(headline(diagnosis), STYLES[diagnosis.verdict.upper()])
        say()
    for finding in diagnosis.findings:
        _print_finding(diagnosis, finding)
    for note in diagnosis.notes:
        say(note)
    if diagnosis.censuses:
        for line in summary(diagnosis):
            say(line, "dim")
    return None


def document(diagnosis: Diagnosis) -> dict[str, Any]:
    return {
        "verdict": diagnosis.verdict,
        "findings": list(map(finding_document, diagnosis.findings)),
        "snapshots": snapshots_document(diagnosis),
        "notes": diagnosis.notes,
        "findings_left_out": diagnosis.findings_left_out,
        "rss_bytes_per_second": round(diagnosis.rss_rate, 1),
        "explained_share": diagnosis.explained_share,
        "seconds_left": diagnosis.seconds_left,
        "slowest_detectable_bytes_per_second": diagnosis.slowest_detectable,
    }


def snapshots_document(diagnosis: Diagnosis) -> list[dict[str, Any]]:
    return [
        {
            "pid": census.process.pid,
            "objects": census.objects,
            "bytes": census.bytes,
            "rss": census.process.rss,
            "pause_ms": census.process.pause_ms,
            "method": census.process.method,
            "time": census.process.taken,
            "python": census.process.python,
        }
        for census in diagnosis.censuses
    ]


def finding_document(finding: Finding) -> dict[str, Any]:
    return {
        "kind": finding.kind,
        "pid": finding.pid,
        "pids": sorted(finding.pids),
        "path": finding.path,
        "types": [total.name for total in finding.types[:TYPES_IN_JSON]],
        "by_type": [total._asdict() for total in finding.types[:TYPES_IN_JSON]],
        "leads": [lead._asdict() for lead in finding.leads],
        "objects": finding.objects,
        "bytes": finding.bytes,
        "bytes_per_second": round(finding.bytes_per_second, 1),
        "trend": finding.trend,
        "suspect": finding.is_suspect,
        "source": str(finding.source) if finding.source else None,
        "source_text": finding.source_text,
        **stacks_document(finding),
        "cause": finding.advice.cause,
        "fix": finding.advice.fix,
        "evidence": [evidence._asdict() for evidence in finding.evidence],
        "check": _check_document(finding.cross_check) if finding.cross_check else None,
        "fingerprint": finding.fingerprint,
    }


def _check_document(check: CrossCheck) -> dict[str, Any]:
    real = check.real._asdict() if check.real else None
    return {"model": check.model._asdict(), "real": real, "doubtful": check.agrees is False}


def headline(diagnosis: Diagnosis) -> str:
    if diagnosis.verdict == "inconclusive" or not diagnosis.slowest_detectable:
        return "INCONCLUSIVE" + ("  What follows are suspects, not proven leaks." if diagnosis.findings else "")
    return (
        f"CLEAN  No leak was found. A leak slower than {units.rate(diagnosis.slowest_detectable)},"
        " one in rare bursts, or one that is small beside its holder's ups and downs, would need a longer hunt."
    )


def _print_finding(diagnosis: Diagnosis, finding: Finding) -> None:
    word, rest = heading(diagnosis, finding)
    say(f"{word}  {rest}", STYLES[word])
    say()
    if finding.path:
        say(f"  {folded(finding.path, finding.identity)}", "bold")
    say(f"  {contents(finding)}")
    for label, text in details(finding):
        say_labelled(label, text)
    say()


def word_for(finding: Finding) -> str:
    return "SUSPECT" if finding.is_suspect else "LEAK" if finding.is_leak else "WASTE"


def heading(diagnosis: Diagnosis, finding: Finding) -> tuple[str, str]:
    process = diagnosis.process(finding.pid)
    pids = ",".join(f" {pid}" for pid in finding.pids if pid)
    speed = f"+{units.rate(finding.bytes_per_second)}, " if finding.bytes_per_second else ""
    return word_for(finding), f"{speed}{finding.trend}    {finding.kind} in {process.name}{pids}, {process.interpreter}"


def details(finding: Finding) -> list[tuple[str, str]]:
    """Labels and their texts, for a hunt's report and for the page."""
    lines = [*line_details(finding, "grows at" if finding.kind == "retained" else "made at"), *_advice(finding)]
    for each in _shown_evidence(finding):
        lines.append((each.topic, each.text + INFERRED if each.basis == "inferred" else each.text))
    return lines


def brief_details(finding: Finding) -> list[tuple[str, str]]:
    """The same with its contents, worded for a test's failure and the reports of CI."""
    types = ", ".join(f"{objects:,} {name}" for name, objects in foremost(finding))
    lines = [("holds", _size_with(finding, types)), *line_details(finding, "grows at")]
    return lines + _advice(finding) + [(each.topic, each.text) for each in _shown_evidence(finding)]


def _advice(finding: Finding) -> list[tuple[str, str]]:
    return [("cause", finding.advice.cause), ("fix", finding.advice.fix)]


def _shown_evidence(finding: Finding) -> list[Evidence]:
    shown = [each for each in finding.evidence if each.topic not in ONLY_IN_JSON]
    return [each._replace(text=folded(each.text)) if each.topic == "also in" else each for each in shown]


def _size_with(finding: Finding, types: str) -> str:
    return units.size(finding.bytes) + _across(len(finding.pids)) + (f": {types}" if types else "")


def _across(processes: int) -> str:
    """What follows a figure that is a sum."""
    return f" in {processes} processes" if processes > 1 else ""


def contents(finding: Finding) -> str:
    shown = [f"{objects:,} x {name}" for name, objects in foremost(finding)]
    others = finding.objects - sum(objects for _, objects in foremost(finding))
    listed = ", ".join(shown + ([f"{others:,} more"] if others and shown else []))
    if finding.kind == "fragmentation":
        free = f"{units.size(finding.bytes)} free{_across(len(finding.pids))}"
        return free + (f", pinned by {listed}" if listed else "")
    return _size_with(finding, listed)


def summary(diagnosis: Diagnosis) -> Iterator[str]:
    from leakhunt.diagnose import footprint

    groups = {
        "objects": [footprint.OBJECTS],
        "garbage": [footprint.GARBAGE],
        "native in use": [footprint.NATIVE, footprint.OTHER, footprint.STACKS],
        "allocator free": [footprint.PYMALLOC_FREE, footprint.MIMALLOC_FREE, footprint.MALLOC_FREE],
        "code and files": [footprint.FILES],
        "shared": [footprint.SHARED],
    }
    processes = [census.process for census in diagnosis.censuses]
    latest = {census.process.pid: census.footprint for census in diagnosis.censuses}.values()
    parts = {name: sum(each[row] for each in latest for row in rows) for name, rows in groups.items()}
    parts["unexplained"] = sum(each.unexplained for each in latest)
    listed = ", ".join(
        f"{name} {size / 1e6:,.0f} MB" for name, size in parts.items() if abs(size) > SMALLEST_IN_SUMMARY
    )
    is_measured = not processes[-1].runtime
    if is_measured:
        yield f"RSS {sum(each.rss for each in latest) / 1e6:,.0f} MB{_across(len(latest))}: {listed}"
    if diagnosis.explained_share is not None and diagnosis.findings:
        yield f"RSS grows by {units.rate(diagnosis.rss_rate)}, of which this explains {diagnosis.explained_share:.0%}."
    elif diagnosis.rss_rate > 0:
        yield f"RSS grows by {units.rate(diagnosis.rss_rate)}."
    if diagnosis.findings_left_out:
        yield f"{units.counted(diagnosis.findings_left_out, 'smaller finding')} left out."
    if diagnosis.seconds_left is not None:
        limit = processes[-1].memory_limit
        what = f"the limit of {units.size(limit)} is reached" if limit else "the machine's memory runs out"
        yield f"At this rate {what} in {units.duration(diagnosis.seconds_left)}."
    across = f" of {len(latest)} processes" if len(latest) > 1 else ""
    span, pause = processes[-1].uptime - processes[0].uptime, max(process.pause_ms for process in processes)
    methods = " and ".join(sorted({process.method for process in processes} & {"copy", "clone"}))
    paused = f", by {methods}, longest pause {pause:.0f} ms" if methods and is_measured else ""
    yield f"{units.counted(len(processes), 'snapshot')}{across} in {units.duration(span)}{paused}"
