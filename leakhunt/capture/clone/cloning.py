"""Reads a process through a clone of it."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace

from leakhunt.capture.clone.access import reach
from leakhunt.capture.clone.connection import Clone, cloned, wait_for_other_captures
from leakhunt.capture.clone.fault_limit import fault_limit
from leakhunt.capture.clone.headroom import Headroom
from leakhunt.capture.clone.limits import require_room_under_limits
from leakhunt.capture.cpython.interpreter import Interpreter, find_interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.memory_limits import commit_shortage
from leakhunt.capture.linux.target_files import mapped_files
from leakhunt.capture.linux.threads import positions_at_rest
from leakhunt.capture.walker.job import Task
from leakhunt.capture.walker.reading import WALKER_SHARE_OF_HEAP, Capture, Subject, read_heap, running_subject
from leakhunt.capture.walker.regions import AddressSpace, survey
from leakhunt.capture.walker.stream import Stream

# At worst the target copies every page while the clone stays, and an experiment does so too.
EXPERIMENT_SHARE_OF_HEAP = 2.1
# An instant that is to be held is wanted now. A process that stays in native code for so long is copied instead.
HURRY_SECONDS = 0.25


@contextmanager
def read_by_clone(pid: int, task: Task, pauses: list[float], *, can_be_copied: bool) -> Iterator[Capture]:
    """Only a process that cannot be copied is cloned without the room for all of its pages to be duplicated.

    It adds its pause to `pauses`, and reports the longest.
    """
    with ExitStack() as stack:
        with reach(pid) as access:
            interpreter = find_interpreter(pid, access.memory)
            access.require_ready(pid)
            if not task.hold:  # a held clone stays until the next has been made
                wait_for_other_captures(interpreter)
            status = procfs.status(pid)
            require_room_under_limits(pid, status)
            headroom = Headroom(pid, status)
            if can_be_copied:
                headroom.require_room_for_all_pages()
            heap, page_tables = procfs.size_in(status, "RssAnon"), procfs.size_in(status, "VmPTE")
            headroom.require_to_begin(page_tables + int(heap * WALKER_SHARE_OF_HEAP))
            for_experiment = 2 * page_tables + int(heap * EXPERIMENT_SHARE_OF_HEAP)
            stays = task.stays_for_experiments and not headroom.is_tight and headroom.allows(for_experiment, 2 * heap)
            task = replace(task, stays_for_experiments=stays and commit_shortage(status, clones=2) <= 0)
            with fault_limit(interpreter, headroom) as arm:
                lend = access.lend_within(HURRY_SECONDS) if task.hold and can_be_copied else access.lend
                clone = stack.enter_context(cloned(interpreter, lend, arm))
                taken = read_heap(clone.pipes, _describe(interpreter, clone, heap, pauses), task, headroom.watch)
        yield taken


def _describe(interpreter: Interpreter, clone: Clone, heap_before: int, pauses: list[float]) -> Subject:
    pid = interpreter.pid
    written, guards = procfs.anonymous_bytes_by_mapping(clone.pid), procfs.guard_pages(clone.pid)
    space = AddressSpace(written, guards, procfs.heap_start(clone.pid), positions_at_rest(pid), mapped_files(pid))
    surveyed = survey(interpreter, space)
    # The clone's private memory is the target's as it was at the instant of the snapshot.
    status, private = procfs.status(pid), procfs.status(clone.pid)
    # But it lacks what is marked MADV_DONTFORK. The target's own figures, from before and after, have that.
    resident = max(procfs.size_in(private, "RssAnon"), min(heap_before, procfs.size_in(status, "RssAnon")))
    swapped = procfs.size_in(private, "VmSwap")
    subject = running_subject(interpreter, surveyed, status, resident=resident, swapped=swapped, method="clone")
    pauses.append(_seconds_in_clone(interpreter, clone) + clone.held_seconds)
    pause_ms = round(1e3 * max(pauses), 2)
    return replace(subject, process=replace(subject.process, taken=clone.taken, uptime=clone.uptime, pause_ms=pause_ms))


def _seconds_in_clone(interpreter: Interpreter, clone: Clone) -> float:
    """The thread that made the clone notes this on its stack, which lasts only as long as the clone does."""
    address = Stream(clone.pipes.data).read_until("pause_address", lambda _: None)[0]
    while not (nanoseconds := interpreter.memory.word(address)) and time.time() < clone.taken + 1:
        time.sleep(0.001)
    return nanoseconds / 1e9
