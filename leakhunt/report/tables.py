"""A result that has no verdict, in a form that both the terminal and the page can show."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from leakhunt import units
from leakhunt.report.terminal import print_json, say, show, table


@dataclass(frozen=True)
class Size:
    bytes: int
    is_change: bool = False  # a gain is then written with a plus sign

    def __str__(self) -> str:
        return ("+" if self.is_change and self.bytes > 0 else "") + units.size(self.bytes)


@dataclass(frozen=True)
class Count:
    number: int
    is_change: bool = False

    def __str__(self) -> str:
        return f"{self.number:+,}" if self.is_change and self.number else f"{self.number:,}"


Cell = str | Size | Count
Columns = dict[str, Sequence[Cell]]  # by their headings


class Table(NamedTuple):
    """A column with a Size or a Count in it is one of numbers. The others are names, and are shown as code."""

    caption: str
    headings: Sequence[str]
    rows: Sequence[Sequence[Cell]]


class Sheet(NamedTuple):
    title: str
    lead: list[str]  # sentences
    tables: list[Table]


def table_of(caption: str, columns: Columns) -> Table:
    """A column with nothing in it is left out."""
    kept = {heading: cells for heading, cells in columns.items() if any(cell != "" for cell in cells)}
    return Table(caption, list(kept), list(zip(*kept.values(), strict=True)))


def print_result(result: Sheet | dict[str, Any]) -> None:
    if isinstance(result, Sheet):
        print_sheet(result)
    else:
        print_json(result)


def print_sheet(sheet: Sheet) -> None:
    say(sheet.title, "bold")
    for sentence in sheet.lead:
        say(sentence)
    for each in sheet.tables:
        print_table(each)


def print_table(shown: Table) -> None:
    if not shown.rows:
        return
    columns = enumerate(zip(*shown.rows, strict=True))
    numeric = [at for at, cells in columns if not all(isinstance(cell, str) for cell in cells)]
    say()
    say(shown.caption, "dim")
    show(table([each.upper() for each in shown.headings], ([str(cell) for cell in row] for row in shown.rows), numeric))
