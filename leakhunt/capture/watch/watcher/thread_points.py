"""The watchpoints of one thread. A probe hears of a write when it is done, whenever the processor's watchpoints fire.

Where they fire before it, one more is a breakpoint, which is put on the next instruction. A step through ptrace would
be simpler, but it ends in a SIGTRAP, and that kills the target if the watcher dies before it has swallowed it.
"""

import os
from contextlib import ExitStack

from leakhunt.capture.arch import processor
from leakhunt.capture.linux import perf
from leakhunt.capture.linux.perf import Point
from leakhunt.capture.linux.ptrace import Tracee
from leakhunt.capture.watch.watcher.probe import Probe

NO_INSTRUCTION = Point(0, is_instruction=True)


class CannotFollow(Exception):
    """The window must close, and leave it to the kernel to let the thread go on."""


class ThreadPoints:
    def __init__(self, thread: int, points: list[Point], signal_number: int, files: ExitStack) -> None:
        """`files` closes the descriptors."""
        self._points = [*points, NO_INSTRUCTION] if processor.WATCHPOINTS_FIRE_EARLY else list(points)
        self._after_write = len(points)  # the number of the extra breakpoint
        self._written = 0  # the number of the point whose write it waits for
        self.descriptors: list[int] = []
        for point in self._points:
            self.descriptors.append(perf.open_watchpoint(thread, point, signal_number))
            files.callback(os.close, self.descriptors[-1])

    def answer_hit(self, tracee: Tracee, descriptor: int, probe: Probe) -> None:
        number, registers = self.descriptors.index(descriptor), tracee.registers
        if registers.is_stepping and not self._points[number].is_instruction:
            if not (place := processor.place_after_write(tracee, registers)):
                raise CannotFollow
            self._written = number
            self._move(self._after_write, Point(place, is_instruction=True))
            return
        if number == self._after_write:
            self._move(number, NO_INSTRUCTION)
            number = self._written
        for moved, point in (probe.note_hit(tracee.thread, number, registers) or {}).items():
            self._move(moved, point)
        # The signal came after the instruction, but perhaps before Linux had finished its step. Nothing tells which,
        # and either way to resume the thread is wrong for one of the two.
        if processor.WATCHPOINTS_FIRE_EARLY and not registers.is_stepping:
            raise CannotFollow

    def _move(self, number: int, point: Point) -> None:
        perf.move_watchpoint(self.descriptors[number], point)
        self._points[number] = point
