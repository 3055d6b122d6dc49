"""Chooses what a finding's first lines have room for. The gate uses it, so importing it must load no numpy."""

from __future__ import annotations

import itertools
import re
from typing import TYPE_CHECKING

from leakhunt.diagnose.finding import Finding, Lead
from leakhunt.report.names import printable

if TYPE_CHECKING:
    from leakhunt.heap.graph.holders import TypeTotal

TYPES_SHOWN = 3
# In characters: two lines of an 80-column terminal, less the indent.
LONGEST_PATH = 158
GAP = " ... "
# A hop starts at an arrow, or at a dot that is in no brackets.
HOP = re.compile(r"(?: -> |\.)?(?:\([^()]*\)|\[[^\[\]]*\]|<[^<>]*>|(?! -> )[^.])*")


def foremost(finding: Finding) -> list[tuple[str, int]]:
    """Names and counts: the finding's leads, and then the largest of its other types."""
    led = {lead.type for lead in finding.leads}
    others = [total for total in finding.types if total.name not in led]
    named: list[Lead | TypeTotal] = [*finding.leads, *others]
    return [(each.name, each.objects) for each in named[:TYPES_SHOWN]]


def folded(path: str, holder: str = "") -> str:
    """Leaves hops out of a long path. Its start, its end, and the hop that ends the path `holder` go last."""
    if len(path) <= LONGEST_PATH:
        return path
    hops, name = _hops(path), "".join(_hops(holder)[-1:])
    last = len(hops) - 1
    first_container = next((at for at, hop in enumerate(hops) if "[*]" in hop), last)
    middle = next((at for at in range(last, 0, -1) if name and hops[at].startswith(name)), first_container)
    kept = {0, middle, last}
    # The hops before the holder say whose it is, and those after the root say where to start looking.
    for at in sorted(range(last), key=lambda at: min(at, abs(middle - at), last - at)):
        if len(_joined(hops, kept | {at})) > LONGEST_PATH:
            break
        kept.add(at)
    return printable(_joined(hops, kept), LONGEST_PATH)


def _hops(path: str) -> list[str]:
    return list(filter(None, HOP.findall(path)))


def _joined(hops: list[str], kept: set[int]) -> str:
    runs = itertools.groupby(range(len(hops)), kept.__contains__)
    return GAP.join("".join(hops[at] for at in run).strip() for is_kept, run in runs if is_kept)
