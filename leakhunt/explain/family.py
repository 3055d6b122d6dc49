"""Adds up a master and its workers. What a worker inherited counts once, for the master."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import replace

import numpy as np

from leakhunt.explain.top import Row, Top
from leakhunt.heap.graph.holders import TypeTotal
from leakhunt.heap.graph.shapes import stable_hash
from leakhunt.heap.snapshot import Array, Snapshot


class Inheritance:
    """What must be kept of a parent's snapshot, to know its objects again in those of its forks."""

    def __init__(self, parent: Snapshot) -> None:
        order = np.argsort(parent.address)
        self._addresses, self._marks = parent.address[order], _marks(parent)[order]

    def within(self, fork: Snapshot) -> Array:
        """A mask of the objects that have the same address, type and size as one of the parent's."""
        rows = np.minimum(np.searchsorted(self._addresses, fork.address), len(self._addresses) - 1)
        return np.asarray((self._addresses[rows] == fork.address) & (self._marks[rows] == _marks(fork)))


def _marks(snapshot: Snapshot) -> Array:
    types = np.array(list(map(stable_hash, snapshot.type_names)), np.uint64)
    return np.asarray(types[snapshot.type] ^ snapshot.size.astype(np.uint64))


def combined(tops: Sequence[Top], limit: int) -> Top:
    opened = _added([top.opened] for top in tops if top.opened)
    counts, sizes = Counter[str](), Counter[str]()
    for name, count, size in (total for top in tops for total in top.types):
        counts[name] += count
        sizes[name] += size
    types = sorted((TypeTotal(name, counts[name], sizes[name]) for name in counts), key=lambda each: -each.bytes)
    holders = _added(top.holders for top in tops)[:limit]
    return Top(holders, types, next(iter(opened), None), max(top.children for top in tops))


def _added(listings: Iterable[list[Row]]) -> list[Row]:
    """Rows of one path are added up. Where each process has several, as for a list's items, the largest go together."""
    by_path: dict[tuple[str, int], list[Row]] = {}
    for rows in listings:
        seen = Counter[str]()
        for row in rows:
            seen[row.path] += 1
            by_path.setdefault((row.path, seen[row.path]), []).append(row)
    return sorted(map(_sum, by_path.values()), key=lambda row: -row.total)


def _sum(rows: list[Row]) -> Row:
    """A process that has only what it inherited is not named."""
    rows = sorted((row for row in rows if row.total), key=lambda row: -row.total) or rows[:1]
    return replace(
        rows[0],
        count=sum(row.count for row in rows),
        bytes=sum(row.bytes for row in rows),
        shared_bytes=sum(row.shared_bytes for row in rows),
        pids=tuple(pid for row in rows for pid in row.pids),
    )
