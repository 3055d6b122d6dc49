"""System calls for which Python has no function."""

import ctypes
import os

from leakhunt.capture.arch import processor

_syscall = ctypes.CDLL(None, use_errno=True).syscall
_syscall.restype = ctypes.c_long


def system_call(name: str, *arguments: object) -> int:
    passed = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    if (result := _syscall(processor.WATCHER_CALLS[name], *passed)) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return int(result)
