"""Sets of addresses, as arrays with a row of a start and an end for each span."""

from collections.abc import Iterable

import numpy as np

from leakhunt.heap.arrays import distinct
from leakhunt.heap.snapshot import Array

Spans = Array  # of int64, and of the shape (n, 2)


def spans_of(pairs: Iterable[tuple[object, ...]]) -> Spans:
    """Each item starts with a start and an end, as a mapping does."""
    return np.array([pair[:2] for pair in pairs], np.int64).reshape(-1, 2)


def total_size(spans: Spans) -> int:
    return int((spans[:, 1] - spans[:, 0]).sum())


def runs_in(is_wanted: Array, start: int, step: int) -> Spans:
    """Where a mask is true, if its items stand for `step` bytes each from `start` on."""
    edges = np.flatnonzero(np.diff(is_wanted, prepend=False, append=False))
    return start + step * edges.reshape(-1, 2)


def without(spans: Spans, others: Spans) -> Spans:
    """In order, with neighbours joined. The arguments may overlap and be in any order."""
    edges = distinct(np.concatenate([spans, others]))
    is_kept = (_depth_at(edges, spans) > 0) & (_depth_at(edges, others) == 0)
    return np.asarray(edges[runs_in(is_kept, 0, 1)])


def joined(*parts: Spans) -> Spans:
    return without(np.concatenate([spans_of([]), *parts]), spans_of([]))


def _depth_at(addresses: Array, spans: Spans) -> Array:
    begun, ended = (np.searchsorted(np.sort(column), addresses, side="right") for column in spans.T)
    return np.asarray(begun - ended)


def size_within(spans: Spans, bounds: Spans) -> Array:
    """For each of the bounds, how many bytes of these spans it encloses. The spans must be in order and apart."""
    totals = np.concatenate([[0], np.cumsum(spans[:, 1] - spans[:, 0])])
    begun = np.searchsorted(spans[:, 0], bounds, side="right")
    overshoot = np.maximum(np.concatenate([[0], spans[:, 1]])[begun] - bounds, 0)
    below = totals[begun] - overshoot
    return np.asarray(below[:, 1] - below[:, 0])


def in_pieces(spans: Spans, size: int) -> Spans:
    """Cut at each multiple of `size`."""
    first = spans[:, 0] // size
    counts = (spans[:, 1] - 1) // size - first + 1
    numbers = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts - first, counts)
    whole = np.repeat(spans, counts, axis=0)
    return np.column_stack([np.maximum(whole[:, 0], numbers * size), np.minimum(whole[:, 1], (numbers + 1) * size)])
