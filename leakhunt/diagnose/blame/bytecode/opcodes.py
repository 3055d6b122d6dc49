"""Each version's opcodes, as tools/generate_opcodes.py recorded them."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Literal

from leakhunt.heap.code import Version


@dataclass(frozen=True)
class Opcode:
    name: str
    numbers: Sequence[int]  # its own, and those of its specialised and instrumented forms
    effects: Sequence[int]  # the change in stack depth, indexed by the low bits of the argument
    slope: int = 0  # a further change in depth per unit of the argument
    caches: int = 0  # code units of inline cache that follow it
    jump: Literal["absolute", "forward", "backward"] | None = None
    jump_effect: int = 0  # the change in depth when it jumps

    def effect(self, argument: int) -> int:
        if self.name == "UNPACK_EX":  # the one opcode with two counts in its argument
            return sum(divmod(argument, 256))
        return self.effects[argument % len(self.effects)] + self.slope * argument


@cache
def opcodes_by_number(version: Version) -> dict[int, Opcode]:
    """Empty for a version that has no table."""
    tables = json.loads(files("leakhunt.diagnose.blame.bytecode").joinpath("opcodes.json").read_bytes())
    opcodes = [Opcode(name, **fields) for name, fields in tables.get("{}.{}".format(*version), {}).items()]
    return {number: opcode for opcode in opcodes for number in opcode.numbers}
