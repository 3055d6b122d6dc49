"""Balances the findings against the growth of RSS, so that a small one never stands in for large growth."""

import builtins
import types
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from leakhunt import units
from leakhunt.diagnose import footprint
from leakhunt.diagnose.finding import Advice, Evidence, Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.search import find_filling, unplaced_bytes
from leakhunt.diagnose.standing import Standing
from leakhunt.heap import roots
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.spelling import short_name
from leakhunt.heap.snapshot import Array

# In bytes. Resident pages waver by less than this as an allocator reuses them.
SMALLEST_UNEXPLAINED = 1_000_000
# Objects take more than they ask for, in rounding and in pools that are partly used.
ALLOCATOR_OVERHEAD = 1.5
# At the very most, with the resizing of its table, a holder makes RSS grow this many times as fast as its own bytes.
ACCOUNTS_FOR = 3
# In bytes a second: 1 MB a minute.
WORTH_EXPLAINING = 1e6 / 60
# Objects are mere handles if what they stand for is this many times their own size.
DWARFS = 10
# In bytes. For each block, tracemalloc takes an entry of 48, a trace of 32, and two to four buckets of 8.
TRACE_SIZE = 100
# A finding's C objects may own memory that no walk sees, unless they are of the interpreter's own types.
INTERPRETERS_TYPES = {
    *(each.__name__ for module in (builtins, types) for each in vars(module).values() if isinstance(each, type)),
    *("collections.deque", "collections.OrderedDict", "collections.defaultdict"),
}


def with_memory_in_step(history: History, findings: list[Finding]) -> list[Finding]:
    """Adds to a finding the memory that grows along with it, and that the walk cannot give to any object."""
    findings = sorted(findings, key=lambda each: (each.standing < Standing.GROWING, -each.bytes_per_second))
    if has_hidden_growth(history) and (owner := _first_owner(history, findings, has_c_objects)) is not None:
        whole = _with(history, findings[owner], hidden_bytes(history), "memory that cannot be walked")
        findings[owner] = replace(whole, advice=_for_handles(findings[owner], whole))
    stacks = np.array([census.footprint[footprint.STACKS] for census in history.censuses])
    if history.timeline.grows(stacks, history.smallest_leak) and (
        (owner := _first_owner(history, findings, _has_threads)) is not None
    ):
        findings[owner] = _with(history, findings[owner], stacks, "their stacks")
        # Each new stack also points to a few blocks of its own, which are no second leak.
        rate = findings[owner].bytes_per_second
        findings = [each for each in findings if each.bytes_per_second > rate / 2 or not _is_on_stacks(history, each)]
    return findings


def _for_handles(handles: Finding, whole: Finding) -> Advice:
    """Small objects that each stand for much memory may be all that a reader would think that they keep."""
    cause, fix = handles.advice
    if handles.kind != "retained" or not handles.leads or whole.bytes < DWARFS * handles.bytes:
        return handles.advice
    lead = handles.leads[0]
    return Advice(
        f"{cause} Each {short_name(lead.type)} seems to keep {units.size(whole.bytes / lead.objects)} outside Python.",
        f"{fix} Close each if it can be closed. If it should be smaller, it may share the buffers of what it was made"
        " from: keep plain values instead.",
    )


def _first_owner(
    history: History, findings: list[Finding], may_own: Callable[[History, Array | None], bool]
) -> int | None:
    leaks = (number for number, each in enumerate(findings) if each.is_leak and each.kind != "native")
    return next((number for number in leaks if may_own(history, findings[number].members)), None)


def _is_on_stacks(history: History, finding: Finding) -> bool:
    if finding.kind != "native" or finding.members is None or not len(finding.members):
        return False
    root = history.heap.paths.ancestry(finding.members[0])[0]
    return history.heap.snapshot.type_name(root) in (roots.NATIVE_STACKS, roots.THREAD)


def has_hidden_growth(history: History) -> bool:
    """Objects in a malloc that cannot be walked count by their sizes, so their overhead shows here too."""
    if len(history.censuses) < 3:
        return False
    objects = np.array([census.bytes for census in history.censuses])
    overhead = max(objects[-1] - objects[0], 0) * (ALLOCATOR_OVERHEAD - 1)
    return bool(history.timeline.grows(hidden_bytes(history), SMALLEST_UNEXPLAINED + overhead, history.context))


def hidden_bytes(history: History) -> Array:
    """In each snapshot: an allocator that cannot be walked, other mappings, and what the clone did not inherit."""
    return np.array([each.footprint[footprint.OTHER] + each.footprint.unexplained for each in history.censuses])


def has_c_objects(history: History, members: Array | None) -> bool:
    snapshot = history.heap.snapshot
    return members is not None and any(
        not snapshot.types["is_python_class"][number] and snapshot.type_names[number] not in INTERPRETERS_TYPES
        for number in distinct(snapshot.type[members[snapshot.is_object[members]]]).tolist()
    )


def _has_threads(history: History, members: Array | None) -> bool:
    if members is None:
        return False
    snapshot = history.heap.snapshot
    examples = snapshot.one_of_each_type(members).tolist()
    return any(snapshot.base_names(obj) & {"threading.Thread", roots.THREAD} for obj in examples)


def _with(history: History, finding: Finding, series: Array, what: str) -> Finding:
    rate = float(history.timeline.rate(series))
    # What was there before the hunt is taken to be the finding's in the same proportion.
    size = min(int(finding.bytes * rate / max(finding.bytes_per_second, 1e-9)), int(series[-1]))
    text = f"{units.size(size)} of this is {what}, growing in step with these objects."
    return replace(
        finding,
        bytes=finding.bytes + size,
        bytes_per_second=finding.bytes_per_second + rate,
        evidence=[*finding.evidence, Evidence("inferred", "with it", text)],
    )


def with_overhead(history: History, finding: Finding) -> Finding:
    """Counts each small object as the block that it takes, and with its trace."""
    if finding.members is None:
        return finding
    sizes = history.heap.snapshot.size[finding.members]
    traces = TRACE_SIZE * len(sizes) if history.censuses[-1].tracing_bytes else 0
    return replace(finding, overhead=int((-sizes % footprint.ALIGNMENT).sum()) + traces)


def resident_rate(finding: Finding) -> float:
    """Its bytes per second, with its overhead."""
    return finding.bytes_per_second * (1 + finding.overhead / max(finding.bytes, 1))


def unexplained_growth(history: History, findings: list[Finding]) -> str | None:
    """Whether RSS grows by more than its findings and its bounded containers can account for."""
    timeline, rss = history.timeline, history.rss
    known = sum(each.bytes_per_second for each in findings) + sum(each.rate for each in find_filling(history))
    tracing = max(float(timeline.rate(np.array([census.tracing_bytes for census in history.censuses]))), 0)
    rate = rss.rate - tracing - ACCOUNTS_FOR * known
    if rss.standing < Standing.DOUBTFUL or rate * timeline.span < SMALLEST_UNEXPLAINED:
        return None
    # Sure, fast growth rules out a clean verdict wherever it is. Other growth may be the ups and downs of a holder.
    if not (rss.standing >= Standing.GROWING and rate >= WORTH_EXPLAINING) and not _grows_outside_holders(history):
        return None
    advice = history.censuses[-1].footprint.not_walked
    advice = advice or "A longer hunt may show what does, and `leakhunt memory` shows where it is."
    return f"Process {history.pid} grows by {units.rate(history.rss.rate)}, and no holder explains that. {advice}"


def _grows_outside_holders(history: History) -> bool:
    """Outside all objects, or in objects that pile up under ever changing paths and so show in no holder."""
    timeline = history.timeline
    memory, objects = np.array(
        [(each.process.anonymous - each.tracing_bytes, each.bytes) for each in history.censuses]
    ).T
    return any(
        timeline.standing(each) >= Standing.DOUBTFUL and timeline.rate(each) * timeline.span >= SMALLEST_UNEXPLAINED
        for each in (memory - ALLOCATOR_OVERHEAD * np.maximum.accumulate(objects), unplaced_bytes(history))
    )
