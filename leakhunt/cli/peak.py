"""The command that catches a peak."""

import os
import time
from pathlib import Path
from typing import Any

import click

from leakhunt.cli.options import (
    DEFAULT_LIMIT,
    DURATION,
    PID,
    command_to_run,
    html_option,
    json_option,
    limit_option,
    max_pause_option,
    method_option,
    values_option,
)
from leakhunt.files import make_folder, require_writable


def _threshold(ctx: click.Context, param: click.Parameter, text: str | None) -> tuple[int, float] | None:
    """Bytes, or else a share. A bare number could be meant as either."""
    from leakhunt.gate.policy.sizes import parse_tolerance

    if text is None:
        return None
    try:
        found = parse_tolerance(text)
        if found.bytes or 0 < found.share < 1:
            return found.bytes, found.share
    except ValueError:
        pass
    raise click.BadParameter(f"{text!r} is neither a size like 1.5GB, nor a share of the limit between 0% and 100%.")


@click.command()
@click.argument("words", metavar="PID | -- COMMAND...", nargs=-1, required=True)
@click.option(
    "--above",
    metavar="SIZE|PERCENT",
    callback=_threshold,
    help="Only wait until RSS is above this size, or memory above this share of its limit, such as 85%.",
)
@click.option("--for", "seconds", type=DURATION, help="Stop after this long. [default: when the process ends]")
@click.option(
    "--save",
    type=click.Path(path_type=Path),
    metavar="FILE|DIR",
    help="Write each higher snapshot at once, to this file or folder. A name with no extension is a folder.",
)
@limit_option
@method_option
@max_pause_option
@values_option
@html_option
@json_option
def peak(
    words: tuple[str, ...],
    above: tuple[int, float] | None,
    seconds: float | None,
    save: Path | None,
    limit: int | None,
    html: Path | None,
    as_json: bool,
    **how: Any,
) -> None:
    """Show who held the memory when it was highest.

    Follows a running process, or starts a script or a command. It covers their Python descendants too. Ctrl-C reports
    on the highest so far.
    """
    from leakhunt.capture.linux.launching import started
    from leakhunt.capture.linux.processes import Family
    from leakhunt.explain.threads import thread_stacks
    from leakhunt.explain.top import Listing
    from leakhunt.heap.graph.analysis import Heap
    from leakhunt.hunt.peak.threshold import Above
    from leakhunt.hunt.peak.watch import PeakOptions, PeakWatch
    from leakhunt.report.listings import Totals
    from leakhunt.report.peak import peak_document, peak_sheet
    from leakhunt.report.tables import print_result
    from leakhunt.report.top import TopReport

    is_pid = len(words) == 1 and words[0].strip().isdecimal()
    subject = PID.convert(words[0], None, None) if is_pid else command_to_run(words)
    how["with_buffers"] = bool(save or html)
    options = PeakOptions(Above(*above) if above else None, seconds, _file_for(save) if save else None, how)
    if isinstance(subject, int):
        found = PeakWatch(Family(subject), options).run()
    else:
        with started(subject, output_to_stderr=as_json, trace=False) as program:
            found = PeakWatch(program.family, options, program).run()
    heap, rows = Heap(found.snapshot), limit or DEFAULT_LIMIT
    doubts = [doubt] if (doubt := found.snapshot.process.doubt) else []
    top = TopReport(Listing(heap).whole(rows), [Totals.of(found.snapshot)], thread_stacks(heap), notes=doubts)
    sheet = peak_sheet(found, top, rows)
    print_result(peak_document(found, top, limit) if as_json else sheet)
    if html:
        from leakhunt.report.html.commands import write_peak

        write_peak(html, sheet, heap, top.top.holders, found)


def _file_for(save: Path) -> Path:
    from leakhunt.hunt.saved import SUFFIX

    if save.is_dir() or not (save.suffix or save.exists()):
        make_folder(save)
        save /= f"peak-{time.strftime('%Y%m%dT%H%M%S')}-{os.getpid()}{SUFFIX}"
    require_writable(save)
    return save
