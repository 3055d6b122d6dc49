"""Names the C variable that an address in a library's static data belongs to."""

import os
import struct
from typing import BinaryIO

import numpy as np

from leakhunt.capture.cpython.elf import MAGIC, PT_LOAD
from leakhunt.capture.linux.procfs import Mapping
from leakhunt.capture.linux.target_files import OpenFile
from leakhunt.heap.snapshot import Array

SYMBOL = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("value", "<u8"), ("size", "<u8")]
)
FULL_TABLE, DYNAMIC_TABLE, IS_VARIABLE = 2, 11, 1
# With no symbol, words this close together are taken to be one table.
UNNAMED_SPAN = 4096
# The file is not trusted, so these bound how many bytes are read for a table and for a name.
TABLE_LIMIT, NAME_LIMIT = 1 << 28, 256

Variables = tuple[Array, Array, list[str]]  # starts and ends, from the start of the image; and names

# By the file's device, inode and time of change.
_known: dict[tuple[int, int, int], Variables] = {}


def variable_names(open_file: OpenFile, image: Mapping, addresses: Array) -> list[str]:
    starts, ends, names = _variables(open_file, image)
    offsets = addresses - image.start
    before = np.searchsorted(starts, offsets, side="right") - 1
    return [
        names[index] if index >= 0 and offset < ends[index] else f"data near {offset // UNNAMED_SPAN * UNNAMED_SPAN:#x}"
        for index, offset in zip(before.tolist(), offsets.tolist(), strict=True)
    ]


def _variables(open_file: OpenFile, image: Mapping) -> Variables:
    """None are known if the file is out of reach, or is not what it should be."""
    try:
        with open_file(image) as file:
            about = os.fstat(file.fileno())
            if (identity := (about.st_dev, about.st_ino, about.st_ctime_ns)) not in _known:
                _known[identity] = _parse(file)
            return _known[identity]
    except (OSError, ValueError, IndexError, OverflowError, struct.error):
        pass
    return np.empty(0, int), np.empty(0, int), []


def _parse(file: BinaryIO) -> Variables:
    def read(start: int, size: int) -> bytes:
        """Not through a mapping, where a file that is cut short meanwhile would kill leakhunt."""
        return os.pread(file.fileno(), min(size, TABLE_LIMIT), start)

    if not (header := read(0, 64)).startswith(MAGIC):
        raise ValueError
    segments_at, sections_at, segment_count, section_count = struct.unpack_from("<32xQQ8xH2xH", header)
    segments = struct.iter_unpack("<I12xQ32x", read(segments_at, 56 * segment_count))
    base = min(start for kind, start in segments if kind == PT_LOAD)
    sections = list(struct.iter_unpack("<4xI16xQQI20x", read(sections_at, 64 * section_count)))
    _, start, size, link = min(section for section in sections if section[0] in (FULL_TABLE, DYNAMIC_TABLE))
    symbols = np.frombuffer(read(start, size), SYMBOL)
    symbols = np.sort(symbols[(symbols["info"] & 0xF == IS_VARIABLE) & (symbols["size"] > 0)], order="value")
    strings = read(*sections[link][1:3])
    names = [strings[at : at + NAME_LIMIT].split(b"\0")[0].decode(errors="replace") for at in symbols["name"].tolist()]
    starts = symbols["value"].astype(np.int64) - base
    return starts, starts + symbols["size"].astype(np.int64), names
