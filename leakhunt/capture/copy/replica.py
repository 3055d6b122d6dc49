"""The target's address space, as it is rebuilt in a helper: at the same addresses, with the same pages resident.

Code and constants come from the target's files. Shared memory and devices are left alone, and read as zeroes.
"""

import mmap
import os
from collections.abc import Iterable
from itertools import groupby

from leakhunt.capture.arch import processor
from leakhunt.capture.copy.helper import Helper
from leakhunt.capture.linux.procfs import Mapping
from leakhunt.capture.linux.spans import Spans, in_pieces, joined, size_within, spans_of, without
from leakhunt.capture.linux.target_files import OpenFile
from leakhunt.capture.walker.protocol import Action
from leakhunt.heap.snapshot import Array

# Workers take one piece at a time. Smaller ones would cost more system calls, and larger ones balance worse.
PIECE_SIZE = 4 << 20
# The main thread's stack grows as it is used, and experiments may run on it.
ROOM_FOR_MAIN_STACK = 8 << 20
PROTECTIONS = {"r": mmap.PROT_READ, "w": mmap.PROT_WRITE, "x": mmap.PROT_EXEC}


def is_rebuilt(mapping: Mapping) -> bool:
    return not mapping.permissions.startswith("---") and mapping.end <= processor.END_OF_MEMORY


def has_own_pages(mapping: Mapping) -> bool:
    """Reading a device's memory could have effects. With [vvar] zeroed, the vDSO asks the kernel for the time."""
    is_special = mapping.path.startswith(("[v", "/dev/")) and not mapping.path.startswith(("/dev/zero", "/dev/shm/"))
    return is_rebuilt(mapping) and mapping.permissions.endswith("p") and not is_special


def bytes_by_mapping(mappings: list[Mapping], pages: Spans) -> dict[Mapping, int]:
    within_reach = [mapping for mapping in mappings if mapping.end <= processor.END_OF_MEMORY]
    return dict(zip(within_reach, size_within(pages, spans_of(within_reach)).tolist(), strict=True))


class Replica:
    def __init__(self, helper: Helper, open_file: OpenFile) -> None:
        self._helper, self._open_file = helper, open_file
        self._workers = len(os.sched_getaffinity(0))
        self._mappings: list[Mapping] = []
        self._touched = spans_of([])  # all pages that have been populated or filled

    def follow(self, mappings: list[Mapping]) -> list[Mapping]:
        """Maps what is new since the last call, and keeps the pages of the rest. Returns those with no file at hand."""
        before, now = self._mappings, list(filter(is_rebuilt, mappings))
        if now == before:
            return []
        self._mappings = now
        self._helper.order(Action.UNMAP, without(spans_of(before), spans_of(now)))
        zeroed_now, zeroed_before = (spans_of(m for m in each if not _is_of_file(m)) for each in (now, before))
        self._helper.order(Action.MAP, without(zeroed_now, zeroed_before))
        new = sorted(set(filter(_is_of_file, now)) - set(before))
        return [each for _, same in groupby(new, lambda m: (m.path, m.inode)) for each in self._map_file(list(same))]

    def _map_file(self, mappings: list[Mapping]) -> list[Mapping]:
        spans = spans_of(mappings)
        try:
            file = self._open_file(mappings[0])
        except OSError:
            self._helper.order(Action.MAP, spans)
            return mappings
        with file:
            self._helper.order(Action.MAP, spans, source=file.fileno(), offsets=_offsets(mappings))
        return []

    def populate(self, pages: Spans) -> None:
        """Faulting a page in takes longer than filling it, so that is done while the target still runs."""
        huge = processor.HUGE_PAGE_SIZE
        inner = (pages + [huge - 1, 0]) // huge * huge  # noqa: RUF005
        self._helper.order(Action.ADVISE, inner[inner[:, 0] < inner[:, 1]], mmap.MADV_HUGEPAGE)
        self._helper.order(Action.POPULATE, in_pieces(pages, PIECE_SIZE), workers=self._workers)
        self._touched = joined(self._touched, pages)

    def fill(self, pages: Spans, source: int, *, shift: Array | int = 0, pid: int = 0) -> None:
        """From a descriptor that has each span at its address plus its `shift`; or straight from a process."""
        pieces = in_pieces(pages, PIECE_SIZE)
        if not isinstance(shift, int):
            shift = shift[pages[:, 0].searchsorted(pieces[:, 0], side="right") - 1]
        self._helper.order(Action.FILL, pieces, pid, source=source, offsets=pieces[:, 0] + shift, workers=self._workers)

    def note_filled(self, pages: Spans) -> None:
        self._touched = joined(self._touched, pages)

    def finish(self, pages: Spans) -> None:
        """Leaves only these pages resident, and gives each mapping its protection."""
        self._helper.order(Action.ADVISE, without(self._touched, pages), mmap.MADV_DONTNEED)
        stacks = [(each.start - ROOM_FOR_MAIN_STACK, each.start) for each in self._mappings if each.path == "[stack]"]
        self._helper.order(Action.MAP, without(spans_of(stacks), spans_of(self._mappings)))
        for protection, same in groupby(sorted(self._mappings, key=_protection), _protection):
            self._helper.order(Action.PROTECT, spans_of(same), protection)


def _is_of_file(mapping: Mapping) -> bool:
    """The vDSO counts as a library whose file is never at hand."""
    return mapping.path == "[vdso]" or (has_own_pages(mapping) and mapping.path.startswith("/"))


def _offsets(mappings: Iterable[Mapping]) -> Array:
    return spans_of((mapping.offset, 0) for mapping in mappings)[:, 0]


def _protection(mapping: Mapping) -> int:
    """As in a clone, a finalizer that would write to shared memory fails."""
    letters = mapping.permissions.replace("w", "") if "s" in mapping.permissions else mapping.permissions
    return sum(PROTECTIONS.get(letter, 0) for letter in letters)
