"""Names the C variable or function that an address in a library belongs to."""

import os
import re
import struct
from typing import BinaryIO, NamedTuple

import numpy as np

from leakhunt.capture.cpython.elf import MAGIC, PT_LOAD
from leakhunt.capture.linux.procfs import Mapping
from leakhunt.capture.linux.target_files import OpenFile
from leakhunt.heap.arrays import distinct
from leakhunt.heap.snapshot import Array

SYMBOL = np.dtype(
    [("name", "<u4"), ("info", "u1"), ("other", "u1"), ("section", "<u2"), ("value", "<u8"), ("size", "<u8")]
)
FULL_TABLE, DYNAMIC_TABLE, IS_VARIABLE, IS_FUNCTION = 2, 11, 1, 2
UNKNOWN = -1
# With no symbol, words this close together are taken to be one table.
UNNAMED_SPAN = 4096
# The file is not trusted, so these bound how many bytes are read for a table and for a name.
TABLE_LIMIT, NAME_LIMIT = 1 << 28, 256
# C++ and Rust spell a::b as _ZN1a1bE, and the types of the arguments follow. Rust ends with a hash.
MANGLED, PART, RUST_HASH = re.compile(r"_Z(N?)[KL]?(St)?"), re.compile(r"L?(\d+)"), re.compile(r"h[0-9a-f]{16}")


class Symbols(NamedTuple):
    starts: Array  # from the start of the image, in order
    ends: Array
    names: Array  # positions in the file, since a large library has megabytes of them


# By the file's device, inode and time of change, and the kind of symbol.
_known: dict[tuple[int, ...], Symbols] = {}
_tried: set[tuple[str, int]] = set()  # paths and inodes


def variable_names(open_file: OpenFile, image: Mapping, addresses: Array) -> tuple[list[str], Array]:
    """For addresses in order: the names of their variables, and for each address the number of its name."""
    offsets = addresses - image.start
    names, numbers = _names_at(open_file, image, IS_VARIABLE, offsets)
    spans = offsets[numbers == UNKNOWN] // UNNAMED_SPAN
    unnamed = distinct(spans)
    numbers[numbers == UNKNOWN] = len(names) + unnamed.searchsorted(spans)
    return names + [f"data near {span * UNNAMED_SPAN:#x}" for span in unnamed.tolist()], numbers


def load_variables(open_file: OpenFile, image: Mapping) -> None:
    """So that `variable_names` is quick."""
    if (image.path, image.inode) not in _tried:
        _tried.add((image.path, image.inode))
        _names_at(open_file, image, IS_VARIABLE, np.empty(0, np.int64))


def function_name(open_file: OpenFile, image: Mapping, address: int) -> str | None:
    names, _ = _names_at(open_file, image, IS_FUNCTION, np.array([address - image.start]))
    # A compiler's variants of a function have names such as parse.part.0.
    return next((_demangled(name) or name.partition(".")[0] for name in names), None)


def _demangled(name: str) -> str | None:
    """Only the qualified name, up to any template's arguments."""
    if not (start := MANGLED.match(name)):
        return None
    parts, at = ["std"] if start[2] else [], start.end()
    while length := PART.match(name, at):
        at = length.end() + int(length[1])
        parts.append(name[length.end() : at])
        if not start[1]:  # it is in no namespace, so this was all of its name
            break
    return "::".join(part for part in parts if not RUST_HASH.fullmatch(part))


def _names_at(open_file: OpenFile, image: Mapping, kind: int, offsets: Array) -> tuple[list[str], Array]:
    """The names of the symbols at these offsets, and for each offset the number of its name, or UNKNOWN.

    None are known if the file is out of reach, or is not what it should be.
    """
    numbers = np.full(len(offsets), UNKNOWN)
    try:
        with open_file(image) as file:
            about = os.fstat(file.fileno())
            if (identity := (about.st_dev, about.st_ino, about.st_ctime_ns, kind)) not in _known:
                _known[identity] = _parse(file, kind)
            symbols = _known[identity]
            rows = symbols.starts.searchsorted(offsets, side="right") - 1
            is_inside = (rows >= 0) & (offsets < symbols.ends[rows])
            found = distinct(rows[is_inside])
            texts = [os.pread(file.fileno(), NAME_LIMIT, at) for at in symbols.names[found].tolist()]
    except (OSError, ValueError, IndexError, OverflowError, struct.error):
        return [], numbers
    numbers[is_inside] = found.searchsorted(rows[is_inside])
    return [text.partition(b"\0")[0].decode(errors="replace") for text in texts], numbers


def _parse(file: BinaryIO, wanted: int) -> Symbols:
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
    symbols, (_, strings_at, strings_size, _) = np.frombuffer(read(start, size), SYMBOL), sections[link]
    has_name = (symbols["name"] > 0) & (symbols["name"] < strings_size)
    symbols = symbols[(symbols["info"] & 0xF == wanted) & (symbols["size"] > 0) & has_name]
    symbols = symbols[np.lexsort((symbols["name"], symbols["value"]))]
    starts = symbols["value"].astype(np.int64) - base
    return Symbols(starts, starts + symbols["size"].astype(np.int64), symbols["name"].astype(np.int64) + strings_at)
