"""The CI gate."""

import os
import sys
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import Any

import click

from leakhunt.cli.options import html_option, json_option
from leakhunt.errors import LeakhuntError
from leakhunt.gate.policy.sizes import parse_size, parse_tolerance

FILE = click.Path(dir_okay=False, path_type=Path)


def explaining(parse: Callable[[object], object]) -> Callable[[object], object]:
    """click 8.1 drops the message of a ValueError."""

    def convert(value: object) -> object:
        try:
            return parse(value)
        except ValueError as error:
            raise click.BadParameter(str(error)) from error

    return convert


def size_option(name: str, explanation: str) -> Callable[[Callable[..., None]], Callable[..., None]]:
    return click.option(name, type=explaining(parse_size), metavar="SIZE", help=explanation)


@click.command()
@click.argument("target", metavar="MODULE:FUNCTION")
@click.option(
    "--repeats", type=click.IntRange(min=1), metavar="N", help="Calls to measure. [default: 3 to 30, by cost]"
)
@size_option("--max-growth", "Steady growth to allow for each call. [default: 0]")
@size_option("--max-retained", "Budget for what all the calls leave behind, caches included.")
@size_option("--max-peak", "Budget for what one call has in use at once.")
@click.option("--baseline", type=FILE, help="Fail only on a leak that is not in this file, or has grown.")
@click.option("--update-baseline", is_flag=True, help="Accept the leaks found, and write them to the baseline.")
@click.option(
    "--tolerance", type=explaining(parse_tolerance), metavar="25%|SIZE", help="How much a known leak may grow."
)
@click.option("--junit", type=FILE, help="Write JUnit XML.")
@click.option("--markdown", type=FILE, help="Write a Markdown summary.")
@click.option("--annotations/--no-annotations", default=None, help="Print GitHub annotations. [default: in Actions]")
@html_option
@json_option
def check(target: str, as_json: bool, html: Path | None, **options: Any) -> None:
    """Call a function again and again, and fail if its memory keeps growing.

    Give it as shop.jobs:run or scripts/job.py:main. It may be async, and takes no arguments. [tool.leakhunt] in
    pyproject.toml has the defaults.
    """
    from leakhunt.gate import output
    from leakhunt.gate.function import check_function, load_function
    from leakhunt.gate.policy.decision import Policy
    from leakhunt.gate.policy.settings import load_settings
    from leakhunt.gate.results import Result
    from leakhunt.report.terminal import print_json

    # The function may change the working directory.
    options = {name: value.absolute() if isinstance(value, Path) else value for name, value in options.items()}
    try:
        policy = Policy(load_settings(Path.cwd(), **options))
    except LeakhuntError as error:
        raise click.UsageError(str(error)) from error
    try:
        with _explaining_failures(target), _stdout_to_stderr() if as_json else nullcontext():
            result = check_function(target, load_function(target), policy.settings, html and html.absolute())
    except LeakhuntError as error:
        # Otherwise the reports of an earlier run would stand.
        policy.publish([Result(target, "inconclusive", reason=error.problem, is_error=True)])
        raise
    policy.apply(result)
    if as_json:
        print_json(output.document(result))
    else:
        click.echo(output.describe(result))
    for line in policy.publish([result]):
        click.echo(line, err=as_json)
    if result.fails:
        sys.exit(1)
    sys.exit(0 if result.is_checked else 3)


@contextmanager
def _explaining_failures(target: str) -> Iterator[None]:
    from leakhunt.gate.function import BadTarget

    try:
        yield
    except BadTarget as error:
        raise click.UsageError(str(error)) from error
    except (LeakhuntError, KeyboardInterrupt):
        raise
    # Also SystemExit: the function's own exit status would read as a verdict.
    except BaseException as error:
        traceback.print_exc()
        problem = f"Checking {target} raised {type(error).__name__}."
        raise LeakhuntError(problem, "The function must return, however often it is called.") from error


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Whatever the function or its children print must not mix with the JSON."""
    saved = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(saved, 1)
        os.close(saved)
