"""The work of `top`: reads each process of a source in turn, and keeps only its listing."""

from collections.abc import Iterator
from typing import NamedTuple

from leakhunt.cli.sources import Source
from leakhunt.explain.family import Inheritance, combined
from leakhunt.explain.selection import NotFound, NotUnique, select
from leakhunt.explain.threads import Stack, thread_stacks
from leakhunt.explain.top import Listing, Top
from leakhunt.heap import roots
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.snapshot import Array
from leakhunt.report.listings import Totals
from leakhunt.report.top import TopReport

# A holder that is a little too small for the list in each worker may be among the largest when they are added up.
ROWS_OF_EACH = 3


class _Part(NamedTuple):
    """What one process adds."""

    top: Top
    stacks: list[Stack]
    start: str | None  # as in a Selection
    heap: Heap | None


def top_of(source: Source, path: str | None, limit: int, keeps_heaps: bool) -> tuple[TopReport, list[Heap]]:
    rows = limit * ROWS_OF_EACH if source.family else limit
    read, parts, failures = [], [], list[NotFound]()
    for heap, inherited in _heaps_of(source):
        read.append(Totals.of(heap.snapshot, inherited))
        try:
            selection = None if path is None else select(heap, path, prefers_path=True)
        except NotFound as error:
            failures.append(error)
            continue
        listing = Listing(heap, inherited)
        top = listing.inside(selection, rows) if selection else listing.whole(rows)
        is_in_a_thread = any(row.path.startswith(f"{roots.THREAD} ->") for row in top.holders[:limit])
        stacks = thread_stacks(heap) if is_in_a_thread else []
        parts.append(_Part(top, stacks, selection.start if selection else None, heap if keeps_heaps else None))
    parts = _of_one_path(parts, failures, path or "")
    top, stacks = combined([each.top for each in parts], limit), [stack for each in parts for stack in each.stacks]
    return TopReport(top, read, stacks, source.family, source.notes), [each.heap for each in parts if each.heap]


def _heaps_of(source: Source) -> Iterator[tuple[Heap, Array | None]]:
    """Each with a mask of what it inherited."""
    forked_from = {each.pid: each.parent for each in source.family.members if each.is_fork} if source.family else {}
    parents: dict[int, Inheritance] = {}
    for snapshot in source.snapshots():
        if (pid := snapshot.process.pid) in forked_from.values():
            parents[pid] = Inheritance(snapshot)
        parent = parents.get(forked_from.get(pid, 0))
        yield Heap(snapshot), parent.within(snapshot) if parent else None


def _of_one_path(parts: list[_Part], failures: list[NotFound], typed: str) -> list[_Part]:
    """The text may be a whole path in one process, and the ending of others elsewhere."""
    if whole := [each for each in parts if not each.start]:
        return whole
    if len(starts := list(dict.fromkeys(each.start or "" for each in parts))) > 1:
        raise NotUnique(typed, starts)
    if not_unique := next((each for each in failures if isinstance(each, NotUnique)), None):
        raise not_unique
    if not parts:
        raise failures[-1]
    return parts
