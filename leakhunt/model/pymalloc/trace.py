"""Every call that a real pymalloc served, from the start of its process."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import IntEnum

from leakhunt.model.pymalloc.stats import Stats

Event = tuple[int, int, int, int]  # operation, address passed, size asked for, address returned; 0 where there is none


class Operation(IntEnum):
    """As in capture/recorders/allocator.c. An arena's event comes just before that of the call which caused it."""

    MALLOC = 0  # calloc too
    REALLOC = 1
    FREE = 2
    MAP_ARENA = 3
    UNMAP_ARENA = 4


@dataclass(frozen=True)
class AllocatorTrace:
    version: tuple[int, ...]
    words: Sequence[int]  # the fields of the events, end to end
    stats: Stats  # what the interpreter reported after the last event

    def events(self) -> Iterator[Event]:
        word = iter(self.words)
        return zip(word, word, word, word, strict=True)
