"""`leakhunt verify --python EXE`: starts the interpreter on built-in workloads, and compares the model with it."""

from dataclasses import replace

from leakhunt.capture.attach import take_snapshot
from leakhunt.capture.recorders import allocator, census, collector
from leakhunt.diagnose.allocator_replay import check_allocator
from leakhunt.diagnose.comparison import Comparison
from leakhunt.heap.graph.analysis import Heap
from leakhunt.report.progress import Progress
from leakhunt.verify.collector_replay import compare_collector
from leakhunt.verify.live import compare_census
from leakhunt.verify.process import verify_process


def verify_interpreter(python: str) -> tuple[list[Comparison], list[str]]:
    """The comparisons, and why any were left out."""
    with Progress() as progress:
        progress.doing("Replaying the allocator")
        comparisons = [replace(each, name=f"replay: {each.name}") for each in check_allocator(allocator.record(python))]
        progress.doing("Replaying the collector")
        comparisons += compare_collector(collector.run_programs(python))
        progress.doing("Counting objects")
        with census.counted_workload(python) as opinion:
            comparisons += compare_census(Heap(take_snapshot(opinion.pid)), opinion.counts, opinion.sizes)
            of_process, skipped = verify_process(opinion.pid)
    return comparisons + of_process, skipped
