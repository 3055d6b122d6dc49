"""Reads a running process through a copy of it. Nothing runs in the process, and none of its memory is needed."""

import itertools
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from functools import partial

from leakhunt import units
from leakhunt.capture.copy.cost import CopyCost, too_long
from leakhunt.capture.copy.halting import Halt, Sparing, halted
from leakhunt.capture.copy.helper import Helper, started_helper
from leakhunt.capture.copy.instant import Instant, as_thread, judge, thread_to_be
from leakhunt.capture.copy.replica import Replica, bytes_by_mapping, has_own_pages
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.pages import private_pages
from leakhunt.capture.linux.spans import Spans, joined, spans_of, total_size
from leakhunt.capture.linux.target_files import mapped_files
from leakhunt.capture.linux.threads import Position
from leakhunt.capture.linux.tracing import as_tracer
from leakhunt.capture.walker.job import Task
from leakhunt.capture.walker.reading import Capture, Subject, Unreadable, read_heap, running_subject
from leakhunt.capture.walker.regions import AddressSpace, survey
from leakhunt.errors import LeakhuntError, ProcessGone

# A busy service is without the GIL in a third of all looks or more, so this many usually find it so.
LOOKS_FOR_A_WHOLE_HEAP = 8
# So many find the evaluation loop 99 times in 100, in a program that spends 5% of its time there.
LOOKS_FOR_BYTECODE = 100
# A full collection of a few GB is over in this time. Threads that do not stand still get as long.
PATIENCE_SECONDS = 5.0
LOOK_EVERY_SECONDS, LATER_LOOK_EVERY_SECONDS = 0.001, 0.02
# A copy that was taken halfway through an instruction is unreadable a few times in a thousand.
COPIES = 3


class Unsettled(LeakhuntError):
    """No instant was found at which the heap is known to be whole."""


@dataclass(frozen=True)
class Taken:
    """What was seen of the process while it stood."""

    instant: Instant
    mappings: list[procfs.Mapping]
    pages: Spans
    threads: list[Position]
    thread_to_be: tuple[int, int]
    status: dict[str, str]
    unread_bytes: int


@contextmanager
def read_by_copy(
    interpreter: Interpreter, task: Task, cost: CopyCost, max_pause: float, has_other_way: Callable[[], bool]
) -> Iterator[Capture]:
    """Raises Unsettled rather than take a doubtful instant, if there is another way to read the process."""
    cost.require(max_pause)
    stays = task.stays_for_experiments and cost.allows_experiments()
    task = replace(task, stays_for_experiments=stays, requires_running=True)
    longest_pause = 0.0
    for number in range(1, COPIES + 1):
        with started_helper(interpreter, procfs.mappings(interpreter.pid)) as helper:
            copier = _Copier(interpreter, helper, cost, max_pause)
            taken = copier.take(has_other_way)
            longest_pause = max(longest_pause, copier.longest_pause)
            subject = _describe(interpreter, taken, longest_pause)
            is_last = number == COPIES or taken.instant == Instant.WHOLE or not copier.longest_pause
            job = as_thread(replace(task, tolerates_damage=is_last), *taken.thread_to_be, subject.survey)
            try:
                read = read_heap(helper.pipes, subject, job, cost.room.watch)
            except Unreadable:
                if is_last:
                    raise
                continue
            if is_last or not read.snapshot.process.unreadable_objects:
                yield read
                return


class _Copier:
    def __init__(self, interpreter: Interpreter, helper: Helper, cost: CopyCost, max_pause: float) -> None:
        self._interpreter, self._helper, self._cost, self._max_pause = interpreter, helper, cost, max_pause
        self._pid, self._source = interpreter.pid, interpreter.memory.fileno()
        self._replica = Replica(helper, mapped_files(self._pid))
        self._sparing = Sparing(cost.switches, writers=True)
        self.longest_pause = 0.0

    def take(self, has_other_way: Callable[[], bool]) -> Taken:
        """Leaves the helper waiting for its job."""
        pages = joined(*private_pages(self._pid, list(filter(has_own_pages, self._follow_mappings()))))
        self._cost.room.require(total_size(pages))
        self._replica.populate(pages)
        self._helper.wait(self._cost.room.watch)
        taken = self._take_at_best_instant(has_other_way)
        self._replica.finish(taken.pages)
        self._helper.wait(self._cost.room.watch)
        self._helper.end_orders()
        return taken

    def _follow_mappings(self) -> list[procfs.Mapping]:
        """A library that has been replaced or deleted is in the process's memory alone."""
        mappings = procfs.mappings(self._pid)
        with_code = {mapping.path for mapping in mappings if "x" in mapping.permissions}
        without_file = [mapping for mapping in self._replica.follow(mappings) if mapping.path in with_code]
        self._replica.fill(spans_of(without_file), self._source)
        return mappings

    def _take_at_best_instant(self, has_other_way: Callable[[], bool]) -> Taken:
        pid, began = self._pid, time.monotonic()
        # Threads that truly run at once change shared lists within single instructions.
        next_best = Instant.WHOLE if self._interpreter.is_free_threaded else Instant.IN_BYTECODE
        worst = Instant.WHOLE
        for look in itertools.count(1):
            if taken := as_tracer(partial(self._take_unless_worse_than, worst), self._max_pause):
                return taken
            if not procfs.is_running(pid):
                raise ProcessGone(pid)
            waited = time.monotonic() - began
            if look == LOOKS_FOR_A_WHOLE_HEAP:
                if next_best == Instant.WHOLE and has_other_way():
                    raise _unsettled(pid)
                worst = Instant.IN_BYTECODE
            if worst == Instant.IN_BYTECODE and (look >= LOOKS_FOR_BYTECODE or waited > PATIENCE_SECONDS):
                if has_other_way():
                    raise _unsettled(pid)
                worst = Instant.IN_C
            elif waited > PATIENCE_SECONDS and worst == Instant.IN_C:
                procfs.require_untraced(pid)
                worst, began = Instant.COLLECTING, time.monotonic()
            elif waited > PATIENCE_SECONDS and worst == Instant.COLLECTING:
                break
            time.sleep(LOOK_EVERY_SECONDS if look <= LOOKS_FOR_BYTECODE else LATER_LOOK_EVERY_SECONDS)
        raise LeakhuntError(
            f"The threads of process {pid} did not all stand still for a copy.",
            "One is held by a debugger, or keeps waking from a wait for a disk. Try again, or use `--method clone`.",
        )

    def _take_unless_worse_than(self, worst: Instant) -> Taken | None:
        """It runs on a tracer's thread. None means that another look is needed."""
        halt = None
        try:
            with suppress(PermissionError, TimeoutError), halted(self._interpreter, self._sparing) as halt:
                # What stands by itself, such as a stopped process, will come to no better instant.
                instant = judge(self._interpreter, halt.positions)
                if (instant >= worst or not halt.stops) and halt.has_held():
                    return self._copy(halt, instant)
            return None
        finally:
            if halt and halt.since:
                self.longest_pause = max(self.longest_pause, time.monotonic() - halt.since)

    def _copy(self, halt: Halt, instant: Instant) -> Taken | None:
        self._helper.deadline = halt.since + self._max_pause if halt.since else None
        try:
            mappings = self._follow_mappings()
            exclusive, others = private_pages(self._pid, list(filter(has_own_pages, mappings)))
            # process_vm_readv pins each page, for which Linux first gives the target its own copy of a shared one.
            self._replica.fill(exclusive, self._source, pid=self._pid)
            self._replica.fill(others, self._source)
            self._replica.note_filled(pages := joined(exclusive, others))
            thread = thread_to_be(self._interpreter)
            unread = self._helper.wait(self._cost.room.watch)
        except TimeoutError as error:
            raise too_long(self._pid, self._max_pause) from error
        self._helper.deadline = None
        taken = Taken(instant, mappings, pages, halt.positions, thread, procfs.status(self._pid), unread)
        if halt.has_held() and "VmRSS" in taken.status:
            return taken
        # The next copy stops the sleepers too, and the one after that even those that are blocked in a write.
        self._sparing = Sparing({}, writers=bool(self._sparing.quiet))
        return None


def _unsettled(pid: int) -> Unsettled:
    return Unsettled(f"Process {pid} was never seen between two instructions.", "Use `--method clone`.")


def _describe(interpreter: Interpreter, taken: Taken, pause: float) -> Subject:
    pid, status = interpreter.pid, taken.status
    written = bytes_by_mapping(taken.mappings, taken.pages)
    space = AddressSpace(written, procfs.guard_pages(pid), procfs.heap_start(pid), taken.threads, mapped_files(pid))
    resident, swapped = procfs.size_in(status, "RssAnon"), procfs.size_in(status, "VmSwap")
    surveyed = survey(interpreter, space)
    subject = running_subject(interpreter, surveyed, status, resident=resident, swapped=swapped, method="copy")
    unread = f"{units.size(taken.unread_bytes)} of its memory could not be read." if taken.unread_bytes else None
    doubt = " ".join(filter(None, [taken.instant.doubt, unread])) or None
    return replace(subject, process=replace(subject.process, pause_ms=round(1e3 * pause, 2), doubt=doubt))
