"""Writes columns of numbers as text. Python's formatting would take a minute for the largest heaps."""

from collections.abc import Iterator, Sequence

import numpy as np

from leakhunt.heap.snapshot import Array

# The text is put together from cells of four bytes. Those that a cell does not need are NUL, and are then deleted.
CELL = np.dtype("S4")
BASE = 10**CELL.itemsize
# By the value of a group of digits: its cell if it begins a number, and from BASE on its cell if it does not.
GROUPS = np.array([*(b"%d" % each for each in range(BASE)), *(b"%04d" % each for each in range(BASE))], CELL)


def lines_of(columns: Sequence[Array]) -> bytes:
    """A line for each row, with a comma before each number. No number may be negative."""
    cells = [cell for column in columns for cell in (b",", *_groups(column))]
    rows = np.empty((len(columns[0]), len(cells) + 1), CELL)
    for position, cell in enumerate([*cells, b"\n"]):
        rows[:, position] = cell
    return rows.tobytes().translate(None, b"\0")


def _groups(numbers: Array) -> Iterator[Array]:
    """Their digits in groups of four, the highest first."""
    if numbers.max(initial=0) < BASE:
        yield GROUPS.take(numbers)
        return
    higher = numbers // BASE
    yield from (np.where(higher > 0, group, b"") for group in _groups(higher))
    yield GROUPS.take(numbers - higher * BASE + BASE * (higher > 0))
