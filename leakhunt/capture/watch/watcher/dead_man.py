"""Has the kernel kill the watcher if it stops answering, for then the kernel lets go of the target's threads."""

import ctypes
import signal
import struct
import time

from leakhunt.capture.linux.system_calls import system_call

# In nanoseconds. This is the longest that a thread can be held by a watcher that is stopped, frozen or starved.
PATIENCE = 250_000_000
SIGEVENT_SIZE = 64


class DeadMansSwitch:
    def __init__(self) -> None:
        # Only SIGKILL reaches a stopped process, and only this kind of timer can send it.
        event, self._timer = struct.pack("8xi", signal.SIGKILL).ljust(SIGEVENT_SIZE, b"\0"), ctypes.c_int()
        system_call("timer_create", time.CLOCK_MONOTONIC, event, ctypes.byref(self._timer))

    def press(self) -> None:
        self._set(PATIENCE)

    def release(self) -> None:
        self._set(0)

    def _set(self, nanoseconds: int) -> None:
        system_call("timer_settime", self._timer.value, 0, struct.pack("24xq", nanoseconds), None)
