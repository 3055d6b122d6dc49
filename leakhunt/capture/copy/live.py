"""Reads a running process through a copy of it. Nothing runs in the process, and none of its memory is needed."""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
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
from leakhunt.capture.walker.job import Task, recipes_for
from leakhunt.capture.walker.reading import Capture, Subject, Unreadable, read_heap, running_subject
from leakhunt.capture.walker.regions import AddressSpace, survey
from leakhunt.errors import LeakhuntError, ProcessGone
from leakhunt.heap.snapshot import Place, Snapshot

# In turn: the worst instant that will do, how many looks it gets, and the seconds between them.
STAGES = (
    # A service that is not saturated is without the GIL in a third of all looks or more.
    (Instant.WHOLE, 8, 0.001),
    # These find the evaluation loop 99 times in 100, in a program that spends 5% of its time there.
    (Instant.IN_BYTECODE, 100, 0.001),
    (Instant.IN_C, 250, 0.02),
    (Instant.COLLECTING, 250, 0.02),
)
# No stage lasts longer. A full collection of a few GB is over in this time.
PATIENCE_SECONDS = 5.0
# After two, every thread that ptrace can reach is stopped, so more would only add pauses.
SPOILT_COPIES = 5
# A copy that was taken halfway through an instruction is torn about once in a hundred, and is then taken again.
COPIES = 3
TORN = "Some objects were unreadable, or half made or freed, so what they hold may be missing or pass for garbage."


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
    interpreter: Interpreter,
    task: Task,
    cost: CopyCost,
    max_pause: float,
    pauses: list[float],
    has_other_way: Callable[[], bool],
) -> Iterator[Capture]:
    """Raises Unsettled rather than take a doubtful instant, if there is another way to read the process.

    It adds its pauses to `pauses`, even if it fails, and reports the longest.
    """
    cost.require(max_pause)
    stays = task.stays_for_experiments and cost.allows_experiments()
    task = replace(task, stays_for_experiments=stays, requires_running=True)
    for number in range(1, COPIES + 1):
        with started_helper(interpreter, procfs.mappings(interpreter.pid)) as helper:
            copier = _Copier(interpreter, helper, cost, max_pause)
            try:
                taken = copier.take(has_other_way)
            finally:
                pauses.append(copier.longest_pause)
            subject = _describe(interpreter, taken, max(pauses))
            # Where the instant is held, no later one would do in its place.
            is_last = number == COPIES or taken.instant == Instant.WHOLE or not copier.longest_pause or bool(task.hold)
            job = as_thread(replace(task, tolerates_damage=is_last), *taken.thread_to_be, subject.survey)
            try:
                read = read_heap(helper.pipes, subject, job, cost.room.watch)
            except Unreadable:
                if is_last:
                    raise
                continue
            if _is_torn(snapshot := read.snapshot):
                if not is_last:
                    continue
                doubt = " ".join(filter(None, [snapshot.process.doubt, TORN]))
                snapshot.process = replace(snapshot.process, doubt=doubt)
            yield read
            return


def _is_torn(snapshot: Snapshot) -> bool:
    """A tracked object with no references is being made or freed, and would pass for garbage with all that it holds.

    Without a GIL there are such objects at any instant, since only the collector frees those with deferred counts.
    """
    is_unreferenced = (snapshot.refcount == 0) & (snapshot.place < Place.UNTRACKED)
    process = snapshot.process
    return bool(process.unreadable_objects or (not process.is_free_threaded and is_unreferenced.any()))


class _Copier:
    def __init__(self, interpreter: Interpreter, helper: Helper, cost: CopyCost, max_pause: float) -> None:
        self._interpreter, self._helper, self._cost, self._max_pause = interpreter, helper, cost, max_pause
        self._pid, self._source = interpreter.pid, interpreter.memory.fileno()
        self._replica = Replica(helper, mapped_files(self._pid))
        self._sparing = Sparing(cost.switches, writers=True)
        self._spoilt = 0  # copies during which a thread ran
        self.longest_pause = 0.0

    def take(self, has_other_way: Callable[[], bool]) -> Taken:
        """Leaves the helper waiting for its job."""
        pages = joined(*private_pages(self._pid, list(filter(has_own_pages, self._follow_mappings()))))
        self._cost.room.require(total_size(pages))
        self._replica.populate(pages)
        recipes_for(self._interpreter.layout)  # while the helper is busy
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
        # Threads that truly run at once change shared lists within single instructions.
        first_doubt = Instant.IN_BYTECODE if self._interpreter.is_free_threaded else Instant.IN_C
        for worst, looks, rest in STAGES:
            if worst == first_doubt and has_other_way():
                raise Unsettled(f"Process {self._pid} was never seen at a safe instant.", "Use `--method clone`.")
            deadline = time.monotonic() + PATIENCE_SECONDS
            for _ in range(looks):
                if taken := self._look(worst):
                    return taken
                if time.monotonic() > deadline:
                    break
                time.sleep(rest)
        raise _restless(self._pid)

    def _look(self, worst: Instant) -> Taken | None:
        try:
            return as_tracer(partial(self._take_unless_worse_than, worst), self._max_pause)
        except TimeoutError:
            pass
        except PermissionError:
            procfs.require_untraced(self._pid)
        return None

    def _take_unless_worse_than(self, worst: Instant) -> Taken | None:
        """It runs on a tracer's thread. None means that another look is needed."""
        halt = Halt(self._pid)
        try:
            with halted(halt, self._sparing):
                instant = judge(self._interpreter, halt.positions)
                return self._copy(halt, instant) if instant >= worst and halt.has_held() else None
        except OSError as error:
            # A thread that was left asleep has woken, and changed what was being read.
            if error.errno == errno.EIO and not halt.has_held():
                return None
            raise
        finally:
            self.longest_pause = max(self.longest_pause, halt.pause)

    def _copy(self, halt: Halt, instant: Instant) -> Taken | None:
        if halt.since:
            self._cost.require_within(self._max_pause)
        self._helper.deadline = halt.since + self._max_pause if halt.since else None
        try:
            mappings = self._follow_mappings()
            exclusive, others = private_pages(self._pid, list(filter(has_own_pages, mappings)), self._helper.deadline)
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
        if "VmRSS" not in taken.status:
            raise ProcessGone(self._pid)
        if halt.has_held():
            return taken
        self._spoilt += 1
        if self._spoilt == SPOILT_COPIES:
            raise _restless(self._pid)
        # The next copy stops the sleepers too, and the one after that even those that are blocked in a write.
        self._sparing = Sparing({}, writers=self._spoilt == 1)
        return None


def _restless(pid: int) -> LeakhuntError:
    return LeakhuntError(
        f"The threads of process {pid} did not all stand still for a copy.",
        "One is held by a debugger, or keeps waking from a wait for a disk. Try again, or use `--method clone`.",
    )


def _describe(interpreter: Interpreter, taken: Taken, pause: float) -> Subject:
    pid, status = interpreter.pid, taken.status
    written = bytes_by_mapping(taken.mappings, taken.pages)
    space = AddressSpace(written, procfs.guard_pages(pid), procfs.heap_start(pid), taken.threads, mapped_files(pid))
    resident, swapped = procfs.size_in(status, "RssAnon"), procfs.size_in(status, "VmSwap")
    surveyed = survey(interpreter, space)
    subject = running_subject(interpreter, surveyed, status, resident=resident, swapped=swapped, method="copy")
    unread = f"{units.size(taken.unread_bytes)} of its memory could not be read." if taken.unread_bytes else None
    doubt = " ".join(filter(None, [taken.instant.doubt(interpreter), unread])) or None
    return replace(subject, process=replace(subject.process, pause_ms=round(1e3 * pause, 2), doubt=doubt))
