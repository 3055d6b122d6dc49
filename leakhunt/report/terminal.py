"""What every report is written with. Names come from the target, so all text is shown as it is, never interpreted.

rich takes a tenth of a short command's time to load. That is put off, so that it can happen during the capture.
"""

from __future__ import annotations

import json
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

from leakhunt.units import size

if TYPE_CHECKING:
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

__all__ = ["console", "plain", "print_json", "say", "say_labelled", "show", "size", "table"]

SCHEMA = 1
UNLIMITED_WIDTH = 10_000


def console(stderr: bool = False) -> Console:
    """In a pipe it has no colour, and does not wrap."""
    from rich.console import Console

    width = None if Console(stderr=stderr).is_terminal else UNLIMITED_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def plain(text: str, style: str = "") -> Text:
    """Control characters are spelled out, so that a name cannot move the cursor or start a line."""
    from rich.text import Text

    return Text("".join(each if each.isprintable() else ascii(each)[1:-1] for each in text), style)


def say(text: str = "", style: str = "", stderr: bool = False) -> None:
    """One line, which the terminal may wrap but which stays whole when it is copied."""
    console(stderr).print(plain(text, style), soft_wrap=True)


def say_labelled(label: str, text: str) -> None:
    console().print(plain("").append(f"  {label:<11}", "dim").append(plain(text)), soft_wrap=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[int] = ()) -> Table:
    """The columns whose positions are in `numeric` are aligned to the right."""
    from rich.table import Table

    result = Table(box=None, pad_edge=False, show_header=any(headings), header_style="bold")
    for position, heading in enumerate(headings):
        is_number = position in numeric
        result.add_column(heading, justify="right" if is_number else "left", no_wrap=is_number, overflow="fold")
    for row in rows:
        result.add_row(*map(plain, row))
    return result


def show(rows: Table) -> None:
    """Prints a table without the spaces that pad its lines."""
    output = console()
    for segments in output.render_lines(rows, pad=False):
        line = plain("").append_tokens((segment.text, segment.style) for segment in segments)
        line.rstrip()
        output.print(line, soft_wrap=True)


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps({"schema": SCHEMA, **document}, indent=2))
