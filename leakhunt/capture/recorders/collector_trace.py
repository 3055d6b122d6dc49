"""What a recording and a trial of a program hold. The events are those of collector.c."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from leakhunt.heap.snapshot import Array
from leakhunt.model.collector.rules import Thresholds

HEADER = np.dtype([("length", "<u4"), ("is_cut_short", "?"), ("was_disabled", "?"), ("allocations", "<u8")], align=True)
EVENT = np.dtype([("what", "u1"), ("which", "u1"), ("flags", "u1"), ("ended", "<u4"), ("amount", "<u8")], align=True)
MAY_COLLECT, UNTRACKED, GARBAGE = 1, 2, 4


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
    length, is_cut_short, was_disabled, allocations = np.fromfile(path, HEADER, 1)[0].tolist()
    return CollectorTrace(
        np.fromfile(path, EVENT, length, offset=HEADER.itemsize), allocations, is_cut_short, was_disabled
    )
