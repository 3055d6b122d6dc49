"""Hardware watchpoints, through perf_event_open.

They change nothing in the target, and are gone when their descriptors close. Debug registers that are set through
ptrace can outlive the tracer, and the next hit would then be a fatal SIGTRAP.
"""

import ctypes
import fcntl
import os
import struct
import sys
from typing import NamedTuple

from leakhunt.capture.linux.system_calls import system_call

TYPE_BREAKPOINT, ON_WRITE, ON_EXECUTION = 5, 2, 4
DISABLED, ONLY_USER_CODE = 1, 1 << 5 | 1 << 6
ATTRIBUTES_SIZE = 128
ANY_PROCESSOR = NO_GROUP = -1
CLOSE_ON_EXEC = 8
MODIFY_ATTRIBUTES = 0x4008240B
F_SETOWN_EX, OWNER_IS_THREAD = 15, 0
PR_TASK_PERF_EVENTS_DISABLE, PR_TASK_PERF_EVENTS_ENABLE = 31, 32

_prctl = ctypes.CDLL(None).prctl


class Point(NamedTuple):
    """A word that is watched for writes, or an instruction that is watched for being run."""

    address: int
    is_instruction: bool = False


def open_watchpoint(thread: int, point: Point, signal_number: int) -> int:
    """A descriptor, whose watchpoint sends the thread that signal at each hit. It begins switched off."""
    attributes = _attributes(point, DISABLED)
    descriptor = system_call("perf_event_open", attributes, thread, ANY_PROCESSOR, NO_GROUP, CLOSE_ON_EXEC)
    try:
        fcntl.fcntl(descriptor, F_SETOWN_EX, struct.pack("ii", OWNER_IS_THREAD, thread))
        fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal_number)
        fcntl.fcntl(descriptor, fcntl.F_SETFL, os.O_ASYNC)
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def move_watchpoint(descriptor: int, point: Point) -> None:
    fcntl.ioctl(descriptor, MODIFY_ATTRIBUTES, _attributes(point, 0))


def count_hits(descriptor: int) -> int:
    return int.from_bytes(os.read(descriptor, 8), sys.byteorder)


def switch_watchpoints(is_on: bool) -> None:
    """All those that the calling thread has opened, at once."""
    _prctl(PR_TASK_PERF_EVENTS_ENABLE if is_on else PR_TASK_PERF_EVENTS_DISABLE, 0, 0, 0, 0)


def _attributes(point: Point, flags: int) -> bytes:
    """A `struct perf_event_attr`, with a sample for every hit."""
    trigger = ON_EXECUTION if point.is_instruction else ON_WRITE
    fields = (TYPE_BREAKPOINT, ATTRIBUTES_SIZE, 1, flags | ONLY_USER_CODE, trigger, point.address, 8)
    return struct.pack("<II8xQ16xQ4xIQQ", *fields).ljust(ATTRIBUTES_SIZE, b"\0")
