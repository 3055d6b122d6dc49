"""Timers that send this process a signal. Unlike a thread, they run even while it is stopped."""

import ctypes
import struct
import time

from leakhunt.capture.linux.system_calls import system_call

SIGEVENT_SIZE = 64


def new_timer(signal_number: int) -> int:
    event, timer = struct.pack("8xi", signal_number).ljust(SIGEVENT_SIZE, b"\0"), ctypes.c_int()
    system_call("timer_create", time.CLOCK_MONOTONIC, event, ctypes.byref(timer))
    return timer.value


def set_timer(timer: int, nanoseconds: int) -> None:
    """It fires once, or with 0 not at all."""
    system_call("timer_settime", timer, 0, struct.pack("16xqq", *divmod(nanoseconds, 10**9)), None)


def delete_timer(timer: int) -> None:
    system_call("timer_delete", timer)
