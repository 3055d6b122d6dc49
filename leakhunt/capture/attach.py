"""Takes a snapshot of a running process."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import psutil

from leakhunt.capture.arch import require_platform
from leakhunt.capture.clone.access import reach
from leakhunt.capture.clone.connection import SIGNS_OF_AN_EARLY_END, Clone, cloned, wait_for_other_captures
from leakhunt.capture.clone.experiments import CloneExperiments
from leakhunt.capture.clone.fault_limit import fault_limit
from leakhunt.capture.clone.headroom import Headroom
from leakhunt.capture.clone.limits import commit_shortage, require_room_under_limits
from leakhunt.capture.cpython.interpreter import Interpreter, find_interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.target_files import local_user
from leakhunt.capture.walker import stream
from leakhunt.capture.walker.assemble import assemble, uproot_collectable_greenlets
from leakhunt.capture.walker.job import pack_job
from leakhunt.capture.walker.protocol import Outcome
from leakhunt.capture.walker.regions import Survey, survey
from leakhunt.errors import LeakhuntError, ProcessGone
from leakhunt.heap.graph.kernels import AddressIndex
from leakhunt.heap.snapshot import Process, Snapshot
from leakhunt.heap.validate import OBJECT_LIMIT, validate

# The clone's marks, one bit for 16 bytes of heap, and the pages that it or the target copies meanwhile.
CLONE_SHARE_OF_HEAP = 0.03
# At worst the target copies every page while the clone stays, and an experiment does so too.
EXPERIMENT_SHARE_OF_HEAP = 2.1
# What the analysis will need, for each byte that the clone sends.
ANALYSIS_FACTOR = 1.2
TRACEBACK_FUNCTION = "_PyTraceMalloc_GetTraceback"

FAILURES: dict[int, tuple[str, str]] = {
    Outcome.NO_SANDBOX: ("could not shut itself in", "The kernel must have seccomp filters."),
    Outcome.CRASHED: (
        "found the heap in a state that it cannot read",
        "Try again. If it repeats, the heap is corrupt.",
    ),
    Outcome.TOO_LARGE: (f"met over {OBJECT_LIMIT:,} objects or references", "That is more than leakhunt can hold."),
}


@dataclass(frozen=True)
class Capture:
    snapshot: Snapshot
    experiments: CloneExperiments | None  # None unless it was asked for, and there is the memory for it


def take_snapshot(pid: int, *, with_values: bool = False, with_buffers: bool = True) -> Snapshot:
    """Given its own pid, a process takes a snapshot of itself, with no ptrace.

    The `buffers` section is a tenth of the work, and only the model's count of freed arenas needs it.
    """
    with capture(pid, with_values=with_values, with_buffers=with_buffers) as taken:
        return taken.snapshot


@contextmanager
def capture(
    pid: int, *, with_values: bool = False, with_buffers: bool = True, for_experiments: bool = False
) -> Iterator[Capture]:
    require_platform()
    with ExitStack() as stack:
        with _explaining_failures(pid), reach(pid) as access:
            interpreter = find_interpreter(pid, access.memory)
            access.require_ready(pid)
            wait_for_other_captures(interpreter)
            status = procfs.status(pid)
            require_room_under_limits(pid, status)
            headroom = Headroom(pid, status)
            heap, page_tables = procfs.size_in(status, "RssAnon"), procfs.size_in(status, "VmPTE")
            for_clone = page_tables + int(heap * CLONE_SHARE_OF_HEAP)
            headroom.require(for_clone, 0)
            headroom.require_for_pinned_pages(for_clone)
            for_experiment = 2 * page_tables + int(heap * EXPERIMENT_SHARE_OF_HEAP)
            stay = for_experiments and not headroom.is_tight and headroom.allows(for_experiment, 2 * heap)
            stay = stay and commit_shortage(status, clones=2) <= 0
            traceback = interpreter.python.find(TRACEBACK_FUNCTION)
            with closing(AddressIndex()) as index:
                with fault_limit(interpreter, headroom) as arm:
                    clone = stack.enter_context(cloned(interpreter, access.lend, arm))
                    surveyed = survey(interpreter, clone.pid)
                    job = pack_job(
                        interpreter.layout, surveyed, with_values=with_values, with_buffers=with_buffers, stay=stay
                    )
                    process, incoming, kernel_rows = _receive(interpreter, clone, job, surveyed, headroom, index, heap)
                columns = assemble(pid, incoming, index, surveyed, kernel_rows)
            snapshot = Snapshot(process, incoming.collector(interpreter.layout), **columns)
            validate(snapshot)
            uproot_collectable_greenlets(snapshot)
        functions = surveyed.malloc_symbols | ({TRACEBACK_FUNCTION: traceback} if traceback else {})
        yield Capture(
            snapshot, CloneExperiments(clone, snapshot, functions, lambda: headroom.watch(0)) if stay else None
        )


@contextmanager
def _explaining_failures(pid: int) -> Iterator[None]:
    with procfs.explaining_failures(pid):
        try:
            yield
        except psutil.NoSuchProcess as error:
            raise ProcessGone(pid) from error
        except SIGNS_OF_AN_EARLY_END as error:
            reason = str(error) or "it ended before it was done"
            raise LeakhuntError(
                f"The clone of process {pid} failed: {reason}.", "The process is unharmed. Try again."
            ) from error


def _receive(
    interpreter: Interpreter,
    clone: Clone,
    job: bytes,
    surveyed: Survey,
    headroom: Headroom,
    index: AddressIndex,
    heap_before: int,
) -> tuple[Process, stream.Stream, list[int]]:
    """The list has the resident bytes of files and of shared memory, which the clone cannot tell."""
    pid = interpreter.pid
    status, started, user = procfs.status(pid), procfs.start_time(pid), local_user(pid)
    # The clone's private memory is the target's as it was at the instant of the snapshot.
    private = procfs.status(clone.pid)
    # But it lacks what is marked MADV_DONTFORK. The target's own figures, from before and after, have that.
    anonymous = max(procfs.size_in(private, "RssAnon"), min(heap_before, procfs.size_in(status, "RssAnon")))
    files, shared = procfs.size_in(status, "RssFile"), procfs.size_in(status, "RssShmem")
    limit, room = headroom.limit_and_room()
    incoming = stream.Stream(clone.data)

    def watch(column: str) -> None:
        headroom.watch(int(incoming.received * ANALYSIS_FACTOR))
        if column == "address":
            index.catch_up(incoming.array(column))

    # The thread that made the clone notes the pause on its stack, which lasts only as long as the clone does.
    pause_address = incoming.read_until("pause_address", watch)[0]
    while not (pause := interpreter.memory.word(pause_address)) and time.time() < clone.taken + 1:
        time.sleep(0.001)
    clone.send(job)
    outcome, unreadable = incoming.read_until("outcome", watch)
    if outcome != Outcome.COMPLETE:
        problem, remedy = FAILURES.get(outcome, FAILURES[Outcome.CRASHED])
        raise LeakhuntError(f"The clone of process {pid} {problem}.", remedy)
    process = Process(
        pid=pid,
        started=started,
        boot=procfs.boot_id(),
        name=status["Name"],
        python=interpreter.version,
        taken=clone.taken,
        uptime=clone.uptime,
        rss=anonymous + files + shared,
        anonymous=anonymous + procfs.size_in(private, "VmSwap"),
        pause_ms=round(pause / 1e6 + clone.held_seconds * 1e3, 2),
        unreadable_objects=unreadable,
        malloc=surveyed.malloc,
        memory_limit=limit,
        memory_room=room,
        local_user=user,
        is_free_threaded=interpreter.is_free_threaded,
    )
    return process, incoming, [files + surveyed.private_file_bytes, shared]
