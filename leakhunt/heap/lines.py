"""Decodes the three formats of line table: that of 3.9, that of 3.10, and the location table of 3.11 and later."""

import re
import struct
from collections.abc import Iterator

from leakhunt.heap.code import Code, Unreadable, Version

# Consecutive code units on one line: how many, and the step from the previous line (None if they have no line).
Run = tuple[int, int | None]

_NO_LINE_DELTA = -128  # 3.10
# From 3.11 only the first byte of an entry has its top bit set. It holds the entry's form and its length in code units.
_ENTRY = re.compile(rb"[\x80-\xff][\x00-\x7f]*")
_ONE_LINE_FORMS = (10, 11, 12)  # advance by 0, 1 and 2 lines; lower forms stay on the line
_VARINT_FORMS = (13, 14)
_NO_LINE_FORM = 15


def line_at(code: Code, version: Version, byte_offset: int) -> int | None:
    """The source line of an instruction, or None if it has none or the table is damaged."""
    try:
        lines = lines_by_position(code, version)
    except Unreadable:
        return None
    return lines[byte_offset // 2] if 0 <= byte_offset < 2 * len(lines) else None


def lines_of(code: Code, version: Version) -> set[int | None]:
    """Its first line, and every line that has an instruction."""
    try:
        return {code.first_line, *lines_by_position(code, version)}
    except Unreadable:
        return {code.first_line}


def lines_by_position(code: Code, version: Version) -> list[int | None]:
    """The line of each code unit."""
    size = len(code.bytecode) // 2
    if version >= (3, 11):
        runs = _location_runs(code.line_table)
    elif version == (3, 10):
        runs = _linetable_runs(code.line_table)
    else:
        runs = _lnotab_runs(code.line_table, size)
    lines: list[int | None] = []
    line = code.first_line
    for length, delta in runs:
        line += delta or 0
        lines += [None if delta is None else line] * length
        if line < 0:
            raise Unreadable
    if len(lines) != size:
        raise Unreadable
    return lines


def _byte_pairs(table: bytes) -> Iterator[tuple[int, int]]:
    if len(table) % 2:
        raise Unreadable
    return struct.iter_unpack("Bb", table)


def _lnotab_runs(table: bytes, size: int) -> Iterator[Run]:
    """Here a pair's line step applies after its bytes, and the last run is implied."""
    pending = 0
    for byte_count, delta in _byte_pairs(table):
        length = min(byte_count // 2, size)  # the table may still describe dead code that was cut off the end
        yield length, pending
        size -= length
        pending = delta
    yield size, pending


def _linetable_runs(table: bytes) -> Iterator[Run]:
    for byte_count, delta in _byte_pairs(table):
        yield byte_count // 2, None if delta == _NO_LINE_DELTA else delta


def _location_runs(table: bytes) -> Iterator[Run]:
    for entry in _ENTRY.findall(table):
        form, length = entry[0] >> 3 & 15, (entry[0] & 7) + 1
        if form == _NO_LINE_FORM:
            yield length, None
        elif form in _VARINT_FORMS:
            yield length, _signed_varint(entry[1:])
        else:
            yield length, _ONE_LINE_FORMS.index(form) if form in _ONE_LINE_FORMS else 0


def _signed_varint(data: bytes) -> int:
    """Six bits per byte, lowest first; bit 6 asks for another byte, and the lowest bit of all is the sign."""
    value = 0
    for index, byte in enumerate(data[:6]):
        value |= (byte & 63) << 6 * index
        if not byte & 64:
            return -(value >> 1) if value & 1 else value >> 1
    raise Unreadable
