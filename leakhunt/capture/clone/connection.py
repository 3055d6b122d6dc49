"""Has the target clone itself, and connects to the clone."""

import os
import secrets
import time
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from io import BufferedWriter, FileIO

import psutil

from leakhunt.capture.clone import stub
from leakhunt.capture.clone.access import Lend
from leakhunt.capture.cpython.gil import gil_was_kept, require_awake_gil_holder
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.memory_limits import volunteer_for_oom_killer
from leakhunt.capture.linux.processes import CLONE_PREFIX, THREAD_PREFIX
from leakhunt.capture.walker.pipes import Pipes
from leakhunt.capture.walker.protocol import Descriptor
from leakhunt.errors import LeakhuntError

GIL_PATIENCE_SECONDS = 5.0
CLONE_PATIENCE_SECONDS = 30.0
START_PATIENCE_SECONDS = 2.0
# How long after its patience has run out the stub's thread may take to end, on a busy machine.
LEAVING_SECONDS = 1.0
GREETING = b"!"


class NotCloned(LeakhuntError):
    """The stub's thread ended, and no clone was seen."""


@dataclass(frozen=True)
class Clone:
    pid: int
    pipes: Pipes
    held_seconds: float  # how long a thread of the target was borrowed
    taken: float
    uptime: float


@contextmanager
def cloned(interpreter: Interpreter, lend: Lend, arm: stub.Arm | None) -> Iterator[Clone]:
    """The clone needs no killing: it exits when its pipe closes, or soon if no job comes."""
    require_awake_gil_holder(interpreter)
    tag = secrets.token_hex(3)
    older = procfs.thread_ids(interpreter.pid)
    held = stub.launch(interpreter, lend, tag, GIL_PATIENCE_SECONDS, arm)
    pid = _find_clone(interpreter, tag, older)
    taken, uptime = time.time(), time.clock_gettime(time.CLOCK_BOOTTIME)
    volunteer_for_oom_killer(pid)
    with (
        _open_pipe(pid, Descriptor.DATA_READER, "r") as data,
        BufferedWriter(_open_pipe(pid, Descriptor.JOB_WRITER, "w")) as requests,
        closing(Pipes(requests, data)) as pipes,
    ):
        pipes.send(GREETING)
        yield Clone(pid, pipes, held, taken, uptime)


def _open_pipe(pid: int, number: Descriptor, mode: str) -> FileIO:
    """The target may pass off any process as its clone, and must not get leakhunt to write to a file that way."""
    found = os.open(f"/proc/{pid}/fd/{number:d}", os.O_PATH)
    try:
        if not os.readlink(path := f"/proc/self/fd/{found}").startswith("pipe:"):
            raise ValueError("it has something else in place of its pipes")
        return FileIO(path, mode)
    finally:
        os.close(found)


def _helper_threads(pid: int) -> dict[int, str]:
    return {
        thread: name
        for thread, name in procfs.threads(pid, "comm").items()
        if name.startswith(THREAD_PREFIX) and thread != pid
    }


def _clones(pid: int, threads: Iterable[int]) -> dict[str, int]:
    """By name. The kernel's list of a thread's children is much the quicker, but not every kernel has it."""
    found = {}
    with suppress(FileNotFoundError, ProcessLookupError):
        if os.path.exists(f"/proc/{pid}/task/{pid}/children"):
            children = [int(word) for thread in threads for word in procfs.read(pid, f"task/{thread}/children").split()]
        else:
            children = [child.pid for child in psutil.Process(pid).children()]
        for child in children:
            with suppress(FileNotFoundError, ProcessLookupError):
                found[procfs.read(child, "comm").strip()] = child
    return {name: child for name, child in found.items() if name.startswith((THREAD_PREFIX, CLONE_PREFIX))}


def wait_for_other_captures(interpreter: Interpreter) -> None:
    """One clone at a time bounds the memory, and threads that wait for a stuck GIL do not pile up."""
    start = last_clone = time.monotonic()
    spent = _cpu_seconds(interpreter.pid)
    while threads := _helper_threads(interpreter.pid):
        procfs.require_awake(interpreter.pid)
        waited = time.monotonic() - start
        if _clones(interpreter.pid, threads):
            last_clone = time.monotonic()
        elif time.monotonic() - last_clone > GIL_PATIENCE_SECONDS + LEAVING_SECONDS:
            raise gil_was_kept(interpreter, GIL_PATIENCE_SECONDS, _cpu_seconds(interpreter.pid) - spent)
        if waited > CLONE_PATIENCE_SECONDS:
            raise LeakhuntError(f"Another leakhunt is reading process {interpreter.pid}.", "Try again when it is done.")
        time.sleep(0.01)


def _find_clone(interpreter: Interpreter, tag: str, older: set[int]) -> int:
    """`older` are the threads from before the launch. Reading thousands of names would outlast the clone's alarm."""
    pid, start, spent = interpreter.pid, time.monotonic(), _cpu_seconds(interpreter.pid)
    # The thread names itself as it starts, and keeps the name until it has given up or has reaped the clone.
    thread = None
    while (waited := time.monotonic() - start) < CLONE_PATIENCE_SECONDS:
        time.sleep(0.001)
        if not thread:
            names = procfs.threads(pid, "comm", without=older)
            thread = next((number for number, name in names.items() if name == THREAD_PREFIX + tag), None)
        clones = _clones(pid, [thread] if thread else [])
        if clone := clones.get(CLONE_PREFIX + tag):
            return clone
        procfs.require_awake(pid)
        is_alive = thread and os.path.exists(f"/proc/{pid}/task/{thread}")
        if not is_alive and (thread or waited > START_PATIENCE_SECONDS or not procfs.is_running(pid)):
            break
        # Without a GIL, the thread that does not answer can be named only while the stub still calls it.
        if interpreter.is_free_threaded and waited > GIL_PATIENCE_SECONDS + LEAVING_SECONDS and not clones:
            break
    # A clone that fails does so at once, so a thread that lasted was waiting for the GIL.
    if thread and time.monotonic() - start > GIL_PATIENCE_SECONDS / 2:
        raise gil_was_kept(interpreter, GIL_PATIENCE_SECONDS, _cpu_seconds(pid) - spent)
    raise NotCloned(
        f"Process {pid} could not be cloned.",
        "It may be exiting, or at its limit of processes or of committed memory. Check those, and try again.",
    )


def _cpu_seconds(pid: int) -> float:
    """Only those outside the kernel, where the stub's own waiting adds little."""
    return psutil.Process(pid).cpu_times().user
