"""All that leakhunt knows about x86-64: its memory, its registers, the signal frame and system calls."""

import ctypes
import errno
import re
import struct
from collections.abc import Callable

from leakhunt.capture.arch.thread import GENERAL_REGISTERS, Caller, StoppedThread

MACHINE = "x86_64"
PAGE_SIZE = 4096
ADDRESS_BITS = 47  # Linux maps nothing higher, unless a program asks for such an address
END_OF_MEMORY = (1 << ADDRESS_BITS) - PAGE_SIZE
HUGE_PAGE_SIZE = 2 << 20

ELF_MACHINE = 62  # EM_X86_64
SECCOMP_ARCHITECTURE = 0xC000003E  # AUDIT_ARCH_X86_64
CAN_BORROW_THREADS = True  # and so clone a process through ptrace
LAYOUTS_HOLD_FOR_MUSL = True  # they are taken from builds for glibc
EXTENDED_STATE_NOTE = 0x202  # NT_X86_XSTATE
EXTENDED_STATE_LIMIT = 16384
# Some virtual processors have no XSAVE. Their state is the start of its layout, without the header that follows.
BASIC_STATE_NOTE, BASIC_STATE_SIZE = 2, 512  # NT_PRFPREG
EMPTY_STATE_HEADER = bytes(64)

SYSTEM_CALLS = {
    "read": 0,
    "write": 1,
    "close": 3,
    "poll": 7,
    "mmap": 9,
    "mprotect": 10,
    "munmap": 11,
    "brk": 12,
    "rt_sigaction": 13,
    "rt_sigprocmask": 14,
    "rt_sigreturn": 15,
    "readv": 19,
    "writev": 20,
    "select": 23,
    "mremap": 25,
    "mincore": 27,
    "kill": 62,
    "madvise": 28,
    "pause": 34,
    "nanosleep": 35,
    "alarm": 37,
    "getpid": 39,
    "accept": 43,
    "sendto": 44,
    "recvfrom": 45,
    "sendmsg": 46,
    "recvmsg": 47,
    "clone": 56,
    "exit": 60,
    "wait4": 61,
    "flock": 73,
    "getrlimit": 97,
    "getrusage": 98,
    "rt_sigtimedwait": 128,
    "rt_sigsuspend": 130,
    "prctl": 157,
    "gettid": 186,
    "futex": 202,
    "sched_getaffinity": 204,
    "restart_syscall": 219,
    "clock_gettime": 228,
    "clock_nanosleep": 230,
    "exit_group": 231,
    "epoll_wait": 232,
    "waitid": 247,
    "openat": 257,
    "pselect6": 270,
    "ppoll": 271,
    "set_robust_list": 273,
    "epoll_pwait": 281,
    "accept4": 288,
    "pipe2": 293,
    "membarrier": 324,
    "rseq": 334,
    "clone3": 435,
    "close_range": 436,
    "epoll_pwait2": 441,
}
ALARM_CALL, POLL_CALL = "alarm", "poll"  # the stub's own choices, in x86_64.h

# Only leakhunt and its watcher make these calls, and a C library may have no function for them.
WATCHER_CALLS = {"timer_create": 222, "timer_settime": 223, "timer_delete": 226, "perf_event_open": 298}
WATCHPOINTS = 4  # for each thread
WATCHPOINTS_FIRE_EARLY = False  # before the write, rather than after it
# The masked store by which glibc's memset fills a few bytes: `vmovdqu8 %ymm16, (%rax){%k1}` or its like.
MASKED_STORE, MASKED_STORE_LENGTH = re.compile(rb"\x62\xe1\x7f[\x09\x29\x49]\x7f\x00"), 6
# The numbers that unwind tables give the stack pointer, the return address and the instruction: see `numbered`.
STACK_REGISTER, RETURN_REGISTER, INSTRUCTION_REGISTER = 7, 16, 16

# `mov $15, %rax` or `%eax`, then `syscall`. Every libc has it, for its signal handlers to return to.
SIGRETURN_CODE = re.compile(rb"(?:\x48\xc7\xc0|\xb8)\x0f\x00\x00\x00\x0f\x05")
SYSTEM_CALL_LENGTH = 2
RED_ZONE = 128
DIRECTION_FLAG = 0x400
NO_SYSTEM_CALL = -1
RESTART_RESULTS = {-512, -513, -514, -516}  # the kernel's ERESTART codes, which a program never sees

_PTRACE_ORDER = (
    "r15 r14 r13 r12 rbp rbx r11 r10 r9 r8 rax rcx rdx rsi rdi orig_rax rip cs eflags rsp ss"
    " fs_base gs_base ds es fs gs"
)
_FRAME_ORDER = "r8 r9 r10 r11 r12 r13 r14 r15 rdi rsi rbp rbx rdx rax rcx rsp rip eflags"
_UNWIND_ORDER = "rax rdx rcx rbx rsi rdi rbp rsp r8 r9 r10 r11 r12 r13 r14 r15 rip".split()  # noqa: SIM905
_ARGUMENT_ORDER = ("rdi", "rsi", "rdx", "rcx", "r8", "r9")
_SYSTEM_CALL_ORDER = ("rdi", "rsi", "rdx", "r10", "r8", "r9")


class Registers(ctypes.Structure):
    _fields_ = [(name, ctypes.c_int64) for name in _PTRACE_ORDER.split()]
    is_stepping = False  # whether Linux is about to step the thread over a watchpoint that has fired early

    @classmethod
    def of(cls, thread: StoppedThread) -> "Registers":
        return cls.from_buffer_copy(thread.register_set(GENERAL_REGISTERS, ctypes.sizeof(cls)))

    @property
    def general(self) -> bytes:
        """As ptrace sets them."""
        return bytes(self)

    @property
    def instruction(self) -> int:
        return int(self.rip)

    @property
    def stack(self) -> int:
        return int(self.rsp)

    @property
    def system_call(self) -> int:
        """The one that the thread has just left."""
        return int(self.orig_rax)

    @property
    def waits_in(self) -> int | None:
        """The system call that the thread was blocked in when it was stopped."""
        is_interrupted = self.system_call != NO_SYSTEM_CALL and self.result in (*RESTART_RESULTS, -errno.EINTR)
        return self.system_call if is_interrupted else None

    @property
    def system_call_arguments(self) -> list[int]:
        return [getattr(self, name) for name in _SYSTEM_CALL_ORDER]

    @property
    def result(self) -> int:
        return int(self.rax)

    @property
    def arguments(self) -> list[int]:
        """Those of a function that has just been entered."""
        return [getattr(self, name) for name in _ARGUMENT_ORDER]

    @property
    def thread_pointer(self) -> int:
        """By this the thread finds its thread-local variables."""
        return int(self.fs_base)

    @property
    def numbered(self) -> list[int]:
        """The general registers and the instruction pointer, as unwind tables number them."""
        return [getattr(self, name) for name in _UNWIND_ORDER]

    def return_address(self, word_at: Callable[[int], int]) -> int:
        """That of a function that has just been entered."""
        return word_at(self.rsp)

    def follows_masked_store(self, peek: Callable[[int, int], bytes]) -> bool:
        """AMD's processors fire a watchpoint even for the bytes that such a store leaves alone."""
        return bool(MASKED_STORE.fullmatch(peek(self.rip - MASKED_STORE_LENGTH, MASKED_STORE_LENGTH)))

    def changed(self, **values: int) -> "Registers":
        copy = Registers.from_buffer_copy(self)
        for name, value in values.items():
            setattr(copy, name, value)
        return copy

    def calling(self, function: int, arguments: tuple[int, ...], stack: int) -> "Registers":
        passed = dict(zip(_ARGUMENT_ORDER, arguments, strict=False))
        flags = self.eflags & ~DIRECTION_FLAG
        return self.changed(rip=function, rsp=stack, orig_rax=NO_SYSTEM_CALL, rax=0, eflags=flags, **passed)

    def returning(self, result: int) -> "Registers":
        """At the end of a system call: with another result."""
        return self.changed(rax=result, orig_rax=NO_SYSTEM_CALL)

    def repeating_system_call(self, *arguments: int) -> "Registers":
        """At the end of a system call: makes it again, with these as its first arguments."""
        passed = dict(zip(_SYSTEM_CALL_ORDER, arguments, strict=False))
        return self.changed(rip=self.rip - SYSTEM_CALL_LENGTH, rax=self.orig_rax, orig_rax=NO_SYSTEM_CALL, **passed)

    def postponing_sigreturn(self, sigreturn: int) -> "Registers":
        """At the entry of rt_sigreturn: makes a harmless call instead, and then comes back to make the real one."""
        return self.changed(orig_rax=SYSTEM_CALLS["getpid"], rip=sigreturn)


def descriptor_written(registers: Registers, find_caller: Callable[[], Caller | None]) -> int | None:
    """At the end of a `write`: its first argument, or None if that cannot be told."""
    return registers.system_call_arguments[0]


def place_after_write(thread: StoppedThread, registers: Registers) -> int | None:
    """Where the thread is once the write that fired a watchpoint is done. Here it is there already."""
    return registers.instruction


def code_address(pointer: int) -> int:
    """Takes a return address as it is kept on the stack."""
    return pointer


def is_tagged(pointer: int) -> bool:
    """Whether it has a tag in bits that the processor ignores. No malloc gives such pointers here."""
    return False


def thread_pointer_offset(code_of: Callable[[str], bytes]) -> int | None:
    """From a thread's pthread_t to its thread pointer; None if the C library's code does not tell."""
    return 0  # in both glibc and musl


def has_shadow_stack(status: dict[str, str]) -> bool:
    """Takes the fields of /proc/PID/status."""
    return "shstk" in status.get("x86_Thread_features", "")


def scratch_address(registers: Registers) -> int:
    """A word on the thread's stack that neither the thread nor the signal frame uses."""
    return int(registers.rsp - RED_ZONE - 8) & ~7


def signal_frame(registers: Registers, extended_state: bytes, blocked: int, sigreturn: int) -> tuple[int, bytes]:
    """Where to write, and what, so that a function called with its stack there returns into this very state."""
    if registers.system_call != NO_SYSTEM_CALL and registers.result in RESTART_RESULTS:
        registers = registers.changed(rax=registers.orig_rax, rip=registers.rip - SYSTEM_CALL_LENGTH)
    state = _as_the_kernel_saves_it(extended_state)
    state_address = (scratch_address(registers) - len(state)) & ~63
    # A return address and a struct ucontext. Like a call, it leaves the stack 8 short of a multiple of 16.
    restores_everything, invalid_stack_flags, room = 7, 3, 456
    frame = struct.pack(
        "<QQ8x8xI4x8x18q4H32xQ64xQ",
        sigreturn,
        restores_everything,
        invalid_stack_flags,  # so that rt_sigreturn leaves the alternate signal stack as it is
        *(getattr(registers, name) for name in _FRAME_ORDER.split()),
        *(registers.cs, 0, 0, registers.ss),
        state_address,
        blocked,
    )
    return state_address - room, frame.ljust(room, b"\0") + state


def _as_the_kernel_saves_it(state: bytes) -> bytes:
    """In a signal frame, extended state carries its size between two magic numbers."""
    software_bytes, header, tile_data, size_without_tiles = 464, 512, 1 << 18, 2816
    (features,), (in_use,) = struct.unpack_from("<Q", state, software_bytes), struct.unpack_from("<Q", state, header)
    # The kernel refuses a frame with room for AMX tiles from a process that never asked for them.
    if not in_use & tile_data:
        state, features = state[:size_without_tiles], features & ~tile_data
    description = struct.pack("<IIQI28x", 0x46505853, len(state) + 4, features, len(state))
    return state[:software_bytes] + description + state[header:] + struct.pack("<I", 0x46505845)
