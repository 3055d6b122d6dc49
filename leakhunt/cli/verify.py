"""The command that puts the model beside the real allocator and collector."""

import shutil
import sys
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import click

from leakhunt.cli.options import PID, json_option
from leakhunt.errors import LeakhuntError

if TYPE_CHECKING:
    from leakhunt.diagnose.comparison import Comparison

# An experiment fails if a thread of the target held a lock that it needs at the instant of the clone.
ATTEMPTS = 5


@click.command()
@click.argument("pid", type=PID, required=False)
@click.option("--python", metavar="EXE", help="Start this interpreter on built-in workloads instead.")
@json_option
def verify(pid: int | None, python: str | None, as_json: bool) -> None:
    """Compare the model with the real allocator and collector."""
    from leakhunt.verify.output import print_comparisons

    if (pid is None) == (python is None):
        raise click.UsageError("Give either a process id or --python EXE.")
    if python is not None and not (python := shutil.which(python)):
        raise click.UsageError("--python needs an interpreter's path, or its name on PATH.")
    checks, skipped = _verify_interpreter(str(Path(python).absolute())) if python else _verify_process(pid or 0)
    print_comparisons(checks, skipped, as_json)
    sys.exit(0 if all(check.ok for check in checks) else 1)


def _verify_process(pid: int) -> tuple[list["Comparison"], list[str]]:
    """The checks, and why any were left out."""
    from leakhunt.capture.attach import capture
    from leakhunt.heap.graph.analysis import Heap
    from leakhunt.verify import live

    for _ in range(ATTEMPTS):
        with capture(pid, for_experiments=True) as taken:
            snapshot, clone = taken.snapshot, taken.experiments
            if not clone:
                raise LeakhuntError(
                    f"A real collection in a clone of process {pid} needs more memory than it has left.",
                    "Use `verify --python EXE` instead.",
                )
            unreachable, table, mallinfo = clone.unreachable(), clone.pymalloc_table(), clone.mallinfo()
            has_mallinfo = clone.knows("mallinfo2")
        if unreachable is None or table is None or snapshot.collector.collecting or (has_mallinfo and not mallinfo):
            continue
        checks, skipped = [live.compare_unreachable(Heap(snapshot), unreachable)], []
        try:
            checks += live.compare_pools(snapshot, table)
        except LeakhuntError as error:
            skipped.append(error.problem)
        if mallinfo:
            of_malloc, left_out = live.compare_malloc(snapshot, mallinfo)
            return checks + of_malloc, skipped + left_out
        return checks, [*skipped, "malloc is not glibc 2.33 or later, which has mallinfo2."]
    raise LeakhuntError(
        f"Every experiment on process {pid} met a lock that one of its threads held.", "Try again when it is less busy."
    )


def _verify_interpreter(python: str) -> tuple[list["Comparison"], list[str]]:
    from leakhunt.capture.attach import take_snapshot
    from leakhunt.capture.recorders import allocator, census, collector
    from leakhunt.diagnose.allocator_replay import check_allocator
    from leakhunt.heap.graph.analysis import Heap
    from leakhunt.report.progress import Progress
    from leakhunt.verify.collector_replay import compare_collector
    from leakhunt.verify.live import compare_census

    with Progress() as progress:
        progress.doing("Replaying the allocator")
        checks = [replace(check, name=f"replay: {check.name}") for check in check_allocator(allocator.record(python))]
        progress.doing("Replaying the collector")
        checks += compare_collector(collector.run_programs(python))
        progress.doing("Counting objects")
        with census.counted_workload(python) as opinion:
            checks += compare_census(Heap(take_snapshot(opinion.pid)), opinion.counts, opinion.sizes)
            live, skipped = _verify_process(opinion.pid)
    return checks + live, skipped
