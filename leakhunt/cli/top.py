"""The work of `top`: reads each process of a source in turn, and keeps only its listing."""

from leakhunt.cli.sources import Source
from leakhunt.explain.family import Inheritance, combined
from leakhunt.explain.selection import NotFound, select
from leakhunt.explain.threads import thread_stacks
from leakhunt.explain.top import Listing
from leakhunt.heap import roots
from leakhunt.heap.graph.analysis import Heap
from leakhunt.report.listings import Totals
from leakhunt.report.top import TopReport

# A holder that is a little too small for the list in each worker may be among the largest when they are added up.
ROWS_OF_EACH = 3


def top_of(source: Source, path: str | None, limit: int, heaps: list[Heap] | None) -> TopReport:
    """It adds each heap to `heaps`, if that is given."""
    members = source.family.members if source.family else []
    forked_from = {each.pid: each.parent for each in members if each.is_fork}
    parents: dict[int, Inheritance] = {}
    tops, read, stacks, not_found = [], [], [], []
    rows = limit * ROWS_OF_EACH if members else limit
    for snapshot in source.snapshots():
        heap, pid = Heap(snapshot), snapshot.process.pid
        if pid in forked_from.values():
            parents[pid] = Inheritance(snapshot)
        parent = parents.get(forked_from.get(pid, 0))
        inherited = parent.within(snapshot) if parent else None
        read.append(Totals.of(snapshot, inherited))
        listing = Listing(heap, inherited)
        try:
            tops.append(
                top := listing.inside(select(heap, path, prefers_path=True), rows)
                if path is not None
                else listing.whole(rows)
            )
        except NotFound as error:
            not_found.append(error)
            continue
        if any(row.path.startswith(f"{roots.THREAD} ->") for row in top.holders[:limit]):
            stacks += thread_stacks(heap)
        if heaps is not None:
            heaps.append(heap)
    if not tops:
        raise not_found[-1]
    return TopReport(combined(tops, limit), read, stacks, source.family, source.notes)
