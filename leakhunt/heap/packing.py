"""Keeps a heap that may yet be needed in a fraction of its memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyzstd

from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.kernels import in_pieces
from leakhunt.heap.planes import fill_from_planes, planes_of
from leakhunt.heap.snapshot import WALKED, Array, Snapshot

# In bytes. Smaller columns come to a few megabytes in all, which is not worth the time.
LARGE_COLUMN = 500_000
# Lower levels save a tenth of the time, and take a fifth more room.
ZSTD_LEVEL = 1


class Packed:
    """The snapshot with its large columns compressed, and nothing that can be worked out again."""

    def __init__(self, snapshot: Snapshot, passing: Sequence[int]) -> None:
        columns = {name: getattr(snapshot, name) for name in (*WALKED, "integers")}
        large = {name: column for name, column in columns.items() if column.nbytes >= LARGE_COLUMN}
        self._columns = {name: _PackedColumn(name, column) for name, column in large.items()}
        self._rest = _with(snapshot, {name: np.empty(0, column.dtype) for name, column in large.items()})
        self._passing = passing

    def unpack(self) -> Heap:
        return Heap(_with(self._rest, {name: each.unpack() for name, each in self._columns.items()}), self._passing)


class _PackedColumn:
    """In pieces, so that it needs little memory meanwhile."""

    def __init__(self, name: str, column: Array) -> None:
        self._name, self._length, self._dtype = name, len(column), column.dtype

        def compress(rows: slice) -> tuple[int, list[bytes]]:
            return rows.start, [pyzstd.compress(plane, ZSTD_LEVEL) for plane in planes_of(name, column[rows])]

        self._planes_from = dict(in_pieces(len(column), compress))  # by the piece's first row

    def unpack(self) -> Array:
        column = np.zeros(self._length, self._dtype)

        def fill(rows: slice) -> None:
            fill_from_planes(self._name, column[rows], map(pyzstd.decompress, self._planes_from[rows.start]))

        in_pieces(self._length, fill)
        return column


def _with(snapshot: Snapshot, columns: dict[str, Any]) -> Snapshot:
    return replace(snapshot, **columns)
