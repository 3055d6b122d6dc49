"""Exported symbols, read from a process's memory: the file may be stripped, replaced or in another container."""

import struct
from collections.abc import Iterator

from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.procfs import Mapping, Memory

MAGIC = b"\x7fELF\x02\x01"  # 64 bits, little-endian
PT_LOAD, PT_DYNAMIC, PF_WRITE, PF_EXECUTE = 1, 2, 2, 1
PT_GNU_EH_FRAME = 0x6474E550
DT_HASH, DT_STRTAB, DT_SYMTAB, DT_GNU_HASH = 4, 5, 6, 0x6FFFFEF5
SYMBOL_SIZE = 24
# The target's memory is not trusted. These are far above any real image, and only bound what a forged one costs.
CHAIN_LIMIT = 10_000
SEGMENT_LIMIT = 1 << 30


class Image:
    """An executable or a shared library, as it is loaded."""

    def __init__(self, memory: Memory, first: Mapping) -> None:
        self.path = first.path
        self._memory = memory
        table, count = memory.unpack("<32xQ16xH", first.start)
        headers = list(struct.iter_unpack("<II8xQ16xQ8x", memory.read(first.start + table, 56 * count)))
        self._bias = first.start - min((start for kind, _, start, _ in headers if kind == PT_LOAD), default=0)
        spans = [
            (kind, flags, range(self._bias + start, self._bias + start + min(size, SEGMENT_LIMIT)))
            for kind, flags, start, size in headers
        ]
        self.code = [span for kind, flags, span in spans if kind == PT_LOAD and flags & PF_EXECUTE]
        self.data = [span for kind, flags, span in spans if kind == PT_LOAD and flags & PF_WRITE]
        self.unwind_index = next((span.start for kind, _, span in spans if kind == PT_GNU_EH_FRAME), None)
        dynamic = b"".join(self.read(span) for kind, _, span in spans if kind == PT_DYNAMIC)
        # glibc's loader relocates these entries in place, and musl's does not.
        entries = struct.iter_unpack("<qQ", dynamic[: len(dynamic) // 16 * 16])
        self._tables = {tag: value if value >= first.start else value + self._bias for tag, value in entries}

    def read(self, span: range) -> bytes:
        return self._memory.read(span.start, len(span))

    def runs(self, address: int) -> bool:
        return any(address in span for span in self.code)

    def find(self, name: str) -> int | None:
        return None if (extent := self.extent_of(name)) is None else extent.start

    def extent_of(self, name: str) -> range | None:
        wanted = name.encode() + b"\0"
        if not {DT_SYMTAB, DT_STRTAB} <= self._tables.keys():
            return None
        for index in self._gnu_chain(name) if DT_GNU_HASH in self._tables else self._classic_chain(name):
            entry = self._tables[DT_SYMTAB] + SYMBOL_SIZE * index
            name_offset, section, value, size = self._memory.unpack("<I2xHQQ", entry)
            if section and self._memory.read(self._tables[DT_STRTAB] + name_offset, len(wanted)) == wanted:
                return range(self._bias + value, self._bias + value + size)
        return None

    def _entry(self, table: int, index: int) -> int:
        return self._memory.unpack("<I", table + 4 * index)[0]

    def _gnu_chain(self, name: str) -> list[int]:
        digest = 5381
        for byte in name.encode():
            digest = (digest * 33 + byte) % 2**32
        bucket_count, first_symbol, bloom_words = self._memory.unpack("<III", self._tables[DT_GNU_HASH])
        buckets = self._tables[DT_GNU_HASH] + 16 + 8 * bloom_words
        chain = [self._entry(buckets, digest % bucket_count)] if bucket_count else [0]
        while (
            chain[0]
            and len(chain) < CHAIN_LIMIT
            and not self._entry(buckets, bucket_count + chain[-1] - first_symbol) & 1
        ):
            chain.append(chain[-1] + 1)
        return chain

    def _classic_chain(self, name: str) -> list[int]:
        digest = 0
        for byte in name.encode():
            digest = (digest << 4) + byte
            digest = (digest ^ (digest & 0xF0000000) >> 24) & 0x0FFFFFFF
        table = self._tables.get(DT_HASH)
        if not table or not (bucket_count := self._entry(table, 0)):
            return []
        chain = [self._entry(table, 2 + digest % bucket_count)]
        while chain[-1] and len(chain) < CHAIN_LIMIT:
            chain.append(self._entry(table, 2 + bucket_count + chain[-1]))
        return chain


def load_image(memory: Memory, first: Mapping) -> Image | None:
    """None if this mapping is not the start of a loaded image."""
    try:
        return Image(memory, first) if memory.read(first.start, len(MAGIC)) == MAGIC else None
    except OSError:
        return None


def loaded_images(pid: int, memory: Memory) -> Iterator[Image]:
    """The executable, and then the libraries."""
    mappings = procfs.mappings(pid)
    with_code = {mapping.path for mapping in mappings if "x" in mapping.permissions and mapping.path.startswith("/")}
    for mapping in mappings:
        if mapping.offset == 0 and mapping.path in with_code and (image := load_image(memory, mapping)):
            with_code.remove(mapping.path)
            yield image
