"""What a processor's module needs in order to read a thread's registers, and what they do not tell."""

from typing import NamedTuple, Protocol

GENERAL_REGISTERS = 1  # NT_PRSTATUS


class StoppedThread(Protocol):
    def register_set(self, note: int, size: int) -> bytes:
        """Exactly `size` bytes. Linux names each set of registers by the type of the note that a core keeps it in."""

    def peek(self, address: int) -> int:
        """A word of the thread's memory, or 0 if it cannot be read."""


class Caller(NamedTuple):
    """The function that has called into the C library."""

    code: bytes  # its last few instructions, which end with the call
    registers: dict[int, int]  # as unwind tables number them; only those that a call preserves are right
