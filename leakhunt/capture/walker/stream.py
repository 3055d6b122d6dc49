"""Reads what the walker sends. protocol.py says what that is, and runtime/output.h has the other end."""

import ctypes
import mmap
import select
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import FileIO
from typing import Any

import numpy as np

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.layouts import ABSENT, Layout
from leakhunt.capture.walker.protocol import CHUNK_LIMIT, SENT, ChunkHeader
from leakhunt.heap.snapshot import Array, Collector

COLUMN_NAMES = list(SENT)
HEADER_SIZE = ctypes.sizeof(ChunkHeader)
HUGE_PAGE = 2 << 20
# With larger pages, a huge one is 32 MB or more, and most columns would fill only a little of it.
WANTS_HUGE_PAGES = processor.HUGE_PAGE_SIZE == HUGE_PAGE


class Buffer:
    """Grows without copying, which for columns this large is most of the cost."""

    def __init__(self) -> None:
        self._memory = mmap.mmap(-1, CHUNK_LIMIT, mmap.MAP_PRIVATE)
        self.used = self._touched = 0

    def _grow_to(self, size: int) -> None:
        while size > len(self._memory):
            self._memory.resize(4 * len(self._memory))
            if WANTS_HUGE_PAGES:
                with suppress(OSError):
                    self._memory.madvise(mmap.MADV_HUGEPAGE)

    def touch_ahead(self) -> None:
        """Has the kernel clear a page that will soon be needed, if this is a large column that has none ready."""
        if self.used < HUGE_PAGE or self._touched >= self.used + HUGE_PAGE:
            return
        self._touched = max(self._touched, self.used) + HUGE_PAGE
        self._grow_to(self._touched + 1)
        self._memory[self._touched] = 0

    def read_from(self, pipe: FileIO, count: int) -> None:
        end = self.used + count
        self._grow_to(end)
        # A page fault in the read would keep the pipe locked, and the walker waiting, while the page is cleared.
        self._memory[end - 1] = 0
        with memoryview(self._memory) as view:
            while self.used < end:
                if not (got := pipe.readinto(view[self.used : end])):
                    raise EOFError
                self.used += got

    def append(self, data: bytes) -> None:
        self._memory[self.used : self.used + len(data)] = data
        self.used += len(data)

    def release(self, start: int, size: int) -> None:
        self._memory.madvise(mmap.MADV_DONTNEED, start, size)

    def trim(self) -> None:
        """Gives back what huge pages and `touch_ahead` have made resident past its end."""
        if (end := self.used + -self.used % mmap.PAGESIZE) < len(self._memory):
            self.release(end, len(self._memory) - end)

    def array(self, dtype: Any) -> Array:
        return np.asarray(np.frombuffer(self._memory, np.uint8, self.used).view(dtype))


class Stream:
    def __init__(self, pipe: FileIO, chores: Iterable[Callable[[], None]] = ()) -> None:
        """As many `chores` are done as there is time for while the pipe is empty."""
        self._pipe, self._chores = pipe, iter(chores)
        self._buffers = {name: Buffer() for name in SENT}
        # The clone sends where each object's edges end, which is where the next one's start. The first start at 0.
        self._buffers["edge_start"].append(bytes(SENT["edge_start"].itemsize))
        self.received = 0
        self._poll = select.poll()
        self._poll.register(pipe, select.POLLIN)

    def read_until(self, name: str, on_chunk: Callable[[str], None]) -> list[int]:
        """Reads on until a column of single numbers has come, and returns them."""
        while not self._buffers[name].used:
            while not self._poll.poll(0) and (chore := next(self._chores, None)):
                chore()
            column, size = self._read_header()
            self._buffers[column].read_from(self._pipe, size)
            self.received += size
            on_chunk(column)
            # Clearing a huge page can take longer than the clone needs to fill the pipe, so do it when that is empty.
            if not self._poll.poll(0):
                self._buffers[column].touch_ahead()
        return [int(number) for number in self._buffers[name].array("<i8")]

    def _read_header(self) -> tuple[str, int]:
        """The column and the size of the next chunk."""
        raw = b""
        while len(raw) < HEADER_SIZE:
            if not (more := self._pipe.read(HEADER_SIZE - len(raw))):
                raise EOFError
            raw += more
        header = ChunkHeader.from_buffer_copy(raw)
        if header.column >= len(SENT) or not 0 < header.size <= CHUNK_LIMIT:
            raise ValueError("it sent a chunk that makes no sense")
        return COLUMN_NAMES[header.column], header.size

    def array(self, name: str) -> Array:
        return self._buffers[name].array(SENT[name])

    def trim(self) -> None:
        for buffer in self._buffers.values():
            buffer.trim()

    def release(self, name: str, rows: slice) -> None:
        """Gives back the memory of rows that begin a page. They, and the rest of their last page, then read as zero."""
        self._buffers[name].release(rows.start * SENT[name].itemsize, (rows.stop - rows.start) * SENT[name].itemsize)

    def collector(self, layout: Layout) -> Collector:
        """From a copy of the collector's state, followed by one of its statistics."""
        raw = self.array("collector").tobytes()

        def read(offset: int, size: int = 4) -> int:
            return int.from_bytes(raw[offset : offset + size], "little", signed=True)

        def optional(name: str) -> int | None:
            return None if layout[name] == ABSENT else read(layout[name], 8)

        statistics = []
        at = layout["sizeof_gc"]
        for ring in (layout["statistics_young_ring"], layout["statistics_old_ring"], layout["statistics_old_ring"]):
            # From 3.15 each generation has a ring of its latest totals, followed by the index of the newest.
            size = layout["sizeof_statistics"] * (1 if ring == ABSENT else ring)
            newest = at + (0 if ring == ABSENT else read(at + size, 1) * layout["sizeof_statistics"])
            statistics.append([read(newest + layout["statistics_collections"] + 8 * index, 8) for index in range(3)])
            at += size if ring == ABSENT else size + 8
        generations = [layout["gc_generations"] + number * layout["sizeof_generation"] for number in range(3)]
        thresholds, counts = (
            [read(each + layout[name]) for each in generations] for name in ("generation_threshold", "generation_count")
        )
        if layout["gc_work_to_do"] != ABSENT:
            # As the gc module has it: no third threshold, and first the old space that the next field says is visited.
            thresholds[2] = 0
            if read(layout["gc_work_to_do"] + 8):
                counts[1], counts[2] = counts[2], counts[1]
        return Collector(
            enabled=bool(read(layout["gc_enabled"])),
            debug=read(layout["gc_debug"]),
            collecting=bool(read(layout["gc_collecting"])),
            thresholds=thresholds,
            counts=counts,
            statistics=statistics,
            long_lived_total=optional("gc_long_lived_total"),
            long_lived_pending=optional("gc_long_lived_pending"),
            work_to_do=optional("gc_work_to_do"),
        )
