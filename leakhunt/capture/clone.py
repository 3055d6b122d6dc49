"""Has the target clone itself, and connects to the clone."""

import fcntl
import os
import secrets
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from io import FileIO
from pathlib import Path
from typing import BinaryIO

import psutil

from leakhunt.capture import procfs, stub
from leakhunt.capture.interpreter import Interpreter
from leakhunt.errors import LeakhuntError

GIL_PATIENCE_SECONDS = 5.0
CLONE_PATIENCE_SECONDS = 30.0
THREAD_PREFIX, CLONE_PREFIX = "leakhunt-", "leakhunt="
JOB_WRITER, DATA_READER = 1, 2  # the clone's descriptors; see native/sandbox.h
PIPE_SIZE = 1 << 20


@dataclass(frozen=True)
class Clone:
    pid: int
    requests: BinaryIO
    data: FileIO
    held_seconds: float  # how long a thread of the target was borrowed
    taken: float
    uptime: float

    def send(self, request: bytes) -> None:
        self.requests.write(request)
        self.requests.flush()

    def close(self) -> None:
        with suppress(BrokenPipeError):
            self.requests.close()
        self.data.close()


@contextmanager
def cloned(interpreter: Interpreter) -> Iterator[Clone]:
    """The clone needs no killing: it exits when its pipe closes, or soon if no job comes."""
    _wait_for_other_captures(interpreter)
    tag = secrets.token_hex(3)
    held = stub.launch(interpreter, tag, GIL_PATIENCE_SECONDS)
    pid = _find_clone(interpreter, tag)
    taken, uptime = time.time(), time.clock_gettime(time.CLOCK_BOOTTIME)
    with suppress(OSError):
        Path(f"/proc/{pid}/oom_score_adj").write_text("1000")
    with FileIO(f"/proc/{pid}/fd/{DATA_READER}") as data, open(f"/proc/{pid}/fd/{JOB_WRITER}", "wb") as requests:
        with suppress(PermissionError):
            fcntl.fcntl(data, fcntl.F_SETPIPE_SZ, PIPE_SIZE)
        with closing(Clone(pid, requests, data, held, taken, uptime)) as clone:
            yield clone


def _helper_threads(pid: int) -> dict[int, str]:
    return {
        thread: name
        for thread, name in procfs.threads(pid, "comm").items()
        if name.startswith(THREAD_PREFIX) and thread != pid
    }


def _clones(pid: int) -> dict[str, int]:
    found = {}
    for child in psutil.Process(pid).children():
        with suppress(psutil.Error):
            found[child.name()] = child.pid
    return {name: child for name, child in found.items() if name.startswith((THREAD_PREFIX, CLONE_PREFIX))}


def _wait_for_other_captures(interpreter: Interpreter) -> None:
    """One clone at a time bounds the memory, and threads that wait for a stuck GIL do not pile up."""
    start = time.monotonic()
    while _helper_threads(interpreter.pid):
        waited = time.monotonic() - start
        if waited > GIL_PATIENCE_SECONDS and not _clones(interpreter.pid):
            raise _gil_is_stuck(interpreter)
        if waited > CLONE_PATIENCE_SECONDS:
            raise LeakhuntError(f"Another leakhunt is reading process {interpreter.pid}.", "Try again when it is done.")
        time.sleep(0.01)


def _find_clone(interpreter: Interpreter, tag: str) -> int:
    pid, start = interpreter.pid, time.monotonic()
    # The thread names itself as it starts, and keeps the name until it has reaped the clone.
    thread = None
    while (waited := time.monotonic() - start) < CLONE_PATIENCE_SECONDS:
        time.sleep(0.003)
        thread = thread or next((number for number, name in _helper_threads(pid).items() if name.endswith(tag)), None)
        clones = _clones(pid)
        if clone := clones.get(CLONE_PREFIX + tag):
            return clone
        is_alive = thread and os.path.exists(f"/proc/{pid}/task/{thread}")
        if not is_alive and (thread or waited > 1):
            break
        # By now the thread knows that it is too late, and will not clone when the GIL comes.
        if waited > GIL_PATIENCE_SECONDS + 1 and THREAD_PREFIX + tag not in clones:
            raise _gil_is_stuck(interpreter)
    raise LeakhuntError(
        f"Process {pid} could not be cloned.",
        "It may be exiting, or at its limit of processes or of committed memory. Check those, and try again.",
    )


def _gil_is_stuck(interpreter: Interpreter) -> LeakhuntError:
    return LeakhuntError(
        f"{interpreter.describe_gil_holder()} of process {interpreter.pid} has kept the GIL for"
        f" {GIL_PATIENCE_SECONDS:g} s.",
        "It is in one long C call, such as a regular expression. Try again when that is over.",
    )
