"""Splits raw bytecode into unspecialised instructions. Positions count two-byte code units."""

from dataclasses import dataclass

from leakhunt.diagnose.blame.bytecode.opcodes import Opcode, opcodes_by_number
from leakhunt.heap.code import Unreadable, Version

# Each round and each worker has mostly the same code, so what is read from it is cached. A hunt of a Django site reads
# about a thousand different code objects.
CODES_KEPT = 2000

_NEVER_FALL_THROUGH = {
    "JUMP_ABSOLUTE",
    "JUMP_BACKWARD",
    "JUMP_BACKWARD_NO_INTERRUPT",
    "JUMP_FORWARD",
    "RAISE_VARARGS",
    "RERAISE",
    "RETURN_CONST",
    "RETURN_VALUE",
}


@dataclass(frozen=True)
class Instruction:
    opcode: Opcode
    argument: int
    following: int | None  # where control falls through to
    target: int | None  # where it jumps to


def decode(bytecode: bytes, version: Version) -> dict[int, Instruction]:
    """The instructions by position, in order. Every `following` and `target` is a key of the result."""
    opcodes = opcodes_by_number(version)
    instructions = {}
    position = extension = 0
    while 2 * position < len(bytecode):
        opcode = opcodes.get(bytecode[2 * position])
        if opcode is None or 2 * position + 1 == len(bytecode) or extension >= 1 << 32:
            raise Unreadable
        argument = extension | bytecode[2 * position + 1]
        extension = argument << 8 if opcode.name == "EXTENDED_ARG" else 0
        end = position + 1 + opcode.caches
        following = None if opcode.name in _NEVER_FALL_THROUGH or 2 * end >= len(bytecode) else end
        instructions[position] = Instruction(opcode, argument, following, _target(opcode, argument, end, version))
        position = end
    if any(each.target is not None and each.target not in instructions for each in instructions.values()):
        raise Unreadable
    return instructions


def _target(opcode: Opcode, argument: int, end: int, version: Version) -> int | None:
    distance = argument // 2 if version < (3, 10) else argument  # 3.9 counts in bytes
    return {"absolute": distance, "forward": end + distance, "backward": end - distance, None: None}[opcode.jump]
