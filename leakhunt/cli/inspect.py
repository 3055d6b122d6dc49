"""The commands that look at one instant, or compare two."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from leakhunt.cli.options import (
    DEFAULT_LIMIT,
    SOURCE,
    alone_option,
    html_option,
    json_option,
    limit_option,
    source_options,
    values_option,
)
from leakhunt.errors import LeakhuntError

if TYPE_CHECKING:
    from leakhunt.heap.graph.analysis import Heap

PICTURES = (".svg", ".png", ".pdf", ".dot")


def _picture_name(ctx: click.Context, param: click.Parameter, path: Path | None) -> Path | None:
    if path and path.suffix.lower() not in PICTURES:
        raise click.BadParameter(f"Give a name that ends in one of {', '.join(PICTURES)}.")
    return path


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
    from leakhunt.cli.sources import open_heap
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
    taken = open_heap(source, with_values=with_values, **how).snapshot
    record_declared_limits(taken)
    record_packages(taken)
    file.save(taken, output)
    print_saved(taken, output, as_json)


@click.command()
@click.argument("source", type=SOURCE)
@click.argument("path", required=False)
@limit_option
@alone_option
@values_option
@source_options
@html_option
@json_option
def top(source: int | Path, path: str | None, limit: int | None, html: Path | None, as_json: bool, **how: Any) -> None:
    """Show what is in memory now, and who holds it. With PATH, show what is inside that holder.

    SOURCE is a process id, which covers its Python descendants too, a snapshot file or a core file. PATH is a path
    that any command has printed, or an ending of one, in quotes. It may also be an address or a type.
    """
    from leakhunt.cli.sources import Source
    from leakhunt.cli.top import top_of
    from leakhunt.report.tables import print_result

    heaps: list[Heap] | None = [] if html else None
    report = top_of(Source(source, with_buffers=bool(html), **how), path, limit or DEFAULT_LIMIT, heaps)
    sheet = report.sheet(limit or DEFAULT_LIMIT)
    print_result(report.document(limit) if as_json else sheet)
    if html and heaps:
        from leakhunt.report.html.commands import write_top

        write_top(html, sheet, heaps, report.top.holders)


@click.command()
@click.argument("before", metavar="A", type=SOURCE)
@click.argument("after", metavar="B", type=SOURCE)
@limit_option
@source_options
@html_option
@json_option
def diff(
    before: int | Path, after: int | Path, limit: int | None, html: Path | None, as_json: bool, **how: Any
) -> None:
    """Show what grew and shrank from A to B, by holder and by type.

    Each is a process id, a snapshot file or a core file. They may be of different processes.
    """
    from leakhunt.cli.sources import open_heap
    from leakhunt.explain.difference import difference
    from leakhunt.report.difference import difference_document, difference_sheet
    from leakhunt.report.tables import print_result

    # A file that cannot be read is found out before any process is paused.
    sources = before, after
    heaps = {
        side: open_heap(sources[side], **how) for side in sorted((0, 1), key=lambda at: isinstance(sources[at], int))
    }
    found = difference(heaps[0], heaps[1], limit or DEFAULT_LIMIT)
    sheet = difference_sheet(found, limit or DEFAULT_LIMIT)
    print_result(difference_document(found, limit) if as_json else sheet)
    if html:
        from leakhunt.report.html.commands import write_difference

        write_difference(html, sheet, heaps[0], heaps[1], found)


@click.command()
@click.argument("source", type=SOURCE)
@click.argument("what", metavar="TYPE-ADDRESS-OR-PATH")
@click.option(
    "--graph",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_picture_name,
    help="Also draw the paths, in a .svg, .png, .pdf or .dot file.",
)
@limit_option
@alone_option
@values_option
@source_options
@json_option
def why(source: int | Path, what: str, graph: Path | None, limit: int | None, as_json: bool, **how: Any) -> None:
    """Show the paths that keep objects alive.

    SOURCE is a process id, a snapshot file or a core file. Name a type (Order, shop.models.Order), give one
    object's id(), or paste a path in quotes. Of a master and its workers, the largest that has such objects is shown.
    """
    from leakhunt.cli.sources import Source
    from leakhunt.cli.why import explained
    from leakhunt.explain.referrer_graph import referrer_graph
    from leakhunt.report.graph import require_drawable, write_graph
    from leakhunt.report.listings import print_why

    if graph:
        require_drawable(graph)
    heap, explanation = explained(Source(source, with_buffers=False, **how), what, limit or DEFAULT_LIMIT)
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
    from leakhunt.cli.sources import open_heap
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
@alone_option
@source_options
@json_option
def memory(source: int | Path, as_json: bool, **how: Any) -> None:
    """Show where every resident byte is.

    SOURCE is a process id, which covers its Python descendants too, a snapshot file or a core file.
    """
    from leakhunt.cli.memory import show_memory
    from leakhunt.cli.sources import Source

    show_memory(Source(source, for_experiments=True, **how), as_json)
