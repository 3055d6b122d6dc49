"""Which lines have run. From 3.11 the interpreter fills an instruction's inline cache once it has run a few times."""

from functools import lru_cache

from leakhunt.diagnose.blame.bytecode.instructions import CODES_KEPT, decode
from leakhunt.heap.code import Code, Unreadable, Version
from leakhunt.heap.lines import line_at


@lru_cache(CODES_KEPT)
def warm_lines(code: Code, version: Version) -> set[int | None]:
    try:
        instructions = decode(code.bytecode, version)
    except Unreadable:
        return set()
    # The first unit of a cache is a counter, which is set from the start.
    return {
        line_at(code, version, 2 * position)
        for position, instruction in instructions.items()
        if any(code.bytecode[2 * (position + 2) : 2 * (position + 1 + instruction.opcode.caches)])
    }
