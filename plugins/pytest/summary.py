"""The end of pytest's output: each leak in full once, and then all of them in a table."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from leakhunt.gate import output, summary
from leakhunt.gate.results import Result
from leakhunt.report.names import printable

LISTED_WITHOUT_VERBOSE = 20


@contextmanager
def one_failure_a_leak(reporter: "pytest.TerminalReporter") -> Iterator[None]:
    """pytest's section of failures asks for its reports. Its counts and other plugins read `stats`, and see all."""
    all_reports = reporter.getreports
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(vars(reporter), "getreports", lambda outcome: _without_repeats(all_reports(outcome)))
        yield


def _without_repeats(failures: list[Any]) -> list[Any]:
    """Leaves out each report whose leaks an earlier one has shown, unless that is the one with the snapshots."""
    shown: set[tuple[str, str]] = set()
    repeats = set()
    results = [
        (id(each), Result.from_dict(each.leakhunt)) for each in failures if hasattr(each, "leakhunt") and each.failed
    ]
    for report, result in sorted(results, key=lambda pair: not pair[1].snapshots):
        leaks = {(leak.fingerprint, leak.status) for leak in result.leaks}
        if leaks and leaks <= shown:
            repeats.add(report)
        shown |= leaks
    return [each for each in failures if id(each) not in repeats]


def lines(results: list[Result], root: Path, is_verbose: bool) -> Iterator[str]:
    for listing in _listings(results, is_verbose):
        shown = listing if is_verbose else listing[:LISTED_WITHOUT_VERBOSE]
        yield from map(printable, shown)
        if len(shown) < len(listing):
            yield f"and {len(listing) - len(shown)} more, which -v lists"
    yield from output.blind_spot(results)
    yield from summary.table(results, root)


def _listings(results: list[Result], is_verbose: bool) -> list[list[str]]:
    accepted = [(leak, each.subject) for each in results for leak in each.leaks if is_verbose and not leak.fails]
    return [
        [f"NOT CHECKED  {each.subject}: {each.reason}" for each in results if each.verdict == "inconclusive"],
        [f"{output.headline(leak)}  {subject}" for leak, subject in accepted],
        [f"FIXED  {holder}  {each.subject}" for each in results for holder in each.fixed],
    ]
