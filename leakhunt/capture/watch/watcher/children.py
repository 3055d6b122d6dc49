"""Tells when the end of a child process could cost a traced process some of its output.

Linux wakes a traced thread even for a signal that it ignores, such as SIGCHLD, and that cuts short a write which waits
for room. Every caller must expect that, and Python's files write the rest, except those of `python -u`.
"""

import os
import signal
import stat
from contextlib import suppress

from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.buffering import OUTPUT_DESCRIPTORS, is_unbuffered


def may_lose_output(pid: int) -> bool:
    if int(procfs.status(pid)["SigCgt"], 16) >> signal.SIGCHLD - 1 & 1:
        return False  # then tracing changes nothing
    return is_unbuffered(pid) and any(_can_fill_up(pid, descriptor) for descriptor in OUTPUT_DESCRIPTORS)


def _can_fill_up(pid: int, descriptor: int) -> bool:
    with suppress(FileNotFoundError):
        path = f"/proc/{pid}/fd/{descriptor}"
        return not stat.S_ISREG(os.stat(path).st_mode) and os.readlink(path) != os.devnull
    return False


def has_children(pid: int) -> bool:
    return any(procfs.threads(pid, "children").values())
