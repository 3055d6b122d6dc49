"""The results of checks, as text, JSON, JUnit XML, Markdown and GitHub annotations."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

from leakhunt import units
from leakhunt.gate.results import Budget, Leak, Result
from leakhunt.gate.summary import HEADINGS, SharedLeak, by_leak
from leakhunt.report.brevity import folded
from leakhunt.report.findings import brief_details, finding_document
from leakhunt.report.names import printable

BASELINE_STATUSES = ("new", "grown", "known")
# GitHub drops a summary of over 1 MB.
MARKDOWN_ROWS = 200


def headline(leak: Leak) -> str:
    word = leak.status.upper() + (" LEAK" if leak.status in BASELINE_STATUSES else "")
    return printable(f"{word}  +{units.size(leak.bytes_per_run)} per run in {folded(leak.path, leak.holder)}")


def _describe_leak(leak: Leak) -> str:
    rows = [
        *brief_details(leak.finding),
        ("baseline" if leak.status in BASELINE_STATUSES else "because", leak.remark),
        ("id", f"{leak.fingerprint} ({leak.kind})"),
    ]
    return "\n".join([headline(leak), *(printable(f"  {label:<11}{text}") for label, text in rows if text)])


def _describe_budget(budget: Budget) -> str:
    word = "OVER BUDGET" if budget.fails else "WITHIN BUDGET"
    return f"{word}  {budget.name} memory is {units.size(budget.bytes)}, and the budget {units.size(budget.limit)}"


def describe(result: Result) -> str:
    # pytest's summary quotes only the first line, which must say why the test fails.
    parts = list(map(_describe_leak, sorted(result.leaks, key=lambda leak: not leak.fails)))
    if result.verdict == "clean":
        runs = units.counted(result.runs, "run")
        parts.append(f"CLEAN  Nothing kept growing in {runs}. A rarer leak, or a large buffer filling, needs more.")
    if not result.is_checked:
        parts.append(printable(f"NOT CHECKED  {result.reason}"))
    parts += map(_describe_budget, result.budgets)
    parts += (
        printable(f"FIXED  {holder} grows no more. Update the baseline to keep it so.") for holder in result.fixed
    )
    return "\n\n".join(parts)


def tally(results: Sequence[Result]) -> str:
    counts = {
        "clean": sum(result.verdict == "clean" and not result.fails for result in results),
        "failed": sum(result.fails for result in results),
        "with accepted leaks": sum(result.verdict == "leak" and not result.fails for result in results),
        "with errors": sum(result.is_error and not result.fails for result in results),
        "not checked": sum(each.verdict == "inconclusive" and not (each.fails or each.is_error) for each in results),
        "exempt": sum(result.verdict == "exempt" for result in results),
    }
    return ", ".join(f"{count} {name}" for name, count in counts.items() if count) or "nothing checked"


def blind_spot(results: Sequence[Result]) -> list[str]:
    """A line about what the tests that pass could still have, or none if all were repeated often enough."""
    if not (brief := sum(each.is_brief and each.is_checked and not each.fails for each in results)):
        return []
    return [
        f"{units.counted(brief, 'passing test')} had too few repeats to show a leak that only some runs have."
        " To look for those, give --leakhunt-repeats=30."
    ]


def document(result: Result) -> dict[str, Any]:
    return {
        "verdict": result.verdict,
        "passed": result.is_checked and not result.fails,
        "target": result.subject,
        "runs": result.runs,
        "findings": list(map(_leak_document, result.leaks)),
        "budgets": [{**asdict(budget), "ok": not budget.fails} for budget in result.budgets],
        "fixed": result.fixed,
        "snapshots": result.snapshots,
        "notes": [result.reason] if result.reason else [],
    }


def _leak_document(leak: Leak) -> dict[str, Any]:
    added = {"holder": leak.holder, "bytes_per_run": leak.bytes_per_run, "status": leak.status}
    added["fingerprint"] = leak.fingerprint
    return finding_document(leak.finding) | added


def junit(results: Sequence[Result]) -> str:
    suite = ElementTree.Element("testsuite", name="leakhunt", tests=str(len(results)))
    for result in results:
        group, _, name = re.sub("::?", ":", printable(result.subject), count=1).partition(":")
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=name)
        if result.fails:
            problems = [headline(leak) for leak in result.leaks if leak.fails]
            problems += [_describe_budget(budget) for budget in result.budgets if budget.fails]
            ElementTree.SubElement(case, "failure", message=problems[0]).text = describe(result)
        elif not result.is_checked:
            ElementTree.SubElement(case, "error" if result.is_error else "skipped", message=printable(result.reason))
        elif result.leaks or result.fixed or result.budgets:
            ElementTree.SubElement(case, "system-out").text = describe(result)
    suite.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("errors", str(len(suite.findall("*/error"))))
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(suites, "unicode")}\n'


def markdown(results: Sequence[Result], root: Path) -> str:
    leaks = [_markdown_row(each, root) for each in by_leak(results)]
    budgets = [
        (
            "over" if each.fails else "within",
            _code(result.subject),
            each.name,
            *map(units.size, (each.bytes, each.limit)),
        )
        for result in results
        for each in result.budgets
    ]
    fixed = [(_code(result.subject), _code(holder)) for result in results for holder in result.fixed]
    unchecked = [
        (_code(result.subject), _code(result.reason)) for result in results if result.verdict == "inconclusive"
    ]
    return (
        f"## leakhunt: {tally(results)}\n\n"
        + "".join(f"{line}\n\n" for line in blind_spot(results))
        + _table("Leaks", (*HEADINGS, "First in", "Fix"), leaks)
        + _table("Budgets", ("Status", "Check", "Memory", "Measured", "Budget"), budgets)
        + _table("Fixed since the baseline", ("Check", "Holder"), fixed)
        + _table("Not checked", ("Check", "Reason"), unchecked)
    )


def _markdown_row(shared: SharedLeak, root: Path) -> tuple[str, ...]:
    status, holder, line, package, size, count, fingerprint = shared.cells(root)
    fix = shared.leak.finding.advice.fix
    fix = re.sub(r"[^\w\s,]|_", lambda mark: f"\\{mark[0]}" if mark[0].isascii() else mark[0], fix)
    names = map(_code, (holder, line, package))
    return status, *names, size, count, _code(fingerprint), _code(shared.subjects[0]), printable(fix)


def _code(text: str) -> str:
    """A code span that nothing in the text can end, even in a table."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    escaped = re.sub(r"(\\*)\|", r"\1\1\\|", printable(text))
    return f"{fence} {escaped} {fence}" if text else ""


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = "".join(f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows[:MARKDOWN_ROWS]))
    rest = f"\nAnd {len(rows) - MARKDOWN_ROWS:,} more.\n" if len(rows) > MARKDOWN_ROWS else ""
    return f"### {title}\n\n{lines}{rest}\n" if rows else ""


def annotations(results: Sequence[Result], workspace: Path) -> list[str]:
    """GitHub shows only a few, so a leak that many tests have gets one."""
    found: dict[str, str] = {}
    for result in results:
        subject = printable(result.subject)
        for leak in (leak for leak in result.leaks if leak.fails):
            message = _describe_leak(leak)
            found.setdefault(leak.fingerprint, _command(message, title=f"Leak in {subject}", **_place(leak, workspace)))
        for budget in (budget for budget in result.budgets if budget.fails):
            found[f"{subject} {budget.name}"] = _command(_describe_budget(budget), title=f"Memory of {subject}")
    return list(found.values())


def _place(leak: Leak, workspace: Path) -> dict[str, str]:
    if not (source := leak.finding.source):
        return {}
    path, workspace = Path(source.filename).resolve(), workspace.resolve()
    if not path.is_relative_to(workspace):
        return {}
    return {"file": str(path.relative_to(workspace)), "line": str(source.line)}


def _command(message: str, **properties: str) -> str:
    def escaped(text: str, special: str) -> str:
        return "".join(f"%{ord(each):02X}" if each in special else each for each in text)

    listed = ",".join(name + "=" + escaped(value, "%\r\n:,") for name, value in properties.items())
    return f"::error {listed}::" + escaped(message, "%\r\n")
