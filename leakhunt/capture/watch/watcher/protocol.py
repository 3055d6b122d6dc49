"""What passes between leakhunt and the watcher: a Job, then None when that is to end, and a Haul in answer."""

from dataclasses import dataclass, field
from enum import Enum, auto
from typing import NamedTuple

from leakhunt.capture.cpython.frames import Call
from leakhunt.heap.stacks import Act

# glibc rounds a request up to a chunk: a multiple of 16 bytes, with 8 of them its own, and at least 32.
CHUNK_UNIT, CHUNK_HEADER, SMALLEST_CHUNK = 16, 8, 32


class Word(NamedTuple):
    """A container's length, or the slot of a variable."""

    act: Act
    address: int
    holder: int
    type_address: int  # of the container, or of the variable's value
    variable: str | None = None
    length_offset: int = 0  # in the variable's value, if that has a length
    is_dict: bool = False  # whether the container is one


class Words(NamedTuple):
    groups: list[list[Word]]  # one for each suspect, the most serious first


class Sign(Enum):
    """Which word of a block tells that it has a new tenant."""

    FIRST_WORD = auto()  # of a native block: the allocator writes it when the block is freed
    TYPE = auto()  # of an object: this is written least often, but not for one that comes from a free list
    COUNT = auto()  # of an object: this is set to 1 however it is made
    EVERY_COUNT = auto()  # the same, and each reference that is taken later is noted too


class Tenant(NamedTuple):
    """What a leak puts in its blocks."""

    type_address: int  # 0 for blocks that are no objects
    header: int  # how far into its block an object begins
    sign: Sign


class Blocks(NamedTuple):
    """The free blocks of one of pymalloc's size classes."""

    tenant: Tenant
    pools: int  # the head of the list of its pools that have room
    size: int
    per_second: float  # how many of them the leak takes


class Allocations(NamedTuple):
    """Calls of malloc and its kin."""

    tenant: Tenant
    chunks: frozenset[int]  # the leak's common sizes, as `chunk_size` gives them
    others: range  # of requests, for a leak whose large blocks differ in size

    def has(self, size: int) -> bool:
        return size in self.others or chunk_size(size) in self.chunks


Aim = Words | Blocks | Allocations


class Job(NamedTuple):
    pid: int
    aims: list[Aim]


class Mark(NamedTuple):
    """Bytes of an item, which change when it is freed or its memory is reused."""

    address: int
    content: bytes


@dataclass
class Catch:
    """A hit, before a snapshot has named its frames and shown what stayed."""

    act: Act
    stack: tuple[Call | int, ...]  # innermost first; a native frame is the address of its instruction
    amount: int = 1
    holder: int = 0
    variable: str | None = None
    items: dict[int, Mark] = field(default_factory=dict)  # by address; one of them may be what was added or made


class Haul(NamedTuple):
    catches: list[Catch]
    stops: int
    refusal: str | None  # why it could not watch, and what would allow it


def chunk_size(size: int) -> int:
    """The same for a request and for the block that it gets."""
    return max(size + CHUNK_HEADER + -(size + CHUNK_HEADER) % CHUNK_UNIT, SMALLEST_CHUNK)
