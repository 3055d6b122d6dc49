"""Options and arguments that several commands share."""

import os
import re
import shutil
import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import get_args

import click

from leakhunt.capture.methods import MAX_PAUSE_SECONDS, Method
from leakhunt.files import require_writable

LARGEST_PID = 2**22
SECONDS_IN = {
    **dict.fromkeys(("ms", "msec", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("", "s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hour", "hours"), 3600),
}


# ParamType takes a type argument only from click 8.4.
class Duration(click.ParamType):  # type: ignore[type-arg]
    """Seconds, from `30`, `30s`, `1.5m`, `500ms` or `1m30s`."""

    name = "duration"
    _part = r"\s*(\d+\.?\d*|\.\d+)\s*([a-z]*)\s*"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).lower()
        parts = re.findall(self._part, text)
        all_have_units = len(parts) == 1 or all(unit for _, unit in parts)
        if (
            parts
            and not re.sub(self._part, "", text)
            and all_have_units
            and all(unit in SECONDS_IN for _, unit in parts)
        ):
            seconds: float = sum(float(number) * SECONDS_IN[unit] for number, unit in parts)
            if 0 < seconds < 10**7:
                return seconds
        self.fail(f"{value!r} is not a duration above zero. Write it like 30, 30s, 1.5m or 500ms.", param, ctx)


class ProcessId(click.ParamType):  # type: ignore[type-arg]
    name = "pid"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> int:
        if not (str(value).strip().isdecimal() and 0 < int(str(value)) <= LARGEST_PID):
            self.fail(f"{value!r} is not a process id. `leakhunt ps` lists them.", param, ctx)
        return int(str(value))


class SourceArgument(click.ParamType):  # type: ignore[type-arg]
    """A process id, a snapshot file or a core file. A file whose name is a number is given as ./123."""

    name = "source"

    def convert(self, value: object, param: click.Parameter | None, ctx: click.Context | None) -> int | Path:
        return PID.convert(value, param, ctx) if str(value).strip().isdecimal() else Path(str(value))


DURATION, PID, SOURCE = Duration(), ProcessId(), SourceArgument()

DEFAULT_LIMIT = 10
limit_option = click.option(
    "-n",
    "--limit",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many rows to show. [default: 10; all types in JSON]",
)
alone_option = click.option("--alone", is_flag=True, help="Leave out the process's descendants.")
json_option = click.option("--json", "as_json", is_flag=True, help="Print one JSON document.")


def _writable(_context: click.Context, _parameter: click.Parameter, path: Path | None) -> Path | None:
    """Finds out before a hunt, rather than after it, that its report cannot be written."""
    if path:
        require_writable(path)
    return path


html_option = click.option(
    "--html",
    type=click.Path(dir_okay=False, path_type=Path),
    callback=_writable,
    help="Also write a report for a browser.",
)
values_option = click.option(
    "--values", "with_values", is_flag=True, help="Also record dict keys and short values. They may hold secrets."
)
method_option = click.option(
    "--method",
    type=click.Choice(get_args(Method)),
    default="auto",
    show_default=True,
    help="Read a copy of the process, or a clone. auto copies where that is brief, or a clone may not be safe.",
)
max_pause_option = click.option(
    "--max-pause",
    type=DURATION,
    default=f"{MAX_PAUSE_SECONDS:g}s",
    show_default=True,
    help="Refuse a copy that would pause the process for longer.",
)
root_option = click.option(
    "--root",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    default="/",
    metavar="DIR",
    help="Look for a core file's binaries under this folder.",
)


def source_options(command: Callable[..., None]) -> Callable[..., None]:
    """How to read a SOURCE."""
    return method_option(max_pause_option(root_option(command)))


def command_to_run(words: Sequence[str]) -> list[str]:
    """A script runs under the `python` that the shell would find, unless it is executable and names its own."""
    program = Path(words[0])
    if program.suffix == ".py" and program.is_file():
        with program.open("rb") as script:
            if os.access(program, os.X_OK) and script.read(2) == b"#!":
                return [str(program.absolute()), *words[1:]]
        return [shutil.which("python") or shutil.which("python3") or sys.executable, *words]
    if not shutil.which(words[0]):
        raise click.UsageError(f"{words[0]!r} is neither a Python script nor a program on PATH.")
    return list(words)
