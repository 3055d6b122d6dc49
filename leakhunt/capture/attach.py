"""Takes a snapshot of a running process."""

import os
import platform
import time

import psutil

from leakhunt.capture import procfs, stream, x86_64
from leakhunt.capture.clone import Clone, cloned
from leakhunt.capture.headroom import Headroom
from leakhunt.capture.interpreter import Interpreter, find_interpreter
from leakhunt.capture.job import pack_job
from leakhunt.errors import LeakhuntError, ProcessGone
from leakhunt.heap.snapshot import Process, Snapshot
from leakhunt.heap.validate import OBJECT_LIMIT, validate

# The clone's marks, one bit for 16 bytes of heap, and the pages that it or the target copies meanwhile.
CLONE_SHARE_OF_HEAP = 0.03
# What the analysis will need, for each byte that the clone sends.
ANALYSIS_FACTOR = 1.2

FAILURES = {
    stream.NO_SANDBOX: ("could not shut itself in", "The kernel must have seccomp filters."),
    stream.CRASHED: ("found the heap in a state that it cannot read", "Try again. If it repeats, the heap is corrupt."),
    stream.TOO_LARGE: (f"met over {OBJECT_LIMIT:,} objects or references", "That is more than leakhunt can hold."),
}


def take_snapshot(pid: int, *, with_values: bool = False) -> Snapshot:
    """Given its own pid, a process takes a snapshot of itself, with no ptrace."""
    check_platform()
    with procfs.explaining_failures(pid), procfs.open_memory(pid, os.O_RDWR) as memory:
        interpreter = find_interpreter(pid, memory)
        status = check_state(pid)
        headroom = Headroom(pid)
        heap = procfs.size_in(status, "RssAnon")
        headroom.require(procfs.size_in(status, "VmPTE") + int(heap * CLONE_SHARE_OF_HEAP), 0)
        try:
            with cloned(interpreter) as clone:
                return _receive(interpreter, clone, headroom, with_values)
        except psutil.NoSuchProcess as error:
            raise ProcessGone(pid) from error
        except (EOFError, ValueError) as error:
            reason = str(error) or "it ended before it was done"
            raise LeakhuntError(
                f"The clone of process {pid} failed: {reason}.", "The process is unharmed. Try again."
            ) from error


def check_platform() -> None:
    if (platform.system(), platform.machine()) != ("Linux", x86_64.MACHINE):
        raise LeakhuntError("Attaching needs Linux on x86-64.", "Take snapshots there; they can be read anywhere.")


def check_state(pid: int) -> dict[str, str]:
    """Refuses a process that cannot be attached to as it is now, and returns its status."""
    status = procfs.status(pid)
    tracer = int(status["TracerPid"])
    if status["Tgid"] != str(pid):
        raise LeakhuntError(f"{pid} is a thread.", f"Give the id of its process, {status['Tgid']}.")
    if status["State"].startswith("T"):
        raise LeakhuntError(f"Process {pid} is stopped.", f"Let it go on with `kill -CONT {pid}`.")
    if tracer and pid != os.getpid() and _stays_traced(pid):
        raise LeakhuntError(f"Process {pid} is being traced by {tracer}.", "Detach that debugger or strace first.")
    if status.get("Seccomp") == "1":
        raise LeakhuntError(f"Process {pid} is in strict seccomp mode.", "Any attempt to attach would kill it.")
    if "shstk" in status.get("x86_Thread_features", ""):
        raise LeakhuntError(f"Process {pid} has a shadow stack.", "Restart it without glibc.cpu.hwcaps=SHSTK.")
    return status


def _stays_traced(pid: int) -> bool:
    """Another leakhunt lets go within milliseconds."""
    for _ in range(20):
        time.sleep(0.01)
        if procfs.status(pid)["TracerPid"] == "0":
            return False
    return True


def _receive(interpreter: Interpreter, clone: Clone, headroom: Headroom, with_values: bool) -> Snapshot:
    pid = interpreter.pid
    taken, uptime = time.time(), time.clock_gettime(time.CLOCK_BOOTTIME)
    status, started = procfs.status(pid), procfs.start_time(pid)
    incoming = stream.Stream(clone.data)

    def watch() -> None:
        headroom.watch(int(incoming.received * ANALYSIS_FACTOR))

    # The thread that made the clone notes the pause on its stack, which lasts only as long as the clone does.
    pause_address = incoming.read_until("pause_address", watch)[0]
    while not (pause := interpreter.memory.word(pause_address)) and time.time() < taken + 1:
        time.sleep(0.001)
    clone.send(pack_job(interpreter.layout, procfs.mappings(clone.pid), with_values))
    outcome, unreadable = incoming.read_until("outcome", watch)
    if outcome != stream.COMPLETE:
        problem, remedy = FAILURES.get(outcome, FAILURES[stream.CRASHED])
        raise LeakhuntError(f"The clone of process {pid} {problem}.", remedy)
    process = Process(
        pid=pid,
        started=started,
        boot=procfs.boot_id(),
        name=status["Name"],
        python=interpreter.version,
        taken=taken,
        uptime=uptime,
        rss=procfs.size_in(status, "VmRSS"),
        anonymous=procfs.size_in(status, "RssAnon") + procfs.size_in(status, "VmSwap"),
        pause_ms=round(pause / 1e6 + clone.held_seconds * 1e3, 2),
        unreadable_objects=unreadable,
    )
    snapshot = Snapshot(process, incoming.collector(interpreter.layout), **incoming.columns())
    validate(snapshot)
    return snapshot
