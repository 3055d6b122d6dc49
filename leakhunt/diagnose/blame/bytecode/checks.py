"""Finds the branches on a container's length, and what each side of them does."""

from collections.abc import Iterator
from functools import lru_cache

from leakhunt.diagnose.blame.bytecode.flow import Walk
from leakhunt.diagnose.blame.bytecode.instructions import CODES_KEPT
from leakhunt.diagnose.blame.bytecode.model import UNKNOWN, Constant, Expression, LengthCheck, Statement
from leakhunt.diagnose.blame.bytecode.stack import Length, Stack
from leakhunt.heap.code import Code, Unreadable, Version

_OPERATORS = dict(enumerate(("<", "<=", "==", "!=", ">", ">=")))
_LEAVING = ("RETURN_VALUE", "RETURN_CONST", "RAISE_VARARGS")


@lru_cache(CODES_KEPT)
def length_checks(code: Code, version: Version) -> list[LengthCheck]:
    """In bytecode order; none if the code is unreadable."""
    try:
        walk = Walk(code, version)
        walk.run()
    except Unreadable:
        return []
    comparisons = [position for position, each in walk.instructions.items() if each.opcode.name == "COMPARE_OP"]
    return [check for position in comparisons for check in _checks_at(walk, position)]


def _checks_at(walk: Walk, position: int) -> Iterator[LengthCheck]:
    line, branches = walk.lines[position], _branches(walk, position)
    if line is None or branches is None:
        return
    # Later releases keep flags below the operator.
    shift = 5 if walk.version >= (3, 13) else 4 if walk.version == (3, 12) else 0
    operator = _OPERATORS.get(walk.instructions[position].argument >> shift)
    left, right = Stack(walk.stacks[position]).take(2)
    for length, limit, true_when_full in ((left, right, (">", ">=", "==")), (right, left, ("<", "<=", "=="))):
        if not (isinstance(length, Length) and isinstance(limit, Expression | Constant | int)):
            continue
        if UNKNOWN not in (length.container, limit):
            full, room = branches if operator in true_when_full else branches[::-1]
            sides = _decided_by(walk, position, full, room), _decided_by(walk, position, room, full)
            yield LengthCheck(line, length.container, limit, *sides)


def _branches(walk: Walk, comparison: int) -> tuple[int, int] | None:
    """Where control goes if it is true, and if it is false. None if its result is used in another way."""
    position = walk.instructions[comparison].following
    while position is not None and walk.instructions[position].opcode.name == "EXTENDED_ARG":
        position = walk.instructions[position].following
    jump = None if position is None else walk.instructions[position]
    if jump is None or jump.target is None or jump.following is None:
        return None
    if not (jump.opcode.name.startswith("POP_JUMP_") and jump.opcode.name.endswith(("_TRUE", "_FALSE"))):
        return None
    return (jump.target, jump.following) if jump.opcode.name.endswith("_TRUE") else (jump.following, jump.target)


def _decided_by(walk: Walk, comparison: int, side: int, other_side: int) -> frozenset[Statement]:
    """The statements that one side leads to, and that the other can get past.

    The other side may join this one, as in `if len(rows) > limit or is_late`. If it has to, nothing is decided here.
    """
    bypass = _reach(walk, other_side, comparison, avoiding=side)
    if not any(each == comparison or walk.instructions[each].opcode.name in _LEAVING for each in bypass):
        return frozenset()
    reached = frozenset(statement for each in _reach(walk, side, comparison) for statement in walk.found[each])
    return reached.difference(*(walk.found[each] for each in bypass))


def _reach(walk: Walk, start: int, end: int, avoiding: int | None = None) -> set[int]:
    reached: set[int] = set()
    pending: list[int | None] = [start]
    while pending:
        if (position := pending.pop()) is not None and position != avoiding and position not in reached:
            reached.add(position)
            instruction = walk.instructions[position]
            pending += [] if position == end else [instruction.following, instruction.target]
    return reached
