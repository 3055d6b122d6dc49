"""The form in which a column compresses best: all of its first bytes, then all second bytes, and so on."""

from collections.abc import Iterable, Iterator

import numpy as np

from leakhunt.heap.snapshot import Array

# Neighbours in these columns are close in value, so most planes of their differences are nearly constant.
STORED_AS_DIFFERENCES = {"address", "edge_start", "edge_target", "text_ends", "buffers", "pools", "integers"}


def planes_of(name: str, column: Array) -> Iterator[bytes]:
    if name in STORED_AS_DIFFERENCES:
        numbers, column = _as_numbers(column), column.copy()
        _as_numbers(column)[1:] -= numbers[:-1]
    return (plane.tobytes() for plane in _as_planes(np.ascontiguousarray(column)))


def fill_from_planes(name: str, zeroes: Array, planes: Iterable[bytes]) -> None:
    """The reverse, into a column of zeroes. A plane that is too short raises ValueError."""
    for place, raw in zip(_as_planes(zeroes), planes, strict=True):
        if (plane := np.frombuffer(raw, np.uint8, len(place))).any():
            place[:] = plane
    if name in STORED_AS_DIFFERENCES:
        numbers = _as_numbers(zeroes)
        np.cumsum(numbers, axis=0, dtype=numbers.dtype, out=numbers)


def _as_planes(column: Array) -> Array:
    return np.asarray(column.view(np.uint8).reshape(-1, column.itemsize).T)


def _as_numbers(column: Array) -> Array:
    """A view with a row for each row, and a plain number for each field."""
    fields = len(column.dtype.names or "1")
    return np.asarray(column.view(column.dtype[0] if column.dtype.names else column.dtype).reshape(-1, fields))
