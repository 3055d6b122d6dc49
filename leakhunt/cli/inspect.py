"""The commands that look at one instant."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from leakhunt.cli.options import SOURCE, json_option, source_options, values_option
from leakhunt.errors import LeakhuntError

if TYPE_CHECKING:
    from leakhunt.heap.graph.analysis import Heap
    from leakhunt.heap.snapshot import Snapshot

limit_option = click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many rows to show. [default: 10; all types in JSON]",
)
DEFAULT_LIMIT = 10
PICTURES = (".svg", ".png", ".pdf", ".dot")


def _picture_name(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in PICTURES:
        raise click.BadParameter(f"Give a name that ends in one of {', '.join(PICTURES)}.")
    return path


def open_heap(
    source: int | Path, with_values: bool = False, with_buffers: bool = True, *, root: Path, **how: Any
) -> "Heap":
    """`root` and `how` are the values of `source_options`."""
    from leakhunt.capture.files import snapshot_in

    if isinstance(source, Path):
        return _heap_of(snapshot_in(source, root, with_values=with_values, with_buffers=with_buffers))
    from leakhunt.capture.attach import take_snapshot
    from leakhunt.capture.linux.memory_limits import volunteer_for_oom_killer
    from leakhunt.report.progress import Progress

    volunteer_for_oom_killer()
    with Progress() as progress:
        progress.doing(f"Reading process {source}")
        taken = take_snapshot(source, with_values=with_values, with_buffers=with_buffers, announce=progress.done, **how)
    return _heap_of(taken)


def _heap_of(snapshot: "Snapshot") -> "Heap":
    """Whatever is then shown of it, the user first hears what may be wrong with it."""
    from leakhunt.heap.graph.analysis import Heap
    from leakhunt.report.terminal import say

    if snapshot.process.doubt:
        say(snapshot.process.doubt, "yellow", stderr=True)
    return Heap(snapshot)


@click.command()
@json_option
def ps(as_json: bool) -> None:
    """List Python processes, and whether they can be attached to."""
    from leakhunt.capture.discovery import python_processes
    from leakhunt.report.listings import print_processes

    print_processes(python_processes(), as_json)


@click.command()
@click.argument("source", type=SOURCE)
@click.option(
    "-o", "--output", type=click.Path(dir_okay=False, path_type=Path), required=True, help="The file to write."
)
@values_option
@source_options
@json_option
def snapshot(source: int | Path, output: Path, with_values: bool, as_json: bool, **how: Any) -> None:
    """Save one snapshot of a process.

    SOURCE is a process id or a core file.
    """
    from leakhunt.capture.files import is_core
    from leakhunt.diagnose.limits.record import record_declared_limits
    from leakhunt.files import require_writable
    from leakhunt.heap import file
    from leakhunt.hunt.installed import record_packages
    from leakhunt.report.listings import print_saved

    require_writable(output)
    if isinstance(source, Path) and not is_core(source):
        raise click.UsageError(f"{source} is neither a process id nor a core file that can be read.")
    if isinstance(source, Path) and output.exists() and output.samefile(source):
        raise LeakhuntError(f"{output} is the core itself.", "Give -o another name.")
    taken = open_heap(source, with_values, **how).snapshot
    record_declared_limits(taken)
    record_packages(taken)
    file.save(taken, output)
    print_saved(taken, output, as_json)


@click.command()
@click.argument("source", type=SOURCE)
@limit_option
@values_option
@source_options
@json_option
def top(source: int | Path, limit: int | None, with_values: bool, as_json: bool, **how: Any) -> None:
    """Show what is in memory now, and who holds it.

    SOURCE is a process id, a snapshot file or a core file.
    """
    from concurrent.futures import ThreadPoolExecutor

    from leakhunt.heap.graph.holders import largest_holders, type_totals
    from leakhunt.report.listings import print_top

    heap = open_heap(source, with_values, with_buffers=False, **how)
    with ThreadPoolExecutor(1) as pool:
        types, holders = pool.submit(type_totals, heap.snapshot), largest_holders(heap, limit or DEFAULT_LIMIT)
    print_top(heap.snapshot, types.result()[: limit or (None if as_json else DEFAULT_LIMIT)], holders, as_json)


@click.command()
@click.argument("source", type=SOURCE)
@click.argument("what", metavar="TYPE-OR-ADDRESS")
@click.option(
    "--graph",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_picture_name,
    help="Also draw the paths, in a .svg, .png, .pdf or .dot file.",
)
@limit_option
@values_option
@source_options
@json_option
def why(
    source: int | Path, what: str, graph: Path | None, limit: int | None, with_values: bool, as_json: bool, **how: Any
) -> None:
    """Show the paths that keep objects alive.

    SOURCE is a process id, a snapshot file or a core file. Name a type (Order, shop.models.Order), or
    give one object's id().
    """
    from leakhunt.explain.referrer_graph import referrer_graph
    from leakhunt.explain.referrers import explain
    from leakhunt.report.graph import require_drawable, write_graph
    from leakhunt.report.listings import print_why

    if graph:
        require_drawable(graph)
    heap = open_heap(source, with_values, with_buffers=False, **how)
    explanation = explain(heap, what, limit or DEFAULT_LIMIT)
    if graph:
        write_graph(referrer_graph(heap, explanation), graph)
    print_why(explanation, as_json)


@click.command()
@click.argument("source", type=SOURCE)
@source_options
@json_option
def gc(source: int | Path, as_json: bool, **how: Any) -> None:
    """Show the collector's state, and the garbage that waits for it.

    SOURCE is a process id, a snapshot file or a core file.
    """
    from leakhunt.explain.collector import describe_collector
    from leakhunt.report.collector import print_collector

    heap = open_heap(source, **how)
    if runtime := heap.snapshot.process.runtime:
        raise LeakhuntError(
            f"`leakhunt gc` is about CPython's collector, and this is a dump of {runtime}.",
            "`leakhunt memory` counts its garbage.",
        )
    print_collector(describe_collector(heap), as_json)


@click.command()
@click.argument("source", type=SOURCE)
@source_options
@json_option
def memory(source: int | Path, as_json: bool, root: Path, **how: Any) -> None:
    """Show where every resident byte is.

    SOURCE is a process id, a snapshot file or a core file.
    """
    from leakhunt.capture.arch import require_platform
    from leakhunt.capture.attach import capture
    from leakhunt.capture.linux import procfs
    from leakhunt.capture.linux.memory_limits import volunteer_for_oom_killer
    from leakhunt.explain.memory import describe_memory
    from leakhunt.heap.dump import Dump
    from leakhunt.report.memory import LiveFigures, print_memory, print_pages
    from leakhunt.report.progress import Progress

    if isinstance(source, Path):
        heap = open_heap(source, root=root)
        if isinstance(heap.snapshot, Dump):
            return print_pages(heap.snapshot, as_json)
        return print_memory(describe_memory(heap), LiveFigures(), as_json)
    require_platform()
    with procfs.explaining_failures(source):
        shared = procfs.shared_bytes(source)
    volunteer_for_oom_killer()
    with capture(source, for_experiments=True, announce=Progress(animated=False).done, **how) as taken:
        clone = taken.experiments
        live = LiveFigures(shared, clone.trimmed_bytes(), clone.allocator_total()) if clone else LiveFigures(shared)
    print_memory(describe_memory(_heap_of(taken.snapshot)), live, as_json)
