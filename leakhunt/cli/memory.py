"""The work of `memory`: asks each running process's copy what only that can tell, and accounts for its RSS."""

from leakhunt.capture.walker.reading import Capture
from leakhunt.cli.sources import Source
from leakhunt.explain.memory import describe_memory
from leakhunt.heap.dump import Dump
from leakhunt.heap.graph.analysis import Heap
from leakhunt.report.family_memory import print_family_memory
from leakhunt.report.memory import LiveFigures, print_memory, print_pages


def show_memory(source: Source, as_json: bool) -> None:
    shared, live, reports = source.shared_bytes(), dict[int, LiveFigures](), []

    def ask(taken: Capture) -> None:
        pid, clone = taken.snapshot.process.pid, taken.experiments
        tried = (clone.trimmed_bytes(), clone.allocator_total()) if clone else ()
        live[pid] = LiveFigures(shared.get(pid), *tried)

    for snapshot in source.snapshots(ask=ask):
        if isinstance(snapshot, Dump):
            return print_pages(snapshot, as_json)
        reports.append((describe_memory(Heap(snapshot)), live.get(snapshot.process.pid, LiveFigures())))
    if source.family:
        return print_family_memory(source.family, reports, source.notes, as_json)
    return print_memory(*reports[0], as_json)
