"""Follows the checked code line by line. A hunt needs watchpoints for that, but here the code is in this process."""

import sys
import threading
from collections.abc import Callable, Generator, Iterator
from itertools import takewhile
from types import FrameType
from typing import Any

from leakhunt.heap.stacks import Frame

Steps = Generator[None, None, None]
# It is given a frame that is about to run a line, or to go on with one. None means that no frame of the code's is.
Observer = Callable[[FrameType | None], None]
Place = tuple[FrameType, int]

# The frames of these modules, and all that are further out, only run the checked code.
RUNNERS = ("leakhunt", "leakhunt_plugins", "pluggy")
# Its lines may be inside the code's calls too, as those of monkeypatch are.
PYTEST = "_pytest"


def traced(runs: Iterator[None], observe: Observer, most_lines: int) -> Generator[None, None, bool]:
    """Calls `observe` wherever the code comes to another line. Returns whether it did so to the end.

    Any other tracer, such as coverage's, is put back at the same depth of calls, so that it can go on as it was.
    """
    lines_left = most_lines

    def trace(frame: FrameType, event: str, _: object) -> Any:
        nonlocal lines_left
        lines_left -= 1
        if lines_left < 0:
            # A thread or a generator that the code has started may outlive these runs.
            if sys.gettrace() is trace:
                sys.settrace(None)
            return None
        # An error here would be raised in the code, which may be recursing as deep as it can on purpose.
        try:  # noqa: SIM105, since suppress() would take longer than most observers do
            observe(frame.f_back if event == "return" else frame)
        except Exception:
            pass
        return trace

    # The body of a loop over `leakhunt.repeats()` is in a frame that is running already.
    running = {frame: frame.f_trace for frame in _outwards(sys._getframe(1))}
    before, in_threads = sys.gettrace(), threading.gettrace()
    try:
        for frame in running:
            frame.f_trace = trace
        threading.settrace(trace)
        sys.settrace(trace)
        yield from runs
    finally:
        sys.settrace(before)
        threading.settrace(in_threads)
        for frame, tracer in running.items():
            frame.f_trace = tracer
        is_whole, lines_left = lines_left >= 0, 0
    return is_whole


def _outwards(frame: FrameType | None) -> Iterator[FrameType]:
    while frame:
        yield frame
        frame = frame.f_back


def stack_at(frame: FrameType, line: int) -> tuple[Frame, ...]:
    """Innermost first, and without the runner. It is empty for a line of the runner's own."""
    frames = list(takewhile(lambda each: package_of(each) not in RUNNERS, _outwards(frame)))
    while frames and package_of(frames[-1]) == PYTEST:
        frames.pop()
    return tuple(
        Frame(each.f_code.co_filename, line if each is frame else each.f_lineno, each.f_code.co_name) for each in frames
    )


def module_of(frame: FrameType) -> str:
    return str(frame.f_globals.get("__name__"))


def package_of(frame: FrameType) -> str:
    return module_of(frame).partition(".")[0]


class Changes:
    """An observer that reads a gauge after each line, and reports the lines that have moved it."""

    def __init__(self, gauge: Callable[[], int], report: Callable[[FrameType, int, int], None]) -> None:
        """`report` is given the frame, the line and the change."""
        self._gauge, self._report = gauge, report
        self._value = gauge()
        self._places: dict[int, Place] = {}  # by thread

    def __call__(self, frame: FrameType | None) -> None:
        change, thread = self._gauge() - self._value, threading.get_ident()
        if change and (place := self._places.get(thread)):
            self._report(*place, change)
        if frame and frame.f_lineno:
            self._places[thread] = frame, frame.f_lineno
        else:
            self._places.pop(thread, None)
        if change:
            self._value = self._gauge()
