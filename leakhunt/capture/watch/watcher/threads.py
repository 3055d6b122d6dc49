"""Chooses the signal by which a hit stops a thread, and the threads that can take it."""

import signal
from contextlib import suppress

from leakhunt.capture.arch import processor
from leakhunt.capture.linux import procfs

# By default a process ignores these, and sending them has no other effect.
HARMLESS_SIGNALS = (signal.SIGURG, signal.SIGWINCH)
# Each takes four descriptors and about 0.2 ms in every window.
THREAD_LIMIT = 64


def unused_signal(pid: int) -> int | None:
    status = procfs.status(pid)
    in_use = int(status["SigCgt"], 16) | int(status["SigBlk"], 16)
    return next((number for number in HARMLESS_SIGNALS if not in_use >> number - 1 & 1), None)


def threads_to_watch(pid: int, signal_number: int) -> list[int]:
    """Of too many, those that have run for longest."""
    threads = sorted(procfs.thread_ids(pid))
    if len(threads) > THREAD_LIMIT:
        run_times = {thread: int(times.split()[0]) for thread, times in procfs.threads(pid, "schedstat").items()}
        threads = sorted(run_times, key=run_times.__getitem__)[-THREAD_LIMIT:]
    return [thread for thread in threads if _ignores(pid, thread, signal_number)]


def _ignores(pid: int, thread: int, signal_number: int) -> bool:
    """A thread that blocks the signal could read it later. While one is in sigwait(), its mask does not show that."""
    with suppress(FileNotFoundError, ProcessLookupError):
        is_blocked = int(procfs.status(pid, f"task/{thread}/status")["SigBlk"], 16) >> signal_number - 1 & 1
        call = procfs.read(pid, f"task/{thread}/syscall").split()[0]
        return not is_blocked and call != str(processor.SYSTEM_CALLS["rt_sigtimedwait"])
    return False
