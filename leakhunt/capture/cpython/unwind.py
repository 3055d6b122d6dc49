"""Unwinds a copy of a thread's C stack, by the .eh_frame tables that are loaded with every library.

Most libraries keep no frame pointers, and a scan of the stack would also find the addresses of calls long past.
"""

import struct
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache
from io import BytesIO
from typing import NamedTuple

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.elf import Image
from leakhunt.capture.linux.procfs import Memory

# Version 1, and the encodings that every linker uses: 4-byte offsets from the index itself.
INDEX_HEADER = b"\x01\x1b\x03\x3b"
# The target's memory is not trusted. This is far above any real entry.
ENTRY_LIMIT = 1 << 16


class NativeCall(NamedTuple):
    instruction: int
    function: int  # where the function begins
    image: Image
    frame_end: int  # the stack pointer before the call
    registers: dict[int, int]  # as the function has them; they change when the next call is asked for


@dataclass
class _Rule:
    """How to find the caller's registers at one instruction. The frame ends at `base` plus `offset`."""

    base: int = processor.STACK_REGISTER
    offset: int = 0
    saved: dict[int, int] = field(default_factory=dict)  # for each register, where it is from the frame's end


class Unwinder:
    def __init__(self, memory: Memory, images: list[Image]) -> None:
        self._memory, self._images = memory, images
        self._rule_at = cache(self._find_rule)

    def calls(self, registers: list[int], stack: bytes) -> Iterator[NativeCall]:
        """Innermost first, for as far as the tables and the copy reach. `stack` begins at the stack pointer."""
        values, top = dict(enumerate(registers)), registers[processor.STACK_REGISTER]
        instruction, is_innermost = values[processor.INSTRUCTION_REGISTER], True
        with suppress(OSError, ValueError, LookupError, struct.error):
            while True:
                image, function, rule = self._rule_at(instruction)
                end = values[rule.base] + rule.offset
                # Where a call leaves its return address in a register, the innermost function may have no frame.
                size = end - values[processor.STACK_REGISTER]
                if size < 0 or (size == 0 and not is_innermost):
                    return
                yield NativeCall(instruction, function, image, end, values)
                for register, offset in rule.saved.items():
                    if end + offset >= top:  # otherwise the function has taken it back already
                        (values[register],) = struct.unpack_from("<Q", stack, end + offset - top)
                values[processor.STACK_REGISTER] = end
                # A call can be a function's last instruction, and then its return address is in the next one.
                instruction, is_innermost = processor.code_address(values[processor.RETURN_REGISTER]) - 1, False

    def _find_rule(self, instruction: int) -> tuple[Image, int, _Rule]:
        image = next((image for image in self._images if image.runs(instruction)), None)
        if not (image and (index := image.unwind_index) and self._memory.read(index, 4) == INDEX_HEADER):
            raise LookupError("there is no unwind table")

        def row(number: int) -> list[int]:
            return [index + offset for offset in self._memory.unpack("<ii", index + 12 + 8 * number)]

        rows = range(self._memory.unpack("<I", index + 8)[0])
        function, address = row(bisect_right(rows, instruction, key=lambda number: row(number)[0]) - 1)
        entry = self._entry(address)
        to_common_part, _, length = struct.unpack("<IiI", entry.read(12))
        if not 0 <= instruction - function < length:
            raise LookupError("the function has no entry")
        entry.read(_unsigned(entry))  # what only exceptions need
        program = _Program(self._entry(address + 4 - to_common_part))
        return image, function, program.run(entry, instruction - function)

    def _entry(self, address: int) -> BytesIO:
        return BytesIO(self._memory.read(address + 4, min(self._memory.unpack("<I", address)[0], ENTRY_LIMIT)))


class _Program:
    """DWARF's call frame instructions, as far as compilers use them for ordinary functions."""

    def __init__(self, common: BytesIO) -> None:
        """Takes the part that a library's entries have in common: a CIE."""
        common.read(5)
        while common.read(1) not in (b"\0", b""):  # the names of its extensions
            pass
        self._code_unit, self._data_unit = _unsigned(common), _signed(common)
        common.read(1)
        common.read(_unsigned(common))
        self._rule = self._initial = _Rule()
        self._remembered: list[_Rule] = []
        self._initial = self.run(common, 0)

    def run(self, code: BytesIO, until: int) -> _Rule:
        """The rule for the instruction that is `until` bytes into the function."""
        self._rule = _copy(self._initial)
        while until >= 0 and (byte := code.read(1)):
            until -= self._step(byte[0], code) * self._code_unit
        return self._rule

    def _step(self, operation: int, code: BytesIO) -> int:
        """Returns by how much it advances in the function."""
        rule, operand = self._rule, operation & 0x3F
        match operation & 0xC0 or operation:
            case 0x40:  # advance_loc
                return operand
            case 0x02 | 0x03 | 0x04:  # advance_loc1, 2 and 4
                return int.from_bytes(code.read(1 << operation - 2), "little")
            case 0x80:  # offset
                rule.saved[operand] = _unsigned(code) * self._data_unit
            case 0xC0:  # restore
                rule.saved.pop(operand, None)
            case 0x05:  # offset_extended
                register = _unsigned(code)
                rule.saved[register] = _unsigned(code) * self._data_unit
            case 0x06:  # restore_extended
                rule.saved.pop(_unsigned(code), None)
            case 0x0A:  # remember_state
                self._remembered.append(_copy(rule))
            case 0x0B:  # restore_state
                self._rule = self._remembered.pop()
            case 0x0C:  # def_cfa
                rule.base, rule.offset = _unsigned(code), _unsigned(code)
            case 0x0D:  # def_cfa_register
                rule.base = _unsigned(code)
            case 0x0E:  # def_cfa_offset
                rule.offset = _unsigned(code)
            case 0x2E:  # GNU_args_size
                _unsigned(code)
            case 0x00 | 0x2D:  # nop, and negate_ra_state: every return address is stripped of its signature
                pass
            case _:
                raise ValueError("the frame is described in a way that needs a debugger")
        return 0


def _copy(rule: _Rule) -> _Rule:
    return replace(rule, saved=dict(rule.saved))


def _unsigned(data: BytesIO) -> int:
    """LEB128: seven bits to a byte, lowest first, and the top bit asks for more."""
    value = shift = 0
    while True:
        byte = data.read(1)[0]
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            return value


def _signed(data: BytesIO) -> int:
    start = data.tell()
    value = _unsigned(data)
    bits = 7 * (data.tell() - start)
    return value - (value >> bits - 1 << bits)
