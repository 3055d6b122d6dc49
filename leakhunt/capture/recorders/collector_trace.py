"""What a recording and a timed run of a program hold.

collector.c gets its structs and flags from here: after a change, run tools/generate_headers.py.
"""

from ctypes import Structure, c_bool, c_int64, c_uint8, c_uint32, c_uint64, sizeof
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from leakhunt.heap.snapshot import Array
from leakhunt.model.collector.rules import Thresholds

# The flags of an event.
MAY_COLLECT = 1  # a collection that is due can run right after it
UNTRACKED = 2  # the object was not tracked when the recorder last looked
GARBAGE = 4  # a collection freed the object
DESCRIBED = 8  # the recorder has filled in `which`


class CollectorLayout(Structure):
    """What the recorder is told of a release. The first five are offsets in the interpreter's state."""

    _fields_ = (
        ("generations", c_int64 * 3),
        ("thresholds", c_int64 * 3),
        ("counts", c_int64 * 3),
        ("enabled", c_int64),
        ("collecting", c_int64),
        ("sizeof_type", c_int64),
        ("waits_for_eval_breaker", c_int64),
        ("reuses_methods", c_int64),
    )


class TraceHeader(Structure):
    _fields_ = (
        ("length", c_uint32),  # how many events follow
        ("is_cut_short", c_bool),
        ("was_disabled", c_bool),
        ("allocations", c_uint64),
    )


class Event(Structure):
    _fields_ = (
        ("what", c_uint8),  # BIRTH, FREE and so on, from model/collector/replay.py
        ("which", c_uint8),  # the free list of an object, or the generation of a collection
        ("flags", c_uint8),
        ("ended", c_uint32),  # of a birth: the event that freed the object, or 0
        ("amount", c_uint64),  # an object's address, then the bytes that went with it as garbage; a probe's nanoseconds
    )


@dataclass(frozen=True)
class Ending:
    status: int  # negative for a signal
    seconds: float
    was_stopped: bool  # by Ctrl-C or the time limit

    @property
    def is_whole(self) -> bool:
        return not self.status and not self.was_stopped


@dataclass(frozen=True)
class CollectorTrace:
    events: Array
    allocations: int  # of collectable objects, with the temporaries that left no event
    is_cut_short: bool  # the program outran the recording's limit
    was_disabled: bool  # it allocated while it had the collector off


@dataclass(frozen=True)
class Recording:
    version: tuple[int, ...]
    thresholds: Thresholds  # the last that the program set, or else the interpreter's
    first_objects: int  # tracked before the program began
    trace: CollectorTrace
    ending: Ending


@dataclass(frozen=True)
class TimedRun:
    collections: list[tuple[int, float]]  # the generation and the CPU seconds of each automatic one
    ending: Ending


def read_trace(path: Path) -> CollectorTrace:
    with path.open("rb") as file:
        header = TraceHeader.from_buffer_copy(file.read(sizeof(TraceHeader)))
        events = np.fromfile(file, np.dtype(Event), header.length)
    return CollectorTrace(events, header.allocations, header.is_cut_short, header.was_disabled)
