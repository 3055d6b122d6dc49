"""Gives a walker its job, and makes a snapshot of what it sends. A clone, a copy and a core all come through here."""

import time
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace

from leakhunt.capture.cpython.interpreter import Interpreter, not_started
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.memory_limits import limit_and_room
from leakhunt.capture.linux.target_files import local_user
from leakhunt.capture.walker.assemble import assemble, symbol_loading, uproot_collectable_greenlets
from leakhunt.capture.walker.experiments import Experiments
from leakhunt.capture.walker.job import Task, pack_job
from leakhunt.capture.walker.pipes import Pipes
from leakhunt.capture.walker.protocol import Outcome
from leakhunt.capture.walker.regions import Survey
from leakhunt.capture.walker.stream import Stream
from leakhunt.errors import LeakhuntError
from leakhunt.heap.graph.kernels import AddressIndex
from leakhunt.heap.snapshot import Process, Snapshot
from leakhunt.heap.validate import OBJECT_LIMIT, validate

# The walker's marks, one bit for 16 bytes of heap, its tables, and the pages that it writes to.
WALKER_SHARE_OF_HEAP = 0.03
# What the analysis will need, for each byte that the walker sends.
ANALYSIS_FACTOR = 1.2
TRACEBACK_FUNCTION = "_PyTraceMalloc_GetTraceback"

# Raises an error unless leakhunt has room for so many more bytes. It is cheap enough to call for every chunk.
Watch = Callable[[int], None]


class Unreadable(LeakhuntError):
    """The walker crashed on what it found. At another instant it may not."""


@dataclass(frozen=True)
class Capture:
    snapshot: Snapshot
    experiments: Experiments | None  # None unless it was asked for, and there is the memory for it


@dataclass(frozen=True)
class Subject:
    """All that is known of a process before its heap is walked."""

    interpreter: Interpreter
    survey: Survey
    process: Process
    of_files: int = 0  # these two are the resident bytes that are not its own, which a walker cannot tell
    shared: int = 0


def running_subject(
    interpreter: Interpreter, survey: Survey, status: dict[str, str], *, resident: int, swapped: int, method: str
) -> Subject:
    """`resident` and `swapped` count anonymous memory. The caller has yet to fill in the pause."""
    pid = interpreter.pid
    of_files, shared = procfs.size_in(status, "RssFile"), procfs.size_in(status, "RssShmem")
    limit, room = limit_and_room(pid)
    process = Process(
        pid=pid,
        started=procfs.start_time(pid),
        boot=procfs.boot_id(),
        name=status["Name"],
        python=interpreter.version,
        taken=time.time(),
        uptime=time.clock_gettime(time.CLOCK_BOOTTIME),
        rss=resident + of_files + shared,
        anonymous=resident + swapped,
        pause_ms=0.0,
        unreadable_objects=0,
        malloc=survey.malloc,
        memory_limit=limit,
        memory_room=room,
        local_user=local_user(pid),
        is_free_threaded=interpreter.is_free_threaded,
        method=method,
        peak_rss=procfs.size_in(status, "VmHWM"),
    )
    return Subject(interpreter, survey, process, of_files, shared)


def read_heap(pipes: Pipes, subject: Subject, task: Task, watch: Watch) -> Capture:
    interpreter, survey = subject.interpreter, subject.survey
    traceback = interpreter.python.find(TRACEBACK_FUNCTION)
    while task.hold and task.hold(subject.process):
        watch(0)
    pipes.send(pack_job(interpreter.layout, survey, task))
    task.meanwhile()
    incoming = Stream(pipes.data, chores=symbol_loading(survey))
    with closing(AddressIndex()) as index:

        def on_chunk(column: str) -> None:
            watch(int(incoming.received * ANALYSIS_FACTOR))
            if column == "address":
                index.catch_up(incoming.array(column))

        outcome, unreadable = incoming.read_until("outcome", on_chunk)
        if outcome != Outcome.COMPLETE:
            raise _failure(subject.process, outcome)
        columns = assemble(incoming, index, survey, [subject.of_files + survey.private_file_bytes, subject.shared])
    process = replace(subject.process, unreadable_objects=unreadable)
    snapshot = Snapshot(process, incoming.collector(interpreter.layout), **columns)
    validate(snapshot)
    uproot_collectable_greenlets(snapshot)
    if not task.stays_for_experiments:
        return Capture(snapshot, None)
    functions = survey.malloc_symbols | ({TRACEBACK_FUNCTION: traceback} if traceback else {})
    return Capture(snapshot, Experiments(pipes, snapshot, functions, lambda: watch(0)))


def _failure(process: Process, outcome: int) -> LeakhuntError:
    walker = f"The {'clone' if process.method == 'clone' else 'copy'} of process {process.pid}"
    if outcome == Outcome.NOT_RUNNING:
        return not_started(process.pid)
    if outcome == Outcome.NO_SANDBOX:
        return LeakhuntError(f"{walker} could not shut itself in.", "The kernel must have seccomp filters.")
    if outcome == Outcome.TOO_LARGE:
        problem = f"{walker} met over {OBJECT_LIMIT:,} objects or references."
        return LeakhuntError(problem, "That is more than leakhunt can hold.")
    problem = f"{walker} found the heap in a state that it cannot read."
    return Unreadable(problem, "Try again. If it repeats, the heap is corrupt.")
