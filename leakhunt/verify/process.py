"""`leakhunt verify PID`: takes a snapshot, has its copy or clone make experiments, and compares the model with them."""

from leakhunt.capture.attach import capture
from leakhunt.capture.methods import MAX_PAUSE_SECONDS, Method
from leakhunt.diagnose.comparison import Comparison
from leakhunt.errors import LeakhuntError
from leakhunt.heap.graph.analysis import Heap
from leakhunt.verify import live

# An experiment fails if a thread of the target held a lock that it needs at the instant of the clone.
ATTEMPTS = 5


def verify_process(
    pid: int, method: Method = "auto", max_pause: float = MAX_PAUSE_SECONDS
) -> tuple[list[Comparison], list[str]]:
    """The comparisons, and why any were left out."""
    for _ in range(ATTEMPTS):
        with capture(pid, for_experiments=True, method=method, max_pause=max_pause) as taken:
            snapshot, clone = taken.snapshot, taken.experiments
            if not clone:
                raise LeakhuntError(
                    f"A real collection in a copy or a clone of process {pid} needs more memory than is left.",
                    "Use `verify --python EXE` instead.",
                )
            unreachable, table, mallinfo = clone.unreachable(), clone.pymalloc_table(), clone.mallinfo()
            has_mallinfo = clone.knows("mallinfo2")
        if unreachable is None or table is None or snapshot.collector.collecting or (has_mallinfo and not mallinfo):
            continue
        comparisons, skipped = [live.compare_unreachable(Heap(snapshot), unreachable)], []
        try:
            comparisons += live.compare_pools(snapshot, table)
        except LeakhuntError as error:
            skipped.append(error.problem)
        if mallinfo:
            of_malloc, left_out = live.compare_malloc(snapshot, mallinfo)
            return comparisons + of_malloc, skipped + left_out
        return comparisons, [*skipped, "malloc is not glibc 2.33 or later, which has mallinfo2."]
    raise LeakhuntError(
        f"Every experiment on process {pid} met a lock that one of its threads held.", "Try again when it is less busy."
    )
