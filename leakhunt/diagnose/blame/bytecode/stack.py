"""The abstract value stack.

Slots are only ever addressed from the top, so the true depth need not be known. That is what lets an exception
handler be read without the exception table: it starts on an empty stack, and whatever lies below reads as None.
"""

from dataclasses import dataclass

from leakhunt.diagnose.blame.bytecode.model import UNKNOWN, Constant, Expression
from leakhunt.heap.code import Unreadable

MAX_DEPTH = 1024  # deeper slots are forgotten, which bounds the work that a damaged argument can cause
LEN = Expression("global", "len")


@dataclass(frozen=True)
class Augmented:
    """The result of an in-place operator, on its way to the store."""

    operand: Expression


@dataclass(frozen=True)
class Display:
    """A list, tuple or dict built in place: calls with `*` or `**` gather their other arguments in these."""

    values: tuple[Expression, ...]
    is_dict: bool


@dataclass(frozen=True)
class Iteration:
    """The iterator of a loop."""

    item: Expression


@dataclass(frozen=True)
class Length:
    """The result of `len(container)`."""

    container: Expression


# None is no value of the program's: a call's NULL, a variable saved around a comprehension, or a forgotten slot.
Slot = Expression | Augmented | Display | Iteration | Length | Constant | int | None
Slots = tuple[Slot, ...]


def expression(slot: Slot) -> Expression:
    if isinstance(slot, Length):
        return LEN.then("()")
    return slot if isinstance(slot, Expression) else UNKNOWN


def unpacked(slot: Slot, is_dict: bool) -> tuple[Expression, ...]:
    """The arguments that `*slot` or `**slot` passes."""
    return slot.values if isinstance(slot, Display) and slot.is_dict == is_dict else (UNKNOWN,)


def merge(first: Slots, second: Slots) -> Slots:
    """What holds where two paths join."""
    from_top = [a if a == b else UNKNOWN for a, b in zip(reversed(first), reversed(second), strict=False)]
    return tuple(reversed(from_top))


class Stack:
    def __init__(self, slots: Slots) -> None:
        self.slots = slots

    def push(self, *slots: Slot) -> None:
        self.slots = (self.slots + slots)[-MAX_DEPTH:]

    def pop(self) -> Slot:
        return self.take(1)[0]

    def take(self, count: int) -> Slots:
        """Pops `count` slots, and returns them deepest first."""
        if count > MAX_DEPTH:
            raise Unreadable
        taken = self.slots[max(len(self.slots) - count, 0) :]
        self.drop(count)
        return (None,) * (count - len(taken)) + taken

    def take_expressions(self, count: int) -> tuple[Expression, ...]:
        return tuple(map(expression, self.take(count)))

    def drop(self, count: int) -> None:
        self.slots = self.slots[: max(len(self.slots) - count, 0)]

    def replace_with_unknowns(self, consumed: int, produced: int) -> None:
        self.drop(consumed)
        self.push(*[UNKNOWN] * min(produced, MAX_DEPTH))
