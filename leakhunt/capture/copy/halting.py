"""Brings all threads of a process to a stand, and stops as few as it can.

A stop interrupts a thread's system call. So a thread that seems likely to sleep on is left alone, and the number of its
context switches shows afterwards whether it did.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.ptrace import Request, Tracee
from leakhunt.capture.linux.threads import Position, activity_of, has_rested, position_at_rest, position_from
from leakhunt.capture.transfers import finish_writes, may_be_cut_short, release_all_but_writers

# A thread needs a core to stop on. One that takes longer has gone into a wait that nothing interrupts.
STOP_PATIENCE_SECONDS = 0.25


@dataclass(frozen=True)
class Sparing:
    """Which sleeping threads to leave alone, besides those that ptrace cannot reach."""

    quiet: dict[int, int]  # those that still have so many context switches
    writers: bool  # those that are blocked in a write


@dataclass
class Halt:
    pid: int
    positions: list[Position] = field(default_factory=list)
    resting: dict[int, int] = field(default_factory=dict)  # the context switches of each that was left alone
    stops: dict[Tracee, int] = field(default_factory=dict)  # why each of the others stopped
    since: float | None = None  # when the first was stopped
    pause: float = 0.0  # from then until they were let go

    def has_held(self) -> bool:
        """Whether no thread has run. A new one could only have come from one that did."""
        return all(has_rested(self.pid, thread, switches) for thread, switches in self.resting.items())


@contextmanager
def halted(halt: Halt, sparing: Sparing) -> Iterator[None]:
    """Fills in `halt`. Raises PermissionError if a thread has another tracer, and TimeoutError if one is slow."""
    seen: set[int] = set()
    try:
        while new := procfs.thread_ids(halt.pid) - seen:
            seen |= new
            _stop(halt, [thread for thread in new if not _leave_alone(halt, thread, sparing)])
        yield
    finally:
        writers = release_all_but_writers(halt.pid, halt.stops)
        halt.pause = time.monotonic() - halt.since if halt.since else 0.0
        finish_writes(writers)


def _leave_alone(halt: Halt, thread: int, sparing: Sparing) -> bool:
    try:
        activity, position = activity_of(halt.pid, thread), position_at_rest(halt.pid, thread)
    except (FileNotFoundError, ProcessLookupError):
        return True
    if not position:
        return False
    is_writing = sparing.writers and may_be_cut_short(position.waits_in, position.words)
    if not (activity.is_out_of_reach or is_writing or sparing.quiet.get(thread) == activity.switches):
        return False
    halt.resting[thread] = activity.switches
    halt.positions.append(position)
    return True


def _stop(halt: Halt, threads: list[int]) -> None:
    """All are interrupted before any is waited for, and each that stops is seen to whatever happens to the others."""
    interrupted = []
    failure: OSError | None = None
    for thread in threads:
        try:
            tracee = Tracee(thread)
            halt.since = halt.since or time.monotonic()
            tracee.request(Request.INTERRUPT)
            interrupted.append(tracee)
        except ProcessLookupError:
            continue
        except PermissionError as error:
            failure = error
            break
    deadline = time.monotonic() + STOP_PATIENCE_SECONDS
    for tracee in interrupted:
        try:
            halt.stops[tracee] = tracee.wait(deadline)
            halt.positions.append(position_from(tracee.registers))
        except ProcessLookupError:
            continue
        except TimeoutError as error:
            failure = error
    if failure:
        raise failure
