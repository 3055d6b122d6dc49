"""Every call that a real pymalloc served, from the start of its process."""

from collections.abc import Iterator, Sequence
from ctypes import Structure, c_uint64
from dataclasses import dataclass
from enum import IntEnum
from itertools import repeat

from leakhunt.model.pymalloc.stats import Stats

Event = tuple[int, ...]  # the fields of an AllocatorEvent


class AllocatorEvent(Structure):
    """A field that the operation has no use for is 0."""

    _fields_ = (
        ("operation", c_uint64),
        ("address", c_uint64),  # the one that was passed
        ("size", c_uint64),
        ("result", c_uint64),  # the address that was returned
    )


class Operation(IntEnum):
    """An arena's event comes just before that of the call which caused it."""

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
        # Every field is drawn from the one iterator, so each tuple takes the next few words.
        return zip(*repeat(iter(self.words), len(AllocatorEvent._fields_)), strict=True)
