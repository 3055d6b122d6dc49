"""Looks at the target's GIL from outside: whether it can be asked for, and which thread keeps it."""

import time
from collections import Counter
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


def require_awake_gil_holder(interpreter: Interpreter) -> None:
    """Refuses, before anything has run in it, a process that neither lets go of the GIL nor does anything with it."""
    if interpreter.is_free_threaded or not (gil := read_gil(interpreter)).is_locked:
        return
    process, frame = psutil.Process(interpreter.pid), _current_frame(interpreter, gil.holder)
    spent, deadline = process.cpu_times().user, time.monotonic() + SLEEP_PATIENCE_SECONDS
    while time.monotonic() < deadline:
        time.sleep(LOOK_EVERY_SECONDS)
        has_moved = read_gil(interpreter) != gil or _current_frame(interpreter, gil.holder) != frame
        if has_moved or process.cpu_times().user > spent + BUSY_SECONDS:
            return
    require_thawed(interpreter.pid)  # which looks the same from outside
    raise _sleeps_with_gil(interpreter)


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
        "If this is uWSGI, start it with --enable-threads, or hunt in a worker while it is busy."
        " Otherwise try again when that thread runs.",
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
        seen = set()
        # The list changes as it is read.
        with suppress(OSError):
            thread = memory.word(interpreter.state + layout["interpreter_threads"])
            while thread and thread not in seen:
                seen.add(thread)
                is_running = memory.unpack("<i", thread + layout["thread_state"])[0] == layout["state_attached"]
                if is_running and memory.word(thread + layout["thread_eval_breaker"]) & layout["breaker_please_stop"]:
                    silent[thread] += 1
                thread = memory.word(thread + layout["thread_next"])
        time.sleep(SILENCE_SAMPLE_SECONDS)
    return max(silent, key=silent.__getitem__, default=None)
