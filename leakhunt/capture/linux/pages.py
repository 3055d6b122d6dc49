"""Which pages of a process hold what no file does. Asking brings none of them in."""

import errno
import os
import time
from typing import NamedTuple

import numpy as np

from leakhunt.capture.arch import processor
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.procfs import Mapping
from leakhunt.capture.linux.spans import Spans, in_pieces, joined, runs_in, spans_of, without

# The top byte of an entry in /proc/PID/pagemap.
PRESENT, SWAPPED, OF_A_FILE, GUARD, EXCLUSIVE = 0x80, 0x40, 0x20, 0x04, 0x01
ENTRY_SIZE = 8
BYTES_PER_READ = 256 << 20
# Reading across a gap this small, such as the guard between two stacks, costs less than another read.
LARGEST_BRIDGE = 1 << 20
# A hole is skipped only if that surely saves time. The unused part of a thread's stack is smaller than this.
SMALLEST_HOLE = 16 << 20


class PrivatePages(NamedTuple):
    exclusive: Spans  # resident, and mapped by no other process
    others: Spans  # swapped, or still shared with a fork


def private_pages(pid: int, mappings: list[Mapping], deadline: float | None = None) -> PrivatePages:
    """Raises TimeoutError after the deadline."""
    bridges = _bridges(mappings)
    exclusive, others = [], []
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        for start, end in in_pieces(spans_to_scan(pid, mappings, deadline), BYTES_PER_READ).tolist():
            _keep_to(deadline)
            first, last = (address // processor.PAGE_SIZE * ENTRY_SIZE for address in (start, end))
            entries = np.frombuffer(os.pread(pagemap.fileno(), last - first, first), np.uint8)
            flags = entries[ENTRY_SIZE - 1 :: ENTRY_SIZE].copy()
            is_private = (flags & (PRESENT | SWAPPED) != 0) & (flags & (OF_A_FILE | GUARD) == 0)
            is_exclusive = flags & EXCLUSIVE != 0
            exclusive.append(runs_in(is_private & is_exclusive, start, processor.PAGE_SIZE))
            others.append(runs_in(is_private & ~is_exclusive, start, processor.PAGE_SIZE))
    return PrivatePages(without(joined(*exclusive), bridges), without(joined(*others), bridges))


def spans_to_scan(pid: int, mappings: list[Mapping], deadline: float | None = None) -> Spans:
    """The pagemap has an entry even for a page that was never touched, and a reservation can be terabytes of those."""
    spans = joined(spans_of(mappings), _bridges(mappings))
    large = spans[spans[:, 1] - spans[:, 0] > BYTES_PER_READ]
    holes = without(large, _occupied(pid, large, deadline))
    return without(spans, holes[holes[:, 1] - holes[:, 0] >= SMALLEST_HOLE])


def _bridges(mappings: list[Mapping]) -> Spans:
    wanted = joined(spans_of(mappings))
    gaps = np.column_stack([wanted[:-1, 1], wanted[1:, 0]])
    return np.asarray(gaps[gaps[:, 1] - gaps[:, 0] <= LARGEST_BRIDGE])


def _occupied(pid: int, spans: Spans, deadline: float | None) -> Spans:
    """Covers every private page within these spans."""
    found = []
    for start, end in spans.tolist():
        while start < end:
            _keep_to(deadline)
            try:
                runs, start = procfs.scan_pages(pid, start, end, procfs.PAGE_IS_IN_USE, BYTES_PER_READ)
            except OSError:  # before Linux 6.7
                return spans_of(procfs.mappings_with_private_pages(pid))
            found += runs
    return spans_of(found)


def _keep_to(deadline: float | None) -> None:
    if deadline is not None and time.monotonic() > deadline:
        raise TimeoutError(errno.ETIMEDOUT, "the scan of its pages takes too long")
