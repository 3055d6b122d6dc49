"""The memory of a process as its core file has it, with the code and constants from its binaries."""

import os
import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import BinaryIO

import numpy as np

from leakhunt.capture.arch import processor
from leakhunt.capture.copy.core_file import NT_GNU_BUILD_ID, PROGRAM_HEADER, PT_NOTE, CoreFile, Segment, notes_in
from leakhunt.capture.cpython.elf import MAGIC
from leakhunt.capture.linux.procfs import Mapping, Memory
from leakhunt.capture.linux.spans import Spans, joined, runs_in, size_within, spans_of
from leakhunt.capture.linux.target_files import FileView
from leakhunt.capture.linux.threads import Position, position_from

PAGE = processor.PAGE_SIZE
BYTES_PER_READ = 4 << 20
# Far above any real process. It bounds how many files a forged core has leakhunt open.
BINARY_LIMIT = 10_000
# Finding the interpreter takes a few MB, with each read counted as a page or more. Forged tables could ask for any.
READ_BUDGET = 512 << 20


class CoreMemory(Memory):
    """A core has the first page of each binary. A file stands in for the rest only if that shows it to be the same."""

    def __init__(self, descriptor: int, core: CoreFile, root: Path) -> None:
        super().__init__(descriptor)
        self._core, self._view = core, FileView(str(root), os.geteuid(), reads_anything=True)
        self._starts = [segment.start for segment in core.segments]
        self.mappings = _mappings(core)
        self._mapping_starts = [mapping.start for mapping in self.mappings]
        self._budget = READ_BUDGET
        self._first_pages: dict[str, bytes] = {}
        for file in core.files:
            if file.offset == 0 and len(self._first_pages) < BINARY_LIMIT:
                page = self._stored(file.start, PAGE)
                self._first_pages |= {file.path: page} if page.startswith(MAGIC) else {}

    @cached_property
    def positions(self) -> list[Position]:
        return [position_from(processor.Registers.of(_DumpedThread(self, sets))) for sets in self._core.threads]

    def open_file(self, mapping: Mapping) -> BinaryIO:
        """Never one that is no binary: the core's code would get to read it."""
        if mapping.path not in self._first_pages:
            raise FileNotFoundError
        file = self._view.open(mapping.path.removesuffix(" (deleted)"))
        if _identity(file.read(PAGE)) != _identity(self._first_pages[mapping.path]):
            file.close()
            raise FileExistsError
        return file

    def missing_binaries(self) -> list[str]:
        """Their paths, with the reason if there is such a file."""
        missing = []
        for path in self._first_pages:
            try:
                self.open_file(Mapping(0, 0, "", 0, 0, path)).close()
            except FileExistsError:
                missing.append(f"{path} (the file there is another build)")
            except (OSError, ValueError):
                missing.append(path)
        return missing

    def read_up_to(self, address: int, size: int) -> bytes:
        self._budget -= max(size, PAGE)
        if self._budget < 0:
            raise ValueError("the tables in its memory lead on without end")
        parts = []
        while size > 0 and (part := self._stored(address, size) or self._not_dumped(address, size)):
            parts.append(part)
            address, size = address + len(part), size - len(part)
        return b"".join(parts)

    def _stored(self, address: int, size: int) -> bytes:
        index = bisect_right(self._starts, address) - 1
        if index < 0 or (within := address - self._starts[index]) >= (segment := self._core.segments[index]).stored:
            return b""
        return os.pread(self.fileno(), min(size, segment.stored - within), segment.offset + within)

    def _not_dumped(self, address: int, size: int) -> bytes:
        index = bisect_right(self._mapping_starts, address) - 1
        if index < 0 or address >= (mapping := self.mappings[index]).end:
            return b""
        with suppress(OSError, ValueError), self.open_file(mapping) as file:
            return os.pread(file.fileno(), min(size, mapping.end - address), mapping.offset + address - mapping.start)
        return b""

    def stored_pages(self, segment: Segment, *, with_zeroes: bool) -> Spans:
        """A core does not tell a page of zeroes from one that was never touched, and most are the second."""
        if with_zeroes:
            return spans_of([(segment.start, segment.start + segment.stored)] if segment.stored else [])
        runs = []
        for within, data in self._chunks(segment):
            is_used = np.frombuffer(data, np.uint64).reshape(-1, PAGE // 8).any(axis=1)
            runs.append(runs_in(np.asarray(is_used), segment.start + within, PAGE))
        return joined(*runs)

    def _chunks(self, segment: Segment) -> Iterator[tuple[int, bytes]]:
        """It skips the holes of a sparse file, which may be of any size."""
        within = 0
        while within < segment.stored:
            try:
                found = os.lseek(self.fileno(), segment.offset + within, os.SEEK_DATA)
            except OSError:  # only a hole is left
                return
            if (within := (found - segment.offset) // PAGE * PAGE) < segment.stored:
                yield within, self._stored(segment.start + within, BYTES_PER_READ)
            within += BYTES_PER_READ


@dataclass(frozen=True)
class _DumpedThread:
    memory: Memory
    sets: dict[int, bytes]

    def register_set(self, note: int, size: int) -> bytes:
        return self.sets.get(note, b"")[:size].ljust(size, b"\0")

    def peek(self, address: int) -> int:
        return int.from_bytes(self.memory.read_up_to(address, 8), "little")


def _mappings(core: CoreFile) -> list[Mapping]:
    """What was cut off the core is left out, so that reading it fails."""
    files = {file.start: file for file in core.files}
    mappings = []
    for segment in core.segments:
        end = segment.end if segment.stored == segment.dumped else segment.start + segment.stored
        offset, path = files[segment.start][2:] if segment.start in files else (0, "")
        if end > segment.start:
            mappings.append(Mapping(segment.start, end, segment.permissions, offset, 0, path))
    # gcore has no segment for code and constants that are as their file has them.
    covered = size_within(spans_of(core.segments), spans_of(core.files))
    unlisted = [file for file, size in zip(core.files, covered, strict=True) if not size]
    return sorted(mappings + [Mapping(each.start, each.end, "r-xp", each.offset, 0, each.path) for each in unlisted])


def _identity(first_page: bytes) -> bytes:
    """Its build id, which stripping leaves as it is; or, if it has none there, the whole page."""
    with suppress(struct.error):
        table, count = struct.unpack_from("<32xQ16xH", first_page)
        headers = PROGRAM_HEADER.iter_unpack(first_page[table : table + count * PROGRAM_HEADER.size])
        for offset, size in ((each[2], each[4]) for each in headers if each[0] == PT_NOTE):
            for owner, kind, content in notes_in(first_page[offset : offset + size]):
                if (owner, kind) == (b"GNU", NT_GNU_BUILD_ID) and content:
                    return content
    return first_page
