"""What leakhunt and the walker send each other. tools/generate_headers.py writes runtime/protocol.h from this.

No saved snapshot holds the numbers that are declared here, so they are free to change.
"""

from ctypes import Structure, c_char, c_int64, c_uint32, c_uint64
from enum import IntEnum, auto
from typing import Any

import numpy as np

from leakhunt.heap.snapshot import WALKED, row_of


class Descriptor(IntEnum):
    """The walker's only descriptors: the ends of its two pipes. leakhunt opens a clone's through /proc."""

    JOB_READER = 0
    JOB_WRITER = auto()
    DATA_READER = auto()
    DATA_WRITER = auto()


# When it decides whether to end the clone, the stub adds this many times the page faults of about the last 10 ms.
SPANS_AHEAD = 4

# The orders by which a helper rebuilds the target's memory. They come on a socket, which can carry descriptors.

ORDERS = 2  # the helper's end of that socket
SPANS_PER_ORDER = 4096
# Beyond this many cores, the bandwidth of memory limits a copy.
WORKER_LIMIT = 4


class Home(Structure):
    """Where the stub goes in a helper. The image follows this, and the stack lies below the image."""

    _fields_ = (
        ("start", c_uint64),
        ("end", c_uint64),
        ("image", c_uint64),
        ("image_size", c_uint64),
        ("entry", c_uint64),
    )


class Action(IntEnum):
    MAP = 0  # the descriptor's file, or else zeroes; the argument has more flags for mmap
    UNMAP = auto()
    PROTECT = auto()  # the argument is for mprotect
    ADVISE = auto()  # the argument is for madvise
    POPULATE = auto()
    FILL = auto()  # from the descriptor; or straight from the process, if the argument is its pid
    REPORT = auto()


class Order(Structure):
    """Its spans follow."""

    _fields_ = (("action", c_int64), ("argument", c_int64), ("workers", c_int64), ("span_count", c_int64))


class Span(Structure):
    _fields_ = (("start", c_uint64), ("end", c_uint64), ("offset", c_uint64))  # the last is within the descriptor


class Report(Structure):
    """What went wrong since the last one."""

    _fields_ = (("error", c_int64), ("unread_bytes", c_int64))


# The job, which the walker waits for.

FIELD_LIMIT = 8
FIELD_NAME_SIZE, TYPE_NAME_SIZE = 32, 64


class Role(IntEnum):
    """What a mapping is for. Those from DATA on are the static data of some executable or library."""

    OTHER = 0
    ANONYMOUS = auto()
    STACK = auto()
    DATA = auto()
    INTERPRETER_DATA = auto()
    LIBC_DATA = auto()


class Job(Structure):
    """It comes after the words of the interpreter's layout, and before the arrays that it counts."""

    _fields_ = (
        ("with_values", c_int64),
        ("with_buffers", c_int64),
        ("stays_for_experiments", c_int64),
        ("tolerates_damage", c_int64),  # the instant is a doubtful one, and no other can be had
        ("has_gaps", c_int64),  # some of the memory is missing, as from a core that was cut short
        ("requires_running", c_int64),  # refuse a Python that is starting or stopping, as a clone's thread does
        ("thread_state", c_uint64),  # these three are of the thread whose place a helper takes, and 0 for a clone
        ("thread_pointer", c_uint64),
        ("thread_stack", c_uint64),  # where its stack is free, or 0 if that is not known
        ("pool_size", c_int64),
        ("arena_size", c_int64),
        ("has_glibc_malloc", c_int64),
        ("heap_start", c_uint64),  # these two enclose what brk() has added
        ("heap_end", c_uint64),
        ("lowest_heap", c_uint64),  # these two enclose every mapping that an allocator may use
        ("highest_heap", c_uint64),
        ("recipe_count", c_int64),  # the recipes follow,
        ("mapping_count", c_int64),  # then the readable mappings, in order of address,
        ("shared_count", c_int64),  # then those that are shared and writable,
        ("register_count", c_int64),  # and then the registers of the waiting threads
    )


class RecipeField(Structure):
    _fields_ = (("offset", c_int64), ("kind", c_int64), ("name", c_char * FIELD_NAME_SIZE))


class RecipeCondition(Structure):
    _fields_ = (("pointer", c_int64), ("offset", c_int64), ("mask", c_int64), ("value", c_int64))


class RecipeArray(Structure):
    _fields_ = (
        ("data", c_int64),  # 0 if the type has no array
        ("rank", c_int64),
        ("shape", c_int64),
        ("is_owned", RecipeCondition),
        ("holds_objects", RecipeCondition),
        ("strides", c_int64),  # 0 if its items are never records
        ("holds_records", RecipeCondition),
    )


class Recipe(Structure):
    """capture/recipes.py says what the parts mean."""

    _fields_ = (
        ("type_name", c_char * TYPE_NAME_SIZE),
        ("form", c_int64),
        ("has_true_sizeof", c_int64),
        ("fields", RecipeField * FIELD_LIMIT),  # they end at the first with offset 0
        ("array", RecipeArray),
    )


class Mapping(Structure):
    _fields_ = (
        ("start", c_uint64),
        ("end", c_uint64),
        ("role", c_int64),
        ("live_from", c_uint64),  # in a stack that a thread is using, where its live part starts
    )


# The stream, which the clone sends back in chunks. Each is a piece of one column.

CHUNK_LIMIT = 128 << 10

# The row of each column. A column that a snapshot keeps is declared in heap/snapshot.py, and gets here by itself.
# Where a snapshot has the row number of an object, the clone sends its address.
SENT: dict[str, np.dtype[Any]] = WALKED | {
    "edge_target": np.dtype("<u8"),
    "integers": np.dtype("<u8"),
    "collector": np.dtype("u1"),  # a copy of the collector's state, followed by one of its statistics
    "static_words": row_of("edge address"),  # the C variable that each edge from static data starts at
    "answer": np.dtype("<u8"),  # to a Question
    "pause_address": np.dtype("<i8"),
    # This stays last: the clone flushes the columns in order, and leakhunt stops reading at this one.
    "outcome": row_of("outcome unreadable_objects"),
}


class ChunkHeader(Structure):
    _fields_ = (("column", c_uint32), ("size", c_uint32))


class Outcome(IntEnum):
    COMPLETE = 0
    NO_SANDBOX = auto()
    CRASHED = auto()
    TOO_LARGE = auto()
    NOT_RUNNING = auto()


# The experiments, which a clone that stays will make.

ATTRIBUTE_NAME_SIZE = 104
# In place of a way to cut: the holder is only kept alive.
KEEP_ALIVE = -1
# FREE_BY_CUTTING is answered with the freed addresses. Among them, this word says when the cuts were made.
CUTS_MADE = 0
# The low bits of the other words mark an arena, or the size of a container that was emptied.
IS_ARENA, IS_SIZE, CUT_TAG_BITS = 1, 2, 2


class Question(IntEnum):
    FREE_BY_CUTTING = 0
    LIST_UNREACHABLE = auto()
    PYMALLOC_TABLE = auto()
    MALLINFO = auto()
    TRIM = auto()
    ALLOCATION_STACKS = auto()
    JEMALLOC_TOTAL = auto()
    TCMALLOC_TOTAL = auto()


class Request(Structure):
    _fields_ = (
        ("question", c_int64),
        ("function", c_uint64),  # the one to call, if the question needs one that the stub does not import
        ("size", c_int64),  # of the details that follow
    )


class Cut(Structure):
    _fields_ = (("how", c_int64), ("holder", c_uint64), ("key", c_uint64), ("name", c_char * ATTRIBUTE_NAME_SIZE))


def c_string(text: str, size: int) -> bytes:
    """As much of the text as fits in an array of this size, before the zero that ends it."""
    return text.encode()[: size - 1]
