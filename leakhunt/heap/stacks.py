"""What watchpoints saw: which stacks added to what. The watcher and the gate use it, so it must load no numpy."""

from enum import IntEnum
from typing import NamedTuple


class Act(IntEnum):
    """What a thread was doing at a hit. Saved snapshots hold these numbers, so a new member goes last."""

    ADDED = 0  # to a container
    REPLACED = 1  # the value of a variable or an attribute
    MADE = 2  # an object or a native block
    COUNTED = 3  # one more reference to an object
    REMOVED = 4  # from a container; such a hit has no stack


class Frame(NamedTuple):
    """A native frame has its library for a file, no line, and a function only where there is a symbol."""

    filename: str
    line: int | None
    function: str | None

    @property
    def is_native(self) -> bool:
        return self.line is None


class Hit(NamedTuple):
    act: Act
    stack: tuple[Frame, ...]  # innermost first
    amount: int  # the items that were added, the bytes that were allocated, or else 1
    holder: int  # the address of the container, or of the variable's owner; otherwise 0
    variable: str | None  # the one that was replaced, if it has a name
    item: int  # the address of what was added or made, if that is known to be still there; otherwise 0
