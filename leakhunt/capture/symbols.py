"""Names the C variable that an address in a library's static data belongs to."""

import mmap
import os
import stat
import struct
from functools import lru_cache

import numpy as np

from leakhunt.capture.elf import MAGIC, PT_LOAD
from leakhunt.capture.procfs import Mapping
from leakhunt.heap.snapshot import Array

SYMBOL = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("value", "<u8"), ("size", "<u8")]
)
FULL_TABLE, DYNAMIC_TABLE, IS_VARIABLE = 2, 11, 1
# With no symbol, words this close together are taken to be one table.
UNNAMED_SPAN = 4096

Variables = tuple[Array, Array, list[str]]  # starts and ends, from the start of the image; and names


def variable_names(pid: int, image: Mapping, addresses: Array) -> list[str]:
    starts, ends, names = _variables(f"/proc/{pid}/root{image.path}", image.inode)
    offsets = addresses - image.start
    before = np.searchsorted(starts, offsets, side="right") - 1
    return [
        names[index] if index >= 0 and offset < ends[index] else f"data near {offset // UNNAMED_SPAN * UNNAMED_SPAN:#x}"
        for index, offset in zip(before.tolist(), offsets.tolist(), strict=True)
    ]


@lru_cache(maxsize=1024)
def _variables(path: str, inode: int) -> Variables:
    """None are known if the file has been replaced since it was loaded, or is not what it should be."""
    try:
        about = os.stat(path)
        if about.st_ino == inode and stat.S_ISREG(about.st_mode):
            with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ) as data:
                return _parse(data)
    except (OSError, ValueError, IndexError, struct.error):
        pass
    return np.empty(0, int), np.empty(0, int), []


def _parse(data: mmap.mmap) -> Variables:
    if data[: len(MAGIC)] != MAGIC:
        raise ValueError
    segments_at, sections_at, segment_count, section_count = struct.unpack_from("<32xQQ8xH2xH", data)
    segments = struct.iter_unpack("<I12xQ32x", data[segments_at : segments_at + 56 * segment_count])
    base = min(start for kind, start in segments if kind == PT_LOAD)
    sections = list(struct.iter_unpack("<4xI16xQQI20x", data[sections_at : sections_at + 64 * section_count]))
    _, start, size, link = min(section for section in sections if section[0] in (FULL_TABLE, DYNAMIC_TABLE))
    symbols = np.frombuffer(data[start : start + size], SYMBOL)
    symbols = np.sort(symbols[(symbols["info"] & 0xF == IS_VARIABLE) & (symbols["size"] > 0)], order="value")
    strings = data[sections[link][1] : sections[link][1] + sections[link][2]]
    names = [strings[at : strings.index(0, at)].decode(errors="replace") for at in symbols["name"].tolist()]
    starts = symbols["value"].astype(np.int64) - base
    return starts, starts + symbols["size"].astype(np.int64), names
