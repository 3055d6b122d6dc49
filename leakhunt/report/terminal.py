"""What every report is written with. Names come from the target, so all text is shown as it is, never interpreted."""

import json
from collections.abc import Iterable, Sequence
from typing import Any

from rich.console import Console
from rich.table import Table
from rich.text import Text

from leakhunt.units import size

__all__ = ["console", "plain", "print_json", "say", "say_labelled", "show", "size", "table"]

SCHEMA = 1
UNLIMITED_WIDTH = 10_000


def console(stderr: bool = False) -> Console:
    """In a pipe it has no colour, and does not wrap."""
    width = None if Console(stderr=stderr).is_terminal else UNLIMITED_WIDTH
    return Console(stderr=stderr, markup=False, emoji=False, highlight=False, width=width)


def plain(text: str, style: str = "") -> Text:
    """Control characters are spelled out, so that a name cannot move the cursor or start a line."""
    return Text("".join(each if each.isprintable() else ascii(each)[1:-1] for each in text), style)


def say(text: str = "", style: str = "", stderr: bool = False) -> None:
    """One line, which the terminal may wrap but which stays whole when it is copied."""
    console(stderr).print(plain(text, style), soft_wrap=True)


def say_labelled(label: str, text: str) -> None:
    console().print(Text.assemble((f"  {label:<11}", "dim"), plain(text)), soft_wrap=True)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], numeric: Sequence[int] = ()) -> Table:
    """The columns whose positions are in `numeric` are aligned to the right."""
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
        line = Text.assemble(*((segment.text, segment.style or "") for segment in segments))
        line.rstrip()
        output.print(line, soft_wrap=True)


def print_json(document: dict[str, Any]) -> None:
    print(json.dumps({"schema": SCHEMA, **document}, indent=2))
