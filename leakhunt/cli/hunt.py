"""The commands that compare snapshots and give a verdict."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from leakhunt.cli.options import (
    DURATION,
    PID,
    command_to_run,
    html_option,
    json_option,
    max_pause_option,
    method_option,
    root_option,
    values_option,
)
from leakhunt.hunt.defaults import DEFAULT_EVERY, DEFAULT_LENGTH

if TYPE_CHECKING:
    from leakhunt.diagnose.verdict import Diagnosis
    from leakhunt.hunt.rounds import HuntOptions

EXIT_STATUS = {"clean": 0, "waste": 0, "leak": 1, "inconclusive": 3}
ignore_option = click.option(
    "--ignore",
    "ignored",
    multiple=True,
    metavar="PATTERN",
    help="Leave out a finding with this path or fingerprint, where * stands for anything. May be repeated.",
)
app_option = click.option(
    "--app",
    multiple=True,
    metavar="PACKAGE",
    help="Count this installed package as your own code, so that its lines are blamed. May be repeated.",
)


def hunt_options(command: Callable[..., None]) -> Callable[..., None]:
    options = [
        click.option(
            "--for",
            "seconds",
            type=DURATION,
            help="Go on until a leak is proved, or for this long."
            f" [default: until decided, up to {DEFAULT_LENGTH} times --every]",
        ),
        click.option(
            "--rounds",
            type=click.IntRange(min=0),
            metavar="N",
            help="Take exactly so many snapshots instead; 0 goes on until Ctrl-C.",
        ),
        click.option(
            "--every",
            type=DURATION,
            default=f"{DEFAULT_EVERY}s",
            show_default=True,
            help="The average time between the first snapshots.",
        ),
        click.option(
            "--save",
            type=click.Path(file_okay=False, path_type=Path),
            metavar="DIR",
            help="Keep the snapshots in this folder.",
        ),
        click.option(
            "--watch/--no-watch",
            "may_watch",
            default=True,
            help="Measure the line with hardware watchpoints, or only infer it. [default: watch]",
        ),
        app_option,
        method_option,
        max_pause_option,
        ignore_option,
        values_option,
        html_option,
        json_option,
    ]
    for option in reversed(options):
        command = option(command)
    return command


@click.command()
@click.argument("pid", type=PID)
@hunt_options
def hunt(pid: int, as_json: bool, html: Path | None, **settings: Any) -> None:
    """Find out whether a process leaks, and what holds the memory.

    Covers its Python descendants too. Ctrl-C reports on the rounds so far.
    """
    from leakhunt.capture.linux.processes import Family
    from leakhunt.hunt.rounds import Hunt

    chosen = _options(**settings)
    _conclude(Hunt(Family(pid), chosen).run(), as_json, html)


@click.command(context_settings={"allow_interspersed_args": False})
@click.argument("command", nargs=-1, required=True)
@hunt_options
@click.option(
    "--wait", is_flag=True, help="Let the program run to its end. Otherwise it is stopped after the last round."
)
@click.option(
    "--trace", is_flag=True, help="Turn tracemalloc on, to show where leaked objects were made. Slows the program."
)
def run(command: tuple[str, ...], wait: bool, trace: bool, as_json: bool, html: Path | None, **settings: Any) -> None:
    """Start a script or a command, and hunt in it."""
    from leakhunt.capture.linux.launching import started
    from leakhunt.hunt.rounds import Hunt

    chosen = _options(**settings)
    with started(command_to_run(command), output_to_stderr=as_json, trace=trace) as program:
        diagnosis = Hunt(program.family, chosen, program).run()
        if wait:
            program.wait_for_end()
    _conclude(diagnosis, as_json, html)


@click.command()
@click.argument("files", nargs=-1, required=True, type=click.Path(path_type=Path))
@root_option
@app_option
@ignore_option
@html_option
@json_option
def report(
    files: tuple[Path, ...],
    root: Path,
    app: tuple[str, ...],
    ignored: tuple[str, ...],
    as_json: bool,
    html: Path | None,
) -> None:
    """Give the same verdict as hunt, from saved snapshots or core files.

    A folder stands for the snapshots that --save put in it.
    """
    from leakhunt.hunt.saved import diagnose_files

    _conclude(diagnose_files(files, ignored, app, root), as_json, html)


def _options(**settings: Any) -> "HuntOptions":
    from leakhunt.hunt.rounds import HuntOptions

    if settings["rounds"] is not None and settings["seconds"] is not None:
        raise click.UsageError("Give --for or --rounds, not both.")
    return HuntOptions(**settings)


def _conclude(diagnosis: "Diagnosis", as_json: bool, html: Path | None) -> NoReturn:
    from leakhunt.hunt.origins import with_origins
    from leakhunt.report.findings import print_diagnosis

    diagnosis = with_origins(diagnosis)
    print_diagnosis(diagnosis, as_json)
    if html:
        from leakhunt.report.html import write_html

        write_html(diagnosis, html)
    sys.exit(EXIT_STATUS[diagnosis.verdict])
