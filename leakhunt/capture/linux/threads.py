"""Where a thread is, from its registers or from what /proc tells of one that does not run."""

from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple

from leakhunt.capture.arch import processor
from leakhunt.capture.linux import procfs

# The kernel's states in which a thread would not answer ptrace, or has been stopped by someone else.
OUT_OF_REACH = ("D", "T", "t", "Z", "X")
# A thread's stack must have this much room for a signal frame, with its extended state, and for a few calls.
STACK_NEEDED = 32 << 10


class Position(NamedTuple):
    instruction: int
    stack: int
    words: list[int]  # as many of its other registers as are known
    waits_in: int | None  # the system call that it is blocked in
    thread_pointer: int | None  # known only from registers


class Activity(NamedTuple):
    is_out_of_reach: bool
    switches: int  # how often it has left a processor


def position_from(registers: processor.Registers) -> Position:
    words = [word % 2**64 for word in registers.numbered]
    # A core from an old debugger has no thread pointers.
    return Position(registers.instruction, registers.stack, words, registers.waits_in, registers.thread_pointer or None)


def position_at_rest(pid: int, thread: int) -> Position | None:
    """None if it is running. The kernel answers only when the thread has left its processor."""
    number, *rest = procfs.read(pid, f"task/{thread}/syscall").split()
    if number == "running":
        return None
    *arguments, stack, instruction = (int(word, 16) for word in rest)
    return Position(instruction, stack, arguments, int(number) if int(number) >= 0 else None, None)


def positions_at_rest(pid: int) -> list[Position]:
    """These take the same permission as ptrace, and there are none without it."""
    found = []
    for thread in procfs.thread_ids(pid):
        with suppress(PermissionError, FileNotFoundError, ProcessLookupError):
            found.append(position_at_rest(pid, thread))
    return [position for position in found if position]


def activity_of(pid: int, thread: int) -> Activity:
    """It picks three lines out of sixty, since a process may have thousands of threads."""
    text = procfs.read(pid, f"task/{thread}/status")
    switches = sum(int(rest.split(maxsplit=1)[0]) for rest in text.split("ctxt_switches:\t")[-2:])
    return Activity(text.partition("\nState:\t")[2].startswith(OUT_OF_REACH), switches)


def switch_counts(pid: int) -> dict[int, int]:
    counts = {}
    for thread in procfs.thread_ids(pid):
        with suppress(FileNotFoundError, ProcessLookupError):
            counts[thread] = activity_of(pid, thread).switches
    return counts


def has_rested(pid: int, thread: int, switches: int) -> bool:
    """Whether it has not run since it had so many. In this order, one that has just gone back to sleep is counted."""
    try:
        return bool(position_at_rest(pid, thread)) and activity_of(pid, thread).switches == switches
    except (FileNotFoundError, ProcessLookupError):
        return False


def has_stack_room(mappings: list[procfs.Mapping], stack: int) -> bool:
    """Not so on a stack carved from the heap, as a coroutine's may be, where nothing would stop an overflow."""
    for below, mapping in pairwise(mappings):
        if mapping.path == "[stack]" and below.end <= stack < mapping.end:
            return True
        if mapping.start <= stack < mapping.end:
            return mapping.path != "[heap]" and stack - mapping.start >= STACK_NEEDED
    return False
