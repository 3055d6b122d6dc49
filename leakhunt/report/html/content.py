"""What the page of a diagnosis shows, as JSON."""

from typing import Any

import numpy as np

from leakhunt.diagnose import books, notes
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.verdict import ENOUGH_SNAPSHOTS, Diagnosis
from leakhunt.explain.trends import Course, Judgement, Trend, length_trends, size_trends
from leakhunt.report import findings
from leakhunt.report.brevity import folded
from leakhunt.report.html.sections import LONGEST_PATH, PROCESS_LIMIT, Subject, sections
from leakhunt.report.names import printable
from leakhunt.report.stacks import whole_stacks

# The style sheet has a colour for each.
TREND_LIMIT = 6
# In characters. An entry of the menu is one line, and has room for this many paths of this length.
PATHS_IN_MENU, LONGEST_IN_MENU = 2, 50
# Only these details are leakhunt's own sentences. In the others, a backtick is a part of a name or of a quoted line.
PROSE = ("cause", "fix")
REMARKS: dict[Course, str] = {
    "levelled off": "It grew, and has stopped or nearly so.",
    "growing": "It has no finding of its own: it may be too small, not yet proved, ignored, or a part of another.",
    "in doubt": "Its growth could not be told from a warm-up, a batch or noise.",
    "rose": "It rose too seldom or too unevenly to count as growth.",
    "no trend": "It changed, but shows no lasting growth.",
    "not judged": f"That takes {ENOUGH_SNAPSHOTS} snapshots.",
}


def content(diagnosis: Diagnosis) -> dict[str, Any]:
    rank = {pid: at for at, pid in enumerate(dict.fromkeys(pid for each in diagnosis.findings for pid in each.pids))}
    histories = sorted(
        diagnosis.histories, key=lambda history: (rank.get(history.pid, np.inf), -history.censuses[-1].bytes)
    )
    shown = histories[:PROCESS_LIMIT]
    has_headline = diagnosis.verdict in ("clean", "inconclusive")
    return {
        "verdict": diagnosis.verdict,
        "headline": findings.headline(diagnosis).partition("  ")[2] if has_headline else "",
        "notes": list(map(printable, [*diagnosis.notes, *(findings.summary(diagnosis) if diagnosis.censuses else ())])),
        "findings": [_finding(diagnosis, finding) for finding in diagnosis.findings],
        "processes": [_process(diagnosis, history, len(shown)) for history in shown],
        "processesLeftOut": len(histories) - len(shown),
    }


def _finding(diagnosis: Diagnosis, finding: Finding) -> dict[str, Any]:
    word, heading = findings.heading(diagnosis, finding)
    return {
        "word": word,
        "heading": printable(heading),
        "path": printable(finding.path or ""),
        "contents": printable(findings.contents(finding)),
        "details": [(label, printable(text), label in PROSE) for label, text in findings.details(finding)],
        "stacks": [(printable(title), list(map(printable, frames))) for title, frames in whole_stacks(finding)],
    }


def _process(diagnosis: Diagnosis, history: History, sharing: int) -> dict[str, Any]:
    heap, censuses, process = history.heap, history.censuses, history.heap.snapshot.process
    own = [each for each in diagnosis.findings if history.pid in each.pids]
    sizes, lengths = size_trends(history, own, TREND_LIMIT), length_trends(history, own, TREND_LIMIT)
    # The terminal leaves hops out of a long path, and either spelling may be pasted into the search.
    named = {trend.path: trend.shape for trend in sizes + lengths} | {
        spelling: shape
        for each in own
        if each.path and (shape := heap.shapes.with_key(each.shape_key))
        for spelling in (each.path, folded(each.path, each.identity))
    }
    is_judged = len(censuses) >= ENOUGH_SNAPSHOTS
    is_open = is_judged and diagnosis.verdict in ("leak", "inconclusive")
    unexplained = books.unexplained_growth(history, own) if is_open else None
    is_parent = len(diagnosis.histories) > 1 and history.pid == process.hunted_with
    label = f"{process.name} {process.pid or ''}".strip() + (" (parent)" if is_parent else "")
    changes = history.ledger.bytes_gained() if censuses[1:] else None
    subject = Subject(label, heap, censuses[-1], changes, named, own, unexplained)
    return sections(subject, sharing) | {
        "outcome": _outcome(own) or ("no findings" if is_judged else "too few snapshots to judge"),
        "seconds": [round(census.process.uptime - censuses[0].process.uptime, 3) for census in censuses],
        "rss": [census.process.rss for census in censuses] if process.rss else None,
        "trends": [_trend(history, each) for each in sizes],
        "lengths": [_trend(history, each) for each in lengths],
    }


def _outcome(own: list[Finding]) -> str:
    """For the menu, such as "leak in app.SEEN; waste in malloc"."""
    listed = [
        f"{findings.word_for(each).lower()} in {printable(each.identity, LONGEST_IN_MENU)}"
        for each in own[:PATHS_IN_MENU]
    ]
    return "; ".join(listed + ([f"{len(own) - len(listed)} more"] if len(own) > len(listed) else []))


def _trend(history: History, trend: Trend) -> dict[str, Any]:
    mark, remark = _worded(history, trend.judgement)
    return {
        "path": printable(trend.path, LONGEST_PATH),
        "seconds": trend.seconds,
        "values": trend.values,
        "mark": mark,
        "remark": remark,
    }


def _worded(history: History, judgement: Judgement) -> tuple[str, str]:
    """A word or two for the chart, and a sentence for the table."""
    if judgement.finding:
        return findings.word_for(judgement.finding).lower(), "It has a finding above."
    if judgement.course == "bounded":
        return "bounded", f"When full, it {notes.when_full(history, judgement.bounded)}"
    return judgement.course, REMARKS[judgement.course]
