"""Which pages of a process hold what no file does. Asking brings none of them in."""

import os
from typing import NamedTuple

import numpy as np

from leakhunt.capture.arch import processor
from leakhunt.capture.linux.procfs import Mapping
from leakhunt.capture.linux.spans import Spans, in_pieces, joined, runs_in, spans_of, without

# The top byte of an entry in /proc/PID/pagemap.
PRESENT, SWAPPED, OF_A_FILE, GUARD, EXCLUSIVE = 0x80, 0x40, 0x20, 0x04, 0x01
ENTRY_SIZE = 8
BYTES_PER_READ = 256 << 20
# Reading across a gap this small, such as the guard between two stacks, costs less than another read.
LARGEST_BRIDGE = 1 << 20


class PrivatePages(NamedTuple):
    exclusive: Spans  # resident, and mapped by no other process
    others: Spans  # swapped, or still shared with a fork


def private_pages(pid: int, mappings: list[Mapping]) -> PrivatePages:
    wanted = joined(spans_of(mappings))
    gaps = np.column_stack([wanted[:-1, 1], wanted[1:, 0]])
    bridges = gaps[gaps[:, 1] - gaps[:, 0] <= LARGEST_BRIDGE]
    exclusive, others = [], []
    with open(f"/proc/{pid}/pagemap", "rb", buffering=0) as pagemap:
        for start, end in in_pieces(joined(wanted, bridges), BYTES_PER_READ).tolist():
            first, last = (address // processor.PAGE_SIZE * ENTRY_SIZE for address in (start, end))
            entries = np.frombuffer(os.pread(pagemap.fileno(), last - first, first), np.uint8)
            flags = entries[ENTRY_SIZE - 1 :: ENTRY_SIZE].copy()
            is_private = (flags & (PRESENT | SWAPPED) != 0) & (flags & (OF_A_FILE | GUARD) == 0)
            is_exclusive = flags & EXCLUSIVE != 0
            exclusive.append(runs_in(is_private & is_exclusive, start, processor.PAGE_SIZE))
            others.append(runs_in(is_private & ~is_exclusive, start, processor.PAGE_SIZE))
    return PrivatePages(without(joined(*exclusive), bridges), without(joined(*others), bridges))
