"""The results of many checks, by leak: a library's one leak may be in hundreds of tests."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from leakhunt import units
from leakhunt.diagnose.finding import Source
from leakhunt.gate.results import Leak, Result
from leakhunt.heap.modules import split_installed
from leakhunt.report.brevity import folded
from leakhunt.report.names import printable

HEADINGS = ("Status", "Holder", "Line", "Package", "Per run", "Tests", "Id")
NUMERIC = ("Per run", "Tests")


@dataclass
class SharedLeak:
    """A leak with one status, and all the checks that have it so."""

    leak: Leak  # as the first check to take snapshots of it has it
    subjects: list[str]
    sizes: list[int]

    def cells(self, root: Path) -> tuple[str, ...]:
        """One for each of HEADINGS."""
        leak, (least, most) = self.leak, map(units.size, (min(self.sizes), max(self.sizes)))
        return (
            leak.status,
            folded(leak.holder),
            _relative(leak.finding.source, root) if leak.finding.source else "",
            str(next(iter(leak.finding.packages), "")),
            most if least == most else f"{least} to {most}",
            f"{len(self.subjects):,}",
            leak.fingerprint,
        )


def by_leak(results: Sequence[Result]) -> list[SharedLeak]:
    """Those that fail come first, and then those that most checks have."""
    found: dict[tuple[str, str], SharedLeak] = {}
    for result in sorted(results, key=lambda result: not result.snapshots):
        for leak in result.leaks:
            shared = found.setdefault((leak.fingerprint, leak.status), SharedLeak(leak, [], []))
            shared.subjects.append(result.subject)
            shared.sizes.append(leak.bytes_per_run)
    return sorted(found.values(), key=lambda each: (not each.leak.fails, -len(each.subjects), each.leak.holder))


def table(results: Sequence[Result], root: Path) -> list[str]:
    """Lines for a terminal, none of which is wrapped or cut. There are none if there is no leak."""
    rows = [tuple(map(printable, each.cells(root))) for each in by_leak(results)]
    widths = [max(map(len, column)) for column in zip(HEADINGS, *rows, strict=True)]
    pads = [str.rjust if heading in NUMERIC else str.ljust for heading in HEADINGS]
    return [
        "  ".join(pad(cell, width) for pad, cell, width in zip(pads, row, widths, strict=True)).rstrip()
        for row in ([tuple(map(str.upper, HEADINGS)), *rows] if rows else [])
    ]


def _relative(source: Source, root: Path) -> str:
    """A library's file goes by its path within the folder that it is installed in."""
    if installed := split_installed(source.filename):
        return f"{installed[1]}:{source.line}"
    path = Path(source.filename)
    return f"{path.relative_to(root) if path.is_relative_to(root) else path}:{source.line}"
