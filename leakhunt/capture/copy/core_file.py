"""Parses an ELF core file. It may come from anyone, so each count is bounded, and nonsense raises ValueError."""

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import islice, pairwise
from typing import NamedTuple

from leakhunt.capture.arch import PROCESSORS, processor
from leakhunt.capture.arch.thread import GENERAL_REGISTERS
from leakhunt.capture.cpython.elf import MAGIC, PF_EXECUTE, PF_WRITE, PT_LOAD
from leakhunt.errors import LeakhuntError

HEADER = struct.Struct("<16xHH12xQQ8xH6x")  # type, machine, program headers, section headers, how many of the first
PROGRAM_HEADER = struct.Struct("<IIQQ8xQQ8x")  # type, flags, offset, address, size in the file, size in memory
ET_CORE, PT_NOTE, PF_READ = 4, 4, 4
COUNT_IS_IN_FIRST_SECTION = 0xFFFF  # PN_XNUM
NT_PRSTATUS, NT_PRPSINFO, NT_GNU_BUILD_ID, NT_AUXV, NT_FILE = 1, 3, 3, 6, 0x46494C45
REGISTERS_IN_STATUS = 112
SMALLEST_STATUS = 336  # in bytes, as on x86-64
AT_PHDR, AT_RANDOM = 3, 25  # these point into the executable, and into the main thread's stack
AT_PAGESZ = 6
# Four times the mappings that Linux allows by default, and the notes of some 20,000 threads.
SEGMENT_LIMIT = NOTE_LIMIT = 1 << 18
NOTES_SIZE_LIMIT = 256 << 20
# In bytes. Larger sets have the vector registers, which nothing here reads.
LARGEST_REGISTER_SET = 64


class Segment(NamedTuple):
    start: int
    end: int
    permissions: str
    offset: int  # in the core
    dumped: int  # how many of its first bytes were written there
    stored: int  # how many of those are still there


class MappedFile(NamedTuple):
    start: int
    end: int
    offset: int  # in that file
    path: str


@dataclass
class CoreFile:
    segments: list[Segment] = field(default_factory=list)
    pid: int = 0
    name: str = ""
    threads: list[dict[int, bytes]] = field(default_factory=list)  # the sets of registers of each, by type of note
    auxiliary: dict[int, int] = field(default_factory=dict)  # what the kernel told the program as it started
    files: list[MappedFile] = field(default_factory=list)

    @property
    def lost_bytes(self) -> int:
        return sum(segment.dumped - segment.stored for segment in self.segments)


def parse_core(descriptor: int) -> CoreFile:
    size = os.fstat(descriptor).st_size

    def read(offset: int, count: int, what: str) -> bytes:
        if offset + count > size:
            raise ValueError(f"it was cut short before the end of its {what}")
        return os.pread(descriptor, count, offset)

    kind, machine, table, sections, count = HEADER.unpack(header := read(0, HEADER.size, "header"))
    if not header.startswith(MAGIC) or kind != ET_CORE:
        raise ValueError("it is not the core of a 64-bit process")
    if machine != processor.ELF_MACHINE:
        theirs = next((each.MACHINE for each in PROCESSORS if machine == each.ELF_MACHINE), "another processor")
        raise _foreign(theirs, processor.MACHINE)
    if count == COUNT_IS_IN_FIRST_SECTION:
        (count,) = struct.unpack("<44xI", read(sections, 48, "section headers"))
    _require(count <= SEGMENT_LIMIT, "it has too many segments")
    headers = list(PROGRAM_HEADER.iter_unpack(read(table, count * PROGRAM_HEADER.size, "program headers")))
    core = CoreFile()
    offset, length = next(((each[2], each[4]) for each in headers if each[0] == PT_NOTE), (0, 0))
    _require(length <= NOTES_SIZE_LIMIT, "its notes are too large")
    for owner, kind, content in notes_in(read(offset, length, "notes")):
        if owner == b"CORE":
            _take_note(core, kind, content)
        elif owner == b"LINUX" and core.threads and len(content) <= LARGEST_REGISTER_SET:
            core.threads[-1][kind] = content
    loaded = [each[1:] for each in headers if each[0] == PT_LOAD and each[3] < processor.END_OF_MEMORY]
    core.segments = sorted(_segment(size, *each) for each in loaded)
    _require(bool(core.files and core.auxiliary), "it has no notes on the files that were loaded")
    _require_apart([each[:2] for each in core.segments])
    _require_apart([each[:2] for each in core.files])
    # Otherwise a small file could stand for any amount of memory.
    _require_apart(sorted((each.offset, each.offset + each.stored) for each in core.segments if each.stored))
    return core


def _require_like_kernel(auxiliary: dict[int, int]) -> None:
    """The helper must be able to map each page where the process had it."""
    if (size := auxiliary.get(AT_PAGESZ, processor.PAGE_SIZE)) != processor.PAGE_SIZE:
        raise _foreign(f"a kernel with pages of {size >> 10} kB", f"pages of {processor.PAGE_SIZE >> 10} kB")
    bits = (processor.END_OF_MEMORY - 1).bit_length()
    if (wanted := auxiliary.get(AT_RANDOM, 0).bit_length()) > bits:
        raise _foreign(f"a kernel with addresses of {wanted} bits", f"addresses of {bits} bits")


def _foreign(theirs: str, ours: str) -> LeakhuntError:
    return LeakhuntError(
        f"The core is from {theirs}, and this machine has {ours}.",
        "Run `leakhunt snapshot CORE -o FILE` on a machine like the one that it is from. That file opens anywhere.",
    )


def _segment(file_size: int, flags: int, offset: int, start: int, dumped: int, size: int) -> Segment:
    _require_pages(start, start + size)
    _require(dumped <= size and dumped % processor.PAGE_SIZE == 0, "the size of a segment makes no sense")
    letters = zip("rwx", (PF_READ, PF_WRITE, PF_EXECUTE), strict=True)
    permissions = "".join(letter if flags & bit else "-" for letter, bit in letters) + "p"
    left = max(file_size - offset, 0) // processor.PAGE_SIZE * processor.PAGE_SIZE
    return Segment(start, start + size, permissions, min(offset, file_size), dumped, min(dumped, left))


def notes_in(data: bytes) -> Iterator[tuple[bytes, int, bytes]]:
    """The owner, the type and the content of each."""

    def each() -> Iterator[tuple[bytes, int, bytes]]:
        at = 0
        while at + 12 <= len(data):
            owner_size, size, kind = struct.unpack_from("<III", data, at)
            start = at + 12 + owner_size + -owner_size % 4
            yield data[at + 12 : at + 12 + owner_size].rstrip(b"\0"), kind, data[start : start + size]
            at = start + size + -size % 4

    return islice(each(), NOTE_LIMIT)


def _take_note(core: CoreFile, kind: int, content: bytes) -> None:
    try:
        if kind == NT_PRSTATUS:
            _require(len(content) >= SMALLEST_STATUS, "it is short")
            core.threads.append({GENERAL_REGISTERS: content[REGISTERS_IN_STATUS:]})
        elif kind == NT_PRPSINFO:
            # The arguments follow, and may hold secrets.
            core.pid, name = struct.unpack_from("<24xI12x16s", content)
            core.name = name.split(b"\0")[0].decode(errors="replace")
        elif kind == NT_AUXV and not core.auxiliary:
            core.auxiliary = dict(struct.iter_unpack("<QQ", content[: processor.PAGE_SIZE]))
            _require_like_kernel(core.auxiliary)
        elif kind == NT_FILE and not core.files:
            core.files = _mapped_files(content)
    except (struct.error, ValueError) as error:
        raise ValueError("one of its notes makes no sense") from error


def _mapped_files(content: bytes) -> list[MappedFile]:
    count, page_size = struct.unpack_from("<QQ", content)
    _require(count <= SEGMENT_LIMIT, "it names too many files")
    names_at = 16 + 24 * count
    rows, names = struct.iter_unpack("<QQQ", content[16:names_at]), content[names_at:].split(b"\0", count)[:count]
    files = [
        MappedFile(start, end, page * page_size, os.fsdecode(name))
        for (start, end, page), name in zip(rows, names, strict=True)
    ]
    for file in files:
        _require_pages(file.start, file.end)
        _require_pages(file.offset, file.offset + processor.PAGE_SIZE)
    return sorted(files)


def _require_pages(start: int, end: int) -> None:
    is_aligned = start % processor.PAGE_SIZE == end % processor.PAGE_SIZE == 0
    _require(is_aligned and start < end <= processor.END_OF_MEMORY, "the address of a segment makes no sense")


def _require_apart(spans: list[tuple[int, int]]) -> None:
    _require(all(first[1] <= second[0] for first, second in pairwise(spans)), "its segments overlap")


def _require(holds: bool, problem: str) -> None:
    if not holds:
        raise ValueError(problem)
