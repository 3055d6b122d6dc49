"""Keeps a heap that may yet be needed in a fraction of its memory."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyzstd

from leakhunt.heap.file import from_stored, to_stored
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.kernels import in_pieces
from leakhunt.heap.snapshot import WALKED, Array, Snapshot

# In bytes. Smaller columns come to a few tens of megabytes in all, which is not worth the time.
LARGE_COLUMN = 4 << 20
# Lower levels save a tenth of the time, and take a fifth more room.
ZSTD_LEVEL = 1


class Packed:
    """The snapshot with its large columns compressed, and nothing that can be worked out again."""

    def __init__(self, snapshot: Snapshot, passing: Sequence[int]) -> None:
        large = {name: column for name in WALKED if (column := getattr(snapshot, name)).nbytes >= LARGE_COLUMN}
        self._columns = {name: _compressed(name, column) for name, column in large.items()}
        self._rest = _with(snapshot, {name: np.empty(0, WALKED[name]) for name in large})
        self._passing = passing

    def unpack(self) -> Heap:
        columns = {name: _decompressed(name, pieces) for name, pieces in self._columns.items()}
        return Heap(_with(self._rest, columns), self._passing)


def _compressed(name: str, column: Array) -> list[bytes]:
    """In pieces, so that it needs little memory meanwhile."""

    def compress(rows: slice) -> bytes:
        return pyzstd.compress(to_stored(name, column[rows]).view(np.uint8).data, ZSTD_LEVEL)

    return in_pieces(len(column), compress)


def _decompressed(name: str, pieces: list[bytes]) -> Array:
    stored = (np.frombuffer(pyzstd.decompress(piece), WALKED[name]) for piece in pieces)
    return np.concatenate([from_stored(name, each.copy()) for each in stored])


def _with(snapshot: Snapshot, columns: dict[str, Any]) -> Snapshot:
    return replace(snapshot, **columns)
