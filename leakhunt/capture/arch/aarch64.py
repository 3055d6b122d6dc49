"""All that leakhunt knows about aarch64: its memory, its registers and system calls. x86_64.py explains the names."""

import ctypes
import errno
import mmap
import struct
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from leakhunt.capture.arch.thread import GENERAL_REGISTERS, Caller, StoppedThread

MACHINE = "aarch64"
ADDRESS_BITS = 48  # Linux maps nothing higher, unless a program asks for such an address
PAGE_SIZE = mmap.PAGESIZE  # a kernel is built for 4, 16 or 64 kB
HUGE_PAGE_SIZE = PAGE_SIZE * (PAGE_SIZE // 8)  # what one page of a page table covers


def _end_of_memory() -> int:
    """A kernel is built for 36 to 48 bits. It starts the main thread's stack just below the end."""
    with suppress(OSError):
        start_of_stack = int(Path("/proc/self/stat").read_bytes().rpartition(b")")[2].split()[25])
        if start_of_stack:  # gVisor does not tell
            return 1 << start_of_stack.bit_length()
    return 1 << ADDRESS_BITS


END_OF_MEMORY = _end_of_memory()

ELF_MACHINE = 183  # EM_AARCH64
SECCOMP_ARCHITECTURE = 0xC00000B7  # AUDIT_ARCH_AARCH64
# The way back of a borrowed thread would have to hold SVE and SME state, and pass pointer authentication.
CAN_BORROW_THREADS = False
# A mutex is larger in glibc than in musl, so CPython's structs differ too.
LAYOUTS_HOLD_FOR_MUSL = False

SYSTEM_CALLS = {
    "openat": 56,
    "close": 57,
    "pipe2": 59,
    "read": 63,
    "write": 64,
    "writev": 66,
    "ppoll": 73,
    "exit": 93,
    "exit_group": 94,
    "futex": 98,
    "set_robust_list": 99,
    "setitimer": 103,
    "clock_gettime": 113,
    "sched_getaffinity": 123,
    "restart_syscall": 128,
    "kill": 129,
    "rt_sigaction": 134,
    "rt_sigprocmask": 135,
    "rt_sigtimedwait": 137,
    "rt_sigreturn": 139,
    "getrlimit": 163,
    "getrusage": 165,
    "prctl": 167,
    "getpid": 172,
    "gettid": 178,
    "sendto": 206,
    "recvfrom": 207,
    "sendmsg": 211,
    "brk": 214,
    "munmap": 215,
    "mremap": 216,
    "clone": 220,
    "mmap": 222,
    "mprotect": 226,
    "mincore": 232,
    "madvise": 233,
    "wait4": 260,
    "membarrier": 283,
    "rseq": 293,
    "clone3": 435,
    "close_range": 436,
}
ALARM_CALL, POLL_CALL = "setitimer", "ppoll"
# These never wait, and an allocator makes them in the middle of its work.
_MEMORY_CALLS = {SYSTEM_CALLS[name] for name in ("brk", "mmap", "munmap", "mremap", "mprotect", "madvise")}

WATCHER_CALLS = {"timer_create": 107, "timer_settime": 110, "timer_delete": 111, "perf_event_open": 241}
# Arm's cores and Apple's have four for writes. They have six more for instructions, of which the watcher takes five.
WATCHPOINTS = 4
WATCHPOINTS_FIRE_EARLY = True
STACK_REGISTER, RETURN_REGISTER, INSTRUCTION_REGISTER = 31, 30, 32

PRESERVED_REGISTERS = range(19, 29)  # by a function that is called
RED_ZONE = 0
NO_SYSTEM_CALL = -1
THREAD_POINTER_NOTE = 0x401  # NT_ARM_TLS
INSTRUCTION_SIZE = 4
SYSTEM_CALL_INSTRUCTION = 0xD4000001  # svc #0
IS_STEPPING = 1 << 21  # PSTATE.SS
GENERAL_SIZE = 34 * 8


class Registers(ctypes.Structure):
    """Linux forgets a thread's system call before it stops the thread, so the code around it has to tell.

    By then it has also put the thread back on a call that is to be made again.
    """

    _fields_ = [
        ("x", ctypes.c_int64 * 31),
        ("stack", ctypes.c_int64),
        ("instruction", ctypes.c_int64),
        ("state", ctypes.c_uint64),
        ("thread_pointer", ctypes.c_uint64),
        ("last_code", ctypes.c_uint32),
        ("next_code", ctypes.c_uint32),
    ]

    @classmethod
    def of(cls, thread: StoppedThread) -> "Registers":
        sets = thread.register_set(GENERAL_REGISTERS, GENERAL_SIZE) + thread.register_set(THREAD_POINTER_NOTE, 8)
        registers = cls.from_buffer_copy(sets.ljust(ctypes.sizeof(cls), b"\0"))
        registers.next_code, registers.last_code = divmod(thread.peek(registers.instruction - INSTRUCTION_SIZE), 2**32)
        return registers

    @property
    def general(self) -> bytes:
        return bytes(self)[:GENERAL_SIZE]

    @property
    def system_call(self) -> int:
        return int(self.x[8]) if self.last_code == SYSTEM_CALL_INSTRUCTION else NO_SYSTEM_CALL

    @property
    def waits_in(self) -> int | None:
        if self.next_code == SYSTEM_CALL_INSTRUCTION and self.x[8] not in _MEMORY_CALLS:
            return int(self.x[8])
        return self.system_call if self.system_call != NO_SYSTEM_CALL and self.result == -errno.EINTR else None

    @property
    def system_call_arguments(self) -> list[int]:
        """The result has taken the place of the first."""
        return list(self.x[:6])

    @property
    def result(self) -> int:
        return int(self.x[0])

    @property
    def arguments(self) -> list[int]:
        return list(self.x[:8])

    @property
    def numbered(self) -> list[int]:
        return [*self.x, self.stack, self.instruction]

    @property
    def is_stepping(self) -> bool:
        return bool(self.state & IS_STEPPING)

    def return_address(self, word_at: Callable[[int], int]) -> int:
        return code_address(self.x[RETURN_REGISTER])

    def follows_masked_store(self, peek: Callable[[int, int], bytes]) -> bool:
        """No false hits by such a store are known here."""
        return False

    def returning(self, result: int) -> "Registers":
        copy = Registers.from_buffer_copy(self)
        copy.x[0] = result
        return copy

    def repeating_system_call(self, *arguments: int) -> "Registers":
        copy = Registers.from_buffer_copy(self)
        copy.x[: len(arguments)] = arguments
        copy.instruction -= INSTRUCTION_SIZE
        return copy


def descriptor_written(registers: Registers, find_caller: Callable[[], Caller | None]) -> int | None:
    """The result has taken its place, and Linux shows it nowhere else.

    But a caller that tries again after EINTR, as Python does, still has it, and its code shows in which register.
    """
    passed = _arguments_passed(caller) if (caller := find_caller()) else {}
    is_this_call = passed.get(1) == registers.system_call_arguments[1]
    return passed[0] % 2**32 if is_this_call and 0 in passed else None


def _arguments_passed(caller: Caller) -> dict[int, int]:
    """By register, those that were copied from a preserved one just before the call."""
    passed, overwritten = {}, set[int]()
    *code, _ = (word for (word,) in struct.iter_unpack("<I", caller.code))
    for word in reversed(code):
        destination, source = word & 31, word >> 16 & 31
        is_move, is_store = word & 0x7FE0FFE0 == 0x2A0003E0, word & 0x3FC00000 == 0x39000000
        if not (is_move or is_store):  # anything else may branch, or change more than one register
            break
        if is_move and source in PRESERVED_REGISTERS and not {source, destination} & overwritten:
            passed[destination] = caller.registers[source]
        if is_move:
            overwritten.add(destination)
    return passed


def place_after_write(thread: StoppedThread, registers: Registers) -> int | None:
    """Where a breakpoint catches a thread that is about to write, once it has. None if one would not be safe there.

    Linux steps a thread over each breakpoint, and a step over a system call ends in a SIGTRAP, which is fatal.
    """
    following = registers.instruction + INSTRUCTION_SIZE
    return None if thread.peek(following) % 2**32 in (0, SYSTEM_CALL_INSTRUCTION) else following


def code_address(pointer: int) -> int:
    """Pointer authentication keeps a signature in the upper bits of a return address."""
    return pointer % END_OF_MEMORY


def is_tagged(pointer: int) -> bool:
    """Memory tagging uses the top byte. The byte below that is zero in any pointer."""
    tag, rest = divmod(pointer, 1 << 56)
    return tag > 0 and rest < END_OF_MEMORY


def thread_pointer_offset(code_of: Callable[[str], bytes]) -> int | None:
    """A thread's struct ends at its thread pointer, and its size changes with each release of the C library.

    So this reads the size from pthread_self(), which is little more than one subtraction.
    """
    subtract_constant = (
        0x344  # the upper ten bits of `sub Xd, Xn, #constant`, which has the constant in the next twelve
    )
    code = [word for (word,) in struct.iter_unpack("<I", code_of("pthread_self"))]
    constants = [word >> 10 & 0xFFF for word in code if word >> 22 == subtract_constant]
    return constants[0] if len(constants) == 1 else None


def has_shadow_stack(status: dict[str, str]) -> bool:
    """It matters only to a borrowed thread."""
    return False
