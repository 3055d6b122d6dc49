"""The results of checks, as text, JSON, JUnit XML, Markdown and GitHub annotations."""

import re
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal
from xml.etree import ElementTree

from leakhunt import units
from leakhunt.report.terminal import plain

Status = Literal["leak", "new", "grown", "known", "ignored", "within budget"]
FAILING = ("leak", "new", "grown")
TYPES_SHOWN = 3
# GitHub drops a summary of over 1 MB.
MARKDOWN_ROWS = 200


@dataclass
class Leak:
    holder: str  # the finding's identity
    bytes_per_run: int
    finding: dict[str, Any]  # as in the JSON of `hunt`
    address: int | None = None  # of the holder
    status: Status = "leak"
    remark: str = ""  # why it has that status

    @property
    def kind(self) -> str:
        return str(self.finding["kind"])

    @property
    def path(self) -> str:
        return str(self.finding["path"] or f"{self.holder}, with no owner")

    @property
    def fingerprint(self) -> str:
        return str(self.finding["fingerprint"])

    @property
    def fails(self) -> bool:
        return self.status in FAILING


@dataclass(frozen=True)
class Budget:
    name: str
    bytes: int
    limit: int

    @property
    def fails(self) -> bool:
        return self.bytes > self.limit

    def __str__(self) -> str:
        word = "OVER BUDGET" if self.fails else "WITHIN BUDGET"
        return f"{word}  {self.name} memory is {units.size(self.bytes)}, and the budget {units.size(self.limit)}"


@dataclass
class Result:
    """Of one test or function. It is plain data, so that it can go from one process to another."""

    subject: str
    verdict: Literal["clean", "leak", "inconclusive", "exempt"]
    runs: int = 0
    reason: str = ""  # why it was not checked
    is_error: bool = False  # the check was tried and gave no answer, which must not pass for one that cannot apply
    leaks: list[Leak] = field(default_factory=list)
    budgets: list[Budget] = field(default_factory=list)
    fixed: list[str] = field(default_factory=list)  # holders that the baseline has for it, and that grow no more
    snapshots: list[dict[str, Any]] = field(default_factory=list)

    @classmethod
    def from_dict(cls, data: dict[str, Any]) -> "Result":
        """The reverse of dataclasses.asdict."""
        leaks, budgets = [Leak(**each) for each in data["leaks"]], [Budget(**each) for each in data["budgets"]]
        return cls(**{**data, "leaks": leaks, "budgets": budgets})

    @property
    def is_checked(self) -> bool:
        return self.verdict in ("clean", "leak")

    @property
    def fails(self) -> bool:
        return any(leak.fails for leak in self.leaks) or any(budget.fails for budget in self.budgets)


def _printable(text: str) -> str:
    return plain(text).plain


def headline(leak: Leak) -> str:
    word = leak.status.upper() + (" LEAK" if leak.status in ("new", "grown", "known") else "")
    return _printable(f"{word}  +{units.size(leak.bytes_per_run)} per run in {leak.path}")


def _details(leak: Leak) -> list[str]:
    finding = leak.finding
    types = ", ".join(f"{each['objects']:,} {each['name']}" for each in finding["by_type"][:TYPES_SHOWN])
    rows = [
        ("holds", units.size(finding["bytes"]) + (f": {types}" if types else "")),
        ("grows at", finding["source"] and f"{finding['source']}   {finding['source_text'] or ''}   (inferred)"),
        ("cause", finding["cause"]),
        ("fix", finding["fix"]),
        *((each["topic"], each["text"]) for each in finding["evidence"] if each["topic"] != "sizes"),
        ("baseline" if leak.status in ("new", "grown", "known") else "because", leak.remark),
        ("id", f"{leak.fingerprint} ({leak.kind})"),
    ]
    return [_printable(f"  {label:<11}{text}") for label, text in rows if text]


def describe(result: Result) -> str:
    parts = ["\n".join([headline(leak), *_details(leak)]) for leak in result.leaks]
    if result.verdict == "clean":
        runs = units.counted(result.runs, "run")
        parts.append(f"CLEAN  Nothing kept growing in {runs}. A rarer leak, or a large buffer filling, needs more.")
    if not result.is_checked:
        parts.append(_printable(f"NOT CHECKED  {result.reason}"))
    parts += map(str, result.budgets)
    parts += (
        _printable(f"FIXED  {holder} grows no more. Update the baseline to keep it so.") for holder in result.fixed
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


def document(result: Result) -> dict[str, Any]:
    return {
        "verdict": result.verdict,
        "passed": result.is_checked and not result.fails,
        "target": result.subject,
        "runs": result.runs,
        "findings": [
            {**leak.finding, "holder": leak.holder, "bytes_per_run": leak.bytes_per_run, "status": leak.status}
            for leak in result.leaks
        ],
        "budgets": [{**asdict(budget), "ok": not budget.fails} for budget in result.budgets],
        "fixed": result.fixed,
        "snapshots": result.snapshots,
        "notes": [result.reason] if result.reason else [],
    }


def junit(results: Sequence[Result]) -> str:
    suite = ElementTree.Element("testsuite", name="leakhunt", tests=str(len(results)))
    for result in results:
        group, _, name = re.sub("::?", ":", _printable(result.subject), count=1).partition(":")
        case = ElementTree.SubElement(suite, "testcase", classname=group, name=name)
        if result.fails:
            problems = [headline(leak) for leak in result.leaks if leak.fails]
            problems += [str(budget) for budget in result.budgets if budget.fails]
            ElementTree.SubElement(case, "failure", message=problems[0]).text = describe(result)
        elif not result.is_checked:
            ElementTree.SubElement(case, "error" if result.is_error else "skipped", message=_printable(result.reason))
        elif result.leaks or result.fixed or result.budgets:
            ElementTree.SubElement(case, "system-out").text = describe(result)
    suite.set("failures", str(len(suite.findall("*/failure"))))
    suite.set("errors", str(len(suite.findall("*/error"))))
    suite.set("skipped", str(len(suite.findall("*/skipped"))))
    suites = ElementTree.Element("testsuites")
    suites.append(suite)
    ElementTree.indent(suites)
    return f'<?xml version="1.0" encoding="utf-8"?>\n{ElementTree.tostring(suites, "unicode")}\n'


def markdown(results: Sequence[Result]) -> str:
    leaks = [
        (leak.status, _code(result.subject), _code(leak.path), units.size(leak.bytes_per_run), *_advice_cells(leak))
        for result in sorted(results, key=lambda result: not result.fails)
        for leak in result.leaks
    ]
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
        + _table("Leaks", ("Status", "Check", "Holder", "Per run", "Line", "Fix"), leaks)
        + _table("Budgets", ("Status", "Check", "Memory", "Measured", "Budget"), budgets)
        + _table("Fixed since the baseline", ("Check", "Holder"), fixed)
        + _table("Not checked", ("Check", "Reason"), unchecked)
    )


def _advice_cells(leak: Leak) -> tuple[str, str]:
    fix = re.sub(r"[^\w\s,]|_", lambda mark: f"\\{mark[0]}" if mark[0].isascii() else mark[0], leak.finding["fix"])
    return _code(leak.finding["source"] or ""), _printable(fix)


def _code(text: str) -> str:
    """A code span that nothing in the text can end, even in a table."""
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    escaped = re.sub(r"(\\*)\|", r"\1\1\\|", _printable(text))
    return f"{fence} {escaped} {fence}" if text else ""


def _table(title: str, headings: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    lines = "".join(f"| {' | '.join(row)} |\n" for row in (headings, ["---"] * len(headings), *rows[:MARKDOWN_ROWS]))
    rest = f"\nAnd {len(rows) - MARKDOWN_ROWS:,} more.\n" if len(rows) > MARKDOWN_ROWS else ""
    return f"### {title}\n\n{lines}{rest}\n" if rows else ""


def annotations(results: Sequence[Result], workspace: Path) -> list[str]:
    """GitHub shows only a few, so a leak that many tests have gets one."""
    found: dict[str, str] = {}
    for result in results:
        subject = _printable(result.subject)
        for leak in (leak for leak in result.leaks if leak.fails):
            message = "\n".join([headline(leak), *_details(leak)])
            found.setdefault(leak.fingerprint, _command(message, title=f"Leak in {subject}", **_place(leak, workspace)))
        for budget in (budget for budget in result.budgets if budget.fails):
            found[f"{subject} {budget.name}"] = _command(str(budget), title=f"Memory of {subject}")
    return list(found.values())


def _place(leak: Leak, workspace: Path) -> dict[str, str]:
    filename, _, line = (leak.finding["source"] or "").rpartition(":")
    path, workspace = Path(filename).resolve(), workspace.resolve()
    return {"file": str(path.relative_to(workspace)), "line": line} if line and path.is_relative_to(workspace) else {}


def _command(message: str, **properties: str) -> str:
    def escaped(text: str, special: str) -> str:
        return "".join(f"%{ord(each):02X}" if each in special else each for each in text)

    listed = ",".join(name + "=" + escaped(value, "%\r\n:,") for name, value in properties.items())
    return f"::error {listed}::" + escaped(message, "%\r\n")
