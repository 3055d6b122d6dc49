"""Carries the abstract stack along every path through a code object."""

import heapq
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from leakhunt.diagnose.blame.bytecode.instructions import CODES_KEPT, Instruction, decode
from leakhunt.diagnose.blame.bytecode.model import Statement
from leakhunt.diagnose.blame.bytecode.semantics import apply_effect, execute
from leakhunt.diagnose.blame.bytecode.stack import Slots, Stack, merge
from leakhunt.diagnose.blame.bytecode.step import Step
from leakhunt.heap.code import Code, Unreadable, Version
from leakhunt.heap.lines import lines_by_position

_VARIABLE_STORES = {"STORE_DEREF", "STORE_FAST", "STORE_GLOBAL", "STORE_NAME"}


@lru_cache(CODES_KEPT)
def statements(code: Code, version: Version) -> list[Statement]:
    """The distinct statements of a code object, by line and then in bytecode order; none if it is unreadable."""
    try:
        found = Walk(code, version).run()
    except Unreadable:
        return []
    # The compiler copies `finally` bodies and loop conditions, and moves handlers to the end.
    return sorted(dict.fromkeys(found), key=lambda statement: statement.line)


class Walk:
    def __init__(self, code: Code, version: Version) -> None:
        self.code = code
        self.version = version
        self.instructions = decode(code.bytecode, version)
        self.lines = lines_by_position(code, version)
        self.rejoins = set(_await_rejoins(self.instructions))
        self.stacks: dict[int, Slots] = {}  # on entry to each instruction reached so far
        self.found: dict[int, list[Statement]] = {}

    def run(self) -> list[Statement]:
        for position in self.instructions:
            if position not in self.stacks:  # the start, or an exception handler
                self._explore(position)
        for position in _handler_cleanups(self.instructions):
            self.found[position] = []
        return [statement for position in self.instructions for statement in self.found[position]]

    def _explore(self, start: int) -> None:
        """Revisits an instruction whenever its stack changes. This ends, as a merge can only lose knowledge."""
        self.stacks[start] = ()
        pending = [start]
        while pending:
            for position, slots in self._visit(heapq.heappop(pending)):
                known = self.stacks.get(position)
                merged = slots if known is None else merge(known, slots)
                if merged != known:
                    self.stacks[position] = merged
                    heapq.heappush(pending, position)

    def _visit(self, position: int) -> Iterator[tuple[int, Slots]]:
        """Runs one instruction, and yields its successors with their stacks."""
        instruction, slots = self.instructions[position], self.stacks[position]
        step = Step(self.code, self.version, self.lines[position], slots)
        execute(step, instruction)
        self.found[position] = step.statements
        if position in self.rejoins:
            return
        if instruction.following is not None:
            yield instruction.following, step.stack.slots
        if instruction.target is not None:
            stack = Stack(slots)
            apply_effect(stack, instruction.opcode.name, instruction.opcode.jump_effect)
            yield instruction.target, stack.slots


def _significant(instructions: dict[int, Instruction]) -> list[tuple[int, Instruction]]:
    return [(position, each) for position, each in instructions.items() if each.opcode.name != "EXTENDED_ARG"]


def _await_rejoins(instructions: dict[int, Instruction]) -> Iterator[int]:
    """From 3.12 each `await` has a handler that leads back into the middle of its expression.

    Followed, it would merge its empty stack into the real one, and `log.append(await read())` would lose its callee.
    """
    for (position, first), (next_position, second) in pairwise(_significant(instructions)):
        if first.opcode.name == "CLEANUP_THROW":
            yield position if second.target is None else next_position


def _handler_cleanups(instructions: dict[int, Instruction]) -> Iterator[int]:
    """`except E as error` ends in a hidden `error = None; del error`."""
    for (position, first), (_, second) in pairwise(_significant(instructions)):
        undoes_store = second.opcode.name == first.opcode.name.replace("STORE_", "DELETE_")
        if first.opcode.name in _VARIABLE_STORES and undoes_store and first.argument == second.argument:
            yield position
