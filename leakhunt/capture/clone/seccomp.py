"""Decides whether a thread's seccomp filters would let a capture through, or kill the target for it."""

import mmap
import operator
import os
import signal
import struct
import subprocess
import sys
import sysconfig
import threading
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path

import numpy
import psutil

from leakhunt.capture.arch import processor
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.ptrace import Tracee
from leakhunt.errors import LeakhuntError

ALLOW, LOG, TRACE, NOTIFY, ERRNO, KILL = 0x7FFF, 0x7FFC, 0x7FF0, 0x7FC0, 0x0005, 0
ANONYMOUS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
GLIBC_THREAD, MUSL_THREAD, CLONE_FILES = 0x3D0F00, 0x7D0F00, 0x400
SET_DUMPABLE, SET_NAME, SET_SECCOMP, SET_NO_NEW_PRIVILEGES = 4, 15, 22, 38
DROP_PAGES = 4

# Each call that a capture makes, with the arguments that filters are known to look at.
MUST_SUCCEED: list[tuple[str, tuple[int, ...]]] = [
    *((name, ()) for name in ("rt_sigreturn", "rt_sigprocmask", "rt_sigaction", "getpid", "gettid", "futex", "wait4")),
    *((name, ()) for name in ("clock_gettime", "munmap", "exit", "exit_group", "pipe2", "read", "write", "close")),
    ("mmap", (0, 4096, mmap.PROT_READ | mmap.PROT_EXEC, ANONYMOUS)),
    ("mmap", (0, 4096, mmap.PROT_READ | mmap.PROT_WRITE, ANONYMOUS)),
    ("mmap", (0, 4096, mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_SHARED | mmap.MAP_ANONYMOUS)),
    ("mprotect", (0, 4096, mmap.PROT_READ | mmap.PROT_WRITE)),
    *(("clone", (flags,)) for flags in (GLIBC_THREAD, MUSL_THREAD, CLONE_FILES, 0)),
    *(("prctl", (option,)) for option in (SET_DUMPABLE, SET_NAME, SET_SECCOMP, SET_NO_NEW_PRIVILEGES)),
    *((name, ()) for name in (processor.ALARM_CALL, "mremap", "restart_syscall", "getrusage")),
    ("kill", (2, signal.SIGALRM)),
    ("madvise", (0, 4096, DROP_PAGES)),
]
MAY_FAIL = (
    *("clone3", "close_range", "brk", "sched_getaffinity", "set_robust_list", "rseq", "mincore", "openat"),
    *(processor.POLL_CALL, "membarrier", "getrlimit"),
)
REHEARSAL = """
import sys
sys.path += sys.argv[1:]
import mmap, os, resource, signal
from leakhunt.capture import attach
from leakhunt.capture.clone import seccomp

seccomp.is_rehearsal = True
with attach.capture(os.getpid(), for_experiments=True) as taken:
    assert not taken.experiments or taken.experiments.unreachable() is not None
# A clone makes these calls only if memory is tight.
signal.signal(signal.SIGALRM, signal.SIG_IGN)
os.kill(os.getpid(), signal.SIGALRM)
resource.getrusage(resource.RUSAGE_SELF)
mmap.mmap(-1, 4096, mmap.MAP_SHARED).madvise(mmap.MADV_DONTNEED)
"""

ARITHMETIC = {0x00: operator.add, 0x10: operator.sub, 0x40: operator.or_, 0x50: operator.and_, 0x70: operator.rshift}
COMPARISONS = {0x10: operator.eq, 0x20: operator.gt, 0x30: operator.ge, 0x40: operator.and_}

is_rehearsal = False  # in the process that is there to be killed in another's place


def is_filtered(pid: int) -> bool:
    return procfs.status(pid).get("Seccomp", "0") != "0"


def rehearse(pid: int) -> None:
    """Inside a container no filter can be read. But if leakhunt is under the same ones, it can try them on itself."""
    if is_filtered(pid) and _same_as_ours(pid, pid) and not _survives_a_capture():
        raise LeakhuntError(
            f"The seccomp filter of process {pid}, which leakhunt is under too, did not let a trial capture through.",
            "Allow the system calls that docs/attaching.md lists, and restart the service.",
        )


def rehearse_for_own_thread() -> None:
    """A process cannot read its own filters, but a child of this thread inherits them."""
    if not is_rehearsal and is_filtered(threading.get_native_id()) and not _survives_a_capture():
        raise LeakhuntError(
            "The seccomp filter of this process did not let a trial capture through.",
            "Allow the system calls that docs/attaching.md lists, and restart it.",
        )


def require_permissive(pid: int, tracee: Tracee) -> None:
    """Each thread has its own filters, and they can be read only while it is stopped."""
    if not is_filtered(tracee.thread):
        return
    filters = tracee.seccomp_filters()
    if filters is None and not (_same_as_ours(pid, tracee.thread) and _survives_a_capture()):
        raise LeakhuntError(
            f"Process {pid} is under a seccomp filter that leakhunt may not read, and attaching might kill it.",
            "Run leakhunt as root on the host, or inside the same container, or call leakhunt.listen() in the program.",
        )
    if refused := sorted({name for program in filters or () for name in _refused_calls(program)}):
        raise LeakhuntError(
            f"The seccomp filter of process {pid} forbids {', '.join(refused)}, so attaching would fail or kill it.",
            "Allow these system calls (for systemd, in SystemCallFilter=), and restart the service.",
        )


def _survives_a_capture() -> bool:
    return _survives_under(_filter_count(threading.get_native_id()))


@cache
def _survives_under(filter_count: str | None) -> bool:
    """The answer is kept until a filter is added."""
    python = sys.executable
    if not os.path.basename(python).startswith("python"):  # a program that embeds Python, such as uWSGI
        python = f"{sys.base_exec_prefix}/bin/python{sysconfig.get_config_var('LDVERSION')}"
    # The current folder may be the target's, so the rehearsal is isolated, and is told where its packages are.
    folders = [Path(__file__).parents[3], *(Path(package.__path__[0]).parent for package in (psutil, numpy))]
    try:
        rehearsal = subprocess.run(
            [python, "-I", "-c", REHEARSAL, *folders], stdin=subprocess.DEVNULL, capture_output=True
        )
    except OSError:
        return False
    return rehearsal.returncode == 0


def _same_as_ours(pid: int, thread: int) -> bool:
    """Filters are inherited and never removed. So two tasks have the same if neither has added to a common origin's.

    That is an ancestor of both, or else the first process of their container, whose filters `docker exec` repeats.
    """
    ours = _filter_count(os.getpid())
    if _filter_count(thread) != ours:
        return False
    origins = _lineage(pid) & _lineage(os.getpid())
    if procfs.shares_namespace(pid, "pid") and procfs.shares_namespace(pid, "mnt"):
        origins.add(1)
    return any(_filter_count(origin) == ours for origin in origins)


def _filter_count(task: int) -> str | None:
    """Before Linux 5.9 the kernel tells only whether there are any."""
    with suppress(OSError):
        fields = procfs.status(task)
        return fields.get("Seccomp_filters", fields.get("Seccomp"))
    return None


def _lineage(pid: int) -> set[int]:
    return {pid, *(parent.pid for parent in psutil.Process(pid).parents())}


@lru_cache(maxsize=16)
def _refused_calls(program: bytes) -> list[str]:
    instructions = list(struct.iter_unpack("<HBBI", program))
    refused = [name for name, arguments in MUST_SUCCEED if _verdict(instructions, name, arguments) not in (ALLOW, LOG)]
    survivable = (ALLOW, LOG, TRACE, NOTIFY, ERRNO)
    return refused + [name for name in MAY_FAIL if _verdict(instructions, name, ()) not in survivable]


def _verdict(instructions: list[tuple[int, ...]], name: str, arguments: tuple[int, ...]) -> int:
    """Runs a classic BPF program. One that does anything unusual is taken to kill."""
    data = struct.pack(
        "<iI8x6Q", processor.SYSTEM_CALLS[name], processor.SECCOMP_ARCHITECTURE, *(*arguments, 0, 0, 0, 0, 0, 0)[:6]
    )
    accumulator = at = 0
    while at < len(instructions):
        code, if_true, if_false, constant = instructions[at]
        at += 1
        family, operation = code & 0x0F, code & 0xF0
        if code == 0x06:
            return constant >> 16
        if code == 0x20:
            accumulator = int.from_bytes(data[constant : constant + 4], "little")
        elif code == 0x05:
            at += constant
        elif family == 0x05 and operation in COMPARISONS:
            at += if_true if COMPARISONS[operation](accumulator, constant) else if_false
        elif family == 0x04 and operation in ARITHMETIC:
            accumulator = ARITHMETIC[operation](accumulator, constant) % 2**32
        else:
            break
    return KILL
