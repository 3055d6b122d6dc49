"""Looks at the target's GIL from outside: whether it can be asked for, and which thread keeps it."""

import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import psutil

from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.cpython.layouts import ABSENT
from leakhunt.capture.linux.cgroups import require_thawed
from leakhunt.errors import LeakhuntError

# A worker of uWSGI's sleeps with the GIL between requests, and can be read if it is seen at work in this time.
SLEEP_PATIENCE_SECONDS = 2.0
LOOK_EVERY_SECONDS = 0.0002
# In that time a master that only forks and reaps spends less than this in its own code.
BUSY_SECONDS = 0.05
# In every release this much of a frame has its instruction pointer.
FRAME_BYTES = 112
# Far above any real process. It bounds what a forged list costs.
THREAD_LIMIT = 1 << 18
SILENCE_SAMPLES, SILENCE_SAMPLE_SECONDS = 30, 0.01


class Gil(NamedTuple):
    """The first fields of `struct gil`, in walker/in_target/gil.c."""

    holder: int  # the address of a thread state
    is_locked: int
    switches: int


def gil_address(interpreter: Interpreter) -> int:
    layout = interpreter.layout
    if layout["runtime_gil_holder"] == ABSENT:
        return interpreter.state + layout["interpreter_gil_holder"]
    return interpreter.find("_PyRuntime") + layout["runtime_gil_holder"]


def read_gil(interpreter: Interpreter) -> Gil:
    return Gil(*interpreter.memory.unpack("<Qi4xQ", gil_address(interpreter)))


def thread_states(interpreter: Interpreter) -> list[int]:
    """Their addresses, newest first."""
    layout, word = interpreter.layout, interpreter.memory.word
    found: dict[int, None] = {}
    thread = word(interpreter.state + layout["interpreter_threads"])
    while thread and thread not in found and len(found) < THREAD_LIMIT:
        found[thread] = None
        thread = word(thread + layout["thread_next"])
    return list(found)


def attached_threads(interpreter: Interpreter) -> list[int]:
    """The states of the threads that may touch objects now: the GIL's holder, or any number without a GIL."""
    layout, memory, threads = interpreter.layout, interpreter.memory, thread_states(interpreter)
    if interpreter.is_free_threaded:
        attached = (layout["state_attached"],)
        return [thread for thread in threads if memory.unpack("<i", thread + layout["thread_state"]) == attached]
    gil = read_gil(interpreter)
    return [gil.holder] if gil.is_locked and gil.holder in threads else []


def require_awake_gil_holder(interpreter: Interpreter) -> None:
    """Refuses, before anything has run in it, a process that neither lets go of the GIL nor does anything with it."""
    process = psutil.Process(interpreter.pid)
    spent = process.cpu_times().user
    if is_gil_kept(interpreter, SLEEP_PATIENCE_SECONDS, lambda: process.cpu_times().user > spent + BUSY_SECONDS):
        require_thawed(interpreter.pid)  # which looks the same from outside
        raise _sleeps_with_gil(interpreter)


def is_gil_kept(interpreter: Interpreter, seconds: float, is_excused: Callable[[], bool] = lambda: False) -> bool:
    """Whether one thread holds the GIL for so long, and runs no Python meanwhile."""
    if interpreter.is_free_threaded or not (gil := read_gil(interpreter)).is_locked:
        return False
    frame, deadline = _current_frame(interpreter, gil.holder), time.monotonic() + seconds
    while time.monotonic() < deadline:
        time.sleep(LOOK_EVERY_SECONDS)
        if read_gil(interpreter) != gil or _current_frame(interpreter, gil.holder) != frame or is_excused():
            return False
    return True


def _current_frame(interpreter: Interpreter, thread: int) -> bytes | None:
    """Bytes that change as the thread runs Python. None if they went away as they were read."""
    layout, memory = interpreter.layout, interpreter.memory
    with suppress(OSError):
        if layout["thread_frame"] == ABSENT:
            frame = memory.word(memory.word(thread + layout["thread_cframe"]) + layout["cframe_frame"])
        else:
            frame = memory.word(thread + layout["thread_frame"])
        return memory.read(frame, FRAME_BYTES) if frame else b""
    return None


def gil_was_kept(interpreter: Interpreter, seconds: float, cpu_seconds: float) -> LeakhuntError:
    """The refusal after a wait of `seconds`, in which the process ran for `cpu_seconds`."""
    require_thawed(interpreter.pid)
    # A thread that runs gets over a tenth of a core even on a crowded machine.
    if cpu_seconds < seconds / 10 and not interpreter.is_free_threaded:
        return _sleeps_with_gil(interpreter)
    deed = "been too slow to reach a safe point" if interpreter.is_free_threaded else "kept the GIL"
    return LeakhuntError(
        f"{_describe_holder(interpreter)} of process {interpreter.pid} has {deed} for {seconds:g} s.",
        "It is in one long C call, such as a regular expression. Try again when that is over.",
    )


def _sleeps_with_gil(interpreter: Interpreter) -> LeakhuntError:
    return LeakhuntError(
        f"{_describe_holder(interpreter)} of process {interpreter.pid} sleeps without releasing the GIL.",
        "Read it with `--method copy`. Without ptrace, start uWSGI with --enable-threads, or try again when it runs.",
    )


def _describe_holder(interpreter: Interpreter) -> str:
    layout, word = interpreter.layout, interpreter.memory.word
    thread = _thread_that_does_not_stop(interpreter) if interpreter.is_free_threaded else read_gil(interpreter).holder
    if not thread:
        return "A thread"
    ident = f"threading ident {word(thread + layout['thread_ident'])}"
    if layout["thread_native_id"] == ABSENT:
        return f"The thread with {ident}"
    return f"Thread {word(thread + layout['thread_native_id'])} ({ident})"


def _thread_that_does_not_stop(interpreter: Interpreter) -> int | None:
    """The one that most often has a request to stop that it has not answered. walker/in_target/world.c makes those."""
    layout, memory = interpreter.layout, interpreter.memory
    silent: Counter[int] = Counter()
    for _ in range(SILENCE_SAMPLES):
        # The list changes as it is read.
        with suppress(OSError):
            for thread in attached_threads(interpreter):
                if memory.word(thread + layout["thread_eval_breaker"]) & layout["breaker_please_stop"]:
                    silent[thread] += 1
        time.sleep(SILENCE_SAMPLE_SECONDS)
    return max(silent, key=silent.__getitem__, default=None)
