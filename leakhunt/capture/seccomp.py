"""Decides whether a thread's seccomp filters would let a capture through, or kill the target for it."""

import mmap
import operator
import os
import struct
from functools import lru_cache

from leakhunt.capture import procfs
from leakhunt.capture.ptrace import Tracee
from leakhunt.capture.x86_64 import SECCOMP_ARCHITECTURE, SYSTEM_CALLS
from leakhunt.errors import LeakhuntError

ALLOW, LOG, TRACE, NOTIFY, ERRNO, KILL = 0x7FFF, 0x7FFC, 0x7FF0, 0x7FC0, 0x0005, 0
ANONYMOUS = mmap.MAP_PRIVATE | mmap.MAP_ANONYMOUS
THREAD_FLAGS = 0x3D0F00
SET_DUMPABLE, SET_NAME, SET_SECCOMP, SET_NO_NEW_PRIVILEGES = 4, 15, 22, 38

# Each call that a capture makes, with the arguments that filters are known to look at.
MUST_SUCCEED: list[tuple[str, tuple[int, ...]]] = [
    *((name, ()) for name in ("rt_sigreturn", "rt_sigprocmask", "rt_sigaction", "getpid", "gettid", "futex", "wait4")),
    *((name, ()) for name in ("clock_gettime", "munmap", "exit", "exit_group", "pipe2", "read", "write", "close")),
    ("mmap", (0, 4096, mmap.PROT_READ | mmap.PROT_EXEC, ANONYMOUS)),
    ("mmap", (0, 4096, mmap.PROT_READ | mmap.PROT_WRITE, ANONYMOUS)),
    ("mprotect", (0, 4096, mmap.PROT_READ | mmap.PROT_WRITE)),
    ("clone", (THREAD_FLAGS,)),
    ("clone", (0,)),
    *(("prctl", (option,)) for option in (SET_DUMPABLE, SET_NAME, SET_SECCOMP, SET_NO_NEW_PRIVILEGES)),
    ("alarm", ()),
    ("mremap", ()),
]
MAY_FAIL = (
    "clone3",
    "close_range",
    "madvise",
    "brk",
    "sched_getaffinity",
    "set_robust_list",
    "rseq",
    "mincore",
    "poll",
    "kill",
)

ARITHMETIC = {0x00: operator.add, 0x10: operator.sub, 0x40: operator.or_, 0x50: operator.and_, 0x70: operator.rshift}
COMPARISONS = {0x10: operator.eq, 0x20: operator.gt, 0x30: operator.ge, 0x40: operator.and_}


def check(pid: int, tracee: Tracee) -> None:
    fields = procfs.status(tracee.thread)
    if fields.get("Seccomp", "0") == "0":
        return
    filters = tracee.seccomp_filters()
    if filters is None and not _same_as_ours(pid, fields):
        raise LeakhuntError(
            f"Process {pid} is under a seccomp filter that leakhunt may not read, and attaching might kill it.",
            "Run leakhunt as root on the host, or inside the same container.",
        )
    if refused := sorted({name for program in filters or () for name in _refused_calls(program)}):
        raise LeakhuntError(
            f"The seccomp filter of process {pid} forbids {', '.join(refused)}, so attaching would fail or kill it.",
            "Allow these system calls (for systemd, in SystemCallFilter=), and restart the service.",
        )


def _same_as_ours(pid: int, fields: dict[str, str]) -> bool:
    """Inside a container no filter can be read. But a process of the same container that has added none to the
    container's is under the same ones as leakhunt, which is alive after starting threads and using ptrace.
    """
    ours = procfs.status(os.getpid())
    same_container = os.readlink(f"/proc/{pid}/ns/pid") == os.readlink("/proc/self/ns/pid")
    if "Seccomp_filters" not in ours:  # before Linux 5.9
        same_container = same_container and procfs.read(pid, "cgroup") == procfs.read(os.getpid(), "cgroup")
    return same_container and all(fields.get(name) == ours.get(name) for name in ("Seccomp", "Seccomp_filters"))


@lru_cache(maxsize=16)
def _refused_calls(program: bytes) -> list[str]:
    instructions = list(struct.iter_unpack("<HBBI", program))
    refused = [name for name, arguments in MUST_SUCCEED if _verdict(instructions, name, arguments) not in (ALLOW, LOG)]
    survivable = (ALLOW, LOG, TRACE, NOTIFY, ERRNO)
    return refused + [name for name in MAY_FAIL if _verdict(instructions, name, ()) not in survivable]


def _verdict(instructions: list[tuple[int, ...]], name: str, arguments: tuple[int, ...]) -> int:
    """Runs a classic BPF program. One that does anything unusual is taken to kill."""
    data = struct.pack("<iI8x6Q", SYSTEM_CALLS[name], SECCOMP_ARCHITECTURE, *(*arguments, 0, 0, 0, 0, 0, 0)[:6])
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
