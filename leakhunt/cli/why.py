"""The work of `why`: finds the process that has the objects."""

from leakhunt.cli.sources import Source
from leakhunt.explain.referrers import Explanation, explain
from leakhunt.explain.selection import NotFound
from leakhunt.heap.graph.analysis import Heap
from leakhunt.report.terminal import say


def explained(source: Source, what: str, limit: int) -> tuple[Heap, Explanation]:
    """A path that `top` has printed for a master is often a worker's."""
    answer: tuple[Heap, Explanation] | None = None
    errors = []
    for snapshot in source.snapshots(largest_first=True):
        heap = Heap(snapshot)
        try:
            answer = heap, explain(heap, what, limit)
        except NotFound as error:
            errors.append(error)
        if answer and answer[1].objects:
            break
    if not answer:
        raise errors[0]
    if source.family and answer[1].objects:
        pid = answer[0].snapshot.process.pid
        say(f"This is process {pid}, the largest that has it. Give a pid with --alone for another.", "dim", stderr=True)
    return answer
