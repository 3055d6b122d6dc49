"""Whether a process's RSS, collector and arenas look healthy: a sentence each, for the terminal and for the page.

Each rule states the figures that it went by. It looks at one instant, so a hunt passes in what it has found besides.
"""

from collections.abc import Sequence
from typing import Literal, NamedTuple

from leakhunt import units
from leakhunt.diagnose import footprint as rows
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.footprint import Footprint
from leakhunt.diagnose.kinds import cycle, fragmentation
from leakhunt.explain.collector import CollectorState
from leakhunt.report.findings import word_for

# A part is much if it has the share at which free memory becomes a finding, and more bytes than a warm-up strands.
MUCH_SHARE, MUCH_BYTES = fragmentation.LARGE_SHARE, fragmentation.LEVELLED_GROWTH
FOUND = {"LEAK": "a leak", "WASTE": "waste", "SUSPECT": "a suspect"}
WASTED = (rows.GARBAGE, rows.PYMALLOC_FREE, rows.MIMALLOC_FREE, rows.MALLOC_FREE)


class Health(NamedTuple):
    state: Literal["Healthy", "Worth a look", "Cannot tell"]
    reason: str

    def __str__(self) -> str:
        return f"{self.state}. {self.reason}"


def of_rss(footprint: Footprint, findings: Sequence[Finding] = (), unexplained_growth: str | None = None) -> Health:
    wasted = sum(footprint[name] for name in WASTED)
    unknown = footprint[rows.NATIVE] + footprint[rows.OTHER] + abs(footprint.unexplained)
    waste = f"Garbage and the allocators' free memory take {_part(wasted, footprint.rss)} of RSS."
    concerns = [*_found(findings), *filter(None, [unexplained_growth])]
    if _is_much(wasted, footprint.rss):
        concerns.append(f'{waste} The largest part is "{max(WASTED, key=footprint.__getitem__)}".')
    if concerns:
        return Health("Worth a look", " ".join(concerns))
    if not footprint.rows:
        return Health("Cannot tell", "RSS could not be divided up.")
    if _is_much(unknown, footprint.rss):
        outside = f"Memory outside Python's objects takes {_part(unknown, footprint.rss)} of RSS"
        return Health("Cannot tell", f"{outside}, and these rows cannot show whether it is needed. {waste}")
    return Health("Healthy", f"{waste} {_too_little(wasted)} Objects count as in use, whether or not they are needed.")


def of_collector(state: CollectorState, findings: Sequence[Finding] = ()) -> Health:
    concerns = _found([each for each in findings if each.kind in ("cycle", "uncollectable")])
    if not state.collector.enabled or not state.collector.thresholds[0]:
        concerns.append("The collector never runs by itself, so cycles stay until the program calls gc.collect().")
    if "DEBUG_SAVEALL" in state.debug_flags:
        concerns.append("DEBUG_SAVEALL is set, so the collector keeps all that it finds.")
    if state.garbage:
        concerns.append(f"gc.garbage keeps {units.counted(state.garbage, 'object')}, until the program empties it.")
    if state.unreachable_bytes >= cycle.LARGE:
        concerns.append(f"{units.size(state.unreachable_bytes)} of garbage waits for a collection.")
    if state.uncollectable_bytes >= cycle.WORTH_REPORTING:
        concerns.append(f"{units.size(state.uncollectable_bytes)} is in dead cycles that the collector cannot free.")
    if concerns:
        return Health("Worth a look", " ".join(concerns))
    little = f"{units.size(state.unreachable_bytes)} of garbage waits for it. {_ordinary(units.size(cycle.LARGE))}"
    waiting = little if state.unreachable_bytes else "no garbage waits for it."
    return Health("Healthy", f"The collector is on, gc.garbage is empty, and {waiting}")


def of_arenas(used: int, free: int, findings: Sequence[Finding] = ()) -> Health:
    """`used` and `free` are the resident bytes of pymalloc's arenas."""
    concerns = _found([each for each in findings if (each.kind, each.identity) == ("fragmentation", "pymalloc")])
    figures = f"Free space takes {_part(free, used + free)} of the arenas' resident memory."
    if _is_much(free, used + free):
        concerns.append(f"{figures} New small objects can reuse it, but the system cannot have it back.")
    if concerns:
        return Health("Worth a look", " ".join(concerns))
    return Health("Healthy", f"{figures} {_too_little(free)}")


def _is_much(size: int, whole: int) -> bool:
    return size >= max(MUCH_BYTES, MUCH_SHARE * whole)


def _too_little(size: int) -> str:
    return _ordinary(units.size(MUCH_BYTES) if size < MUCH_BYTES else f"{MUCH_SHARE:.0%}")


def _ordinary(limit: str) -> str:
    return f"Anything under {limit} is ordinary."


def _part(size: int, whole: int) -> str:
    return f"{units.size(size)}, or {size / max(whole, 1):.0%}"


def _found(findings: Sequence[Finding]) -> list[str]:
    found = " and ".join(dict.fromkeys(FOUND[word_for(each)] for each in findings))
    return [f"The report above shows {found} in this process."] if findings else []
