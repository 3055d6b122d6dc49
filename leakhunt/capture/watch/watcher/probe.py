"""What the three kinds of probe have in common. A probe serves one window."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import suppress

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux.perf import Point
from leakhunt.capture.watch.watcher.protocol import Catch, Mark
from leakhunt.capture.watch.watcher.stacks import StackTaker

# A mark begins after the first word, which in an object is its count. This much takes in the start of a str's text.
MARK_OFFSET, MARK_SIZE = 8, 88


class Probe(ABC):
    points: list[Point]

    def __init__(self, interpreter: Interpreter, stacks: StackTaker) -> None:
        self._memory, self._layout, self._stacks = interpreter.memory, interpreter.layout, stacks

    def begin(self) -> None:  # noqa: B027
        """The watchpoints have just been switched on."""

    @abstractmethod
    def note_hit(self, number: int, registers: processor.Registers) -> Point | None:
        """Takes the number of the point. It may return another place for it, which holds for this thread alone."""

    @abstractmethod
    def mark(self) -> None:
        """Marks the items. The watchpoints are still on, so no thread can take over an item's memory unseen."""

    @abstractmethod
    def catches(self) -> Iterator[Catch]:
        """The window has closed, so this may take its time."""

    def _mark_of(self, address: int, size: int) -> Mark:
        start = address + MARK_OFFSET
        return Mark(start, self._peek(start, min(size - MARK_OFFSET, MARK_SIZE)))

    def _peek(self, address: int, size: int) -> bytes:
        """Nothing, where the memory has been unmapped."""
        with suppress(OSError):
            return self._memory.read(address, size)
        return b""

    def _word(self, address: int) -> int:
        return int.from_bytes(self._peek(address, 8), "little")


def is_live_count(word: int) -> bool:
    """A dead object has 0 in place of its count, or the address of the next free block."""
    return word != 0 and not 1 << 32 <= word <= processor.END_OF_MEMORY
