"""ptrace, for one thread."""

import ctypes
import errno
import os
import signal
import subprocess
import sys
import time
from enum import IntEnum
from functools import cache

from leakhunt.capture.arch import processor, x86_64
from leakhunt.capture.arch.thread import GENERAL_REGISTERS

SYSTEM_CALL_STOP = signal.SIGTRAP | 0x80
INTERRUPT_STOP = signal.SIGTRAP | 128 << 8
TRACE_SYSGOOD, TRACE_FORKS, TRACE_CLONES = 1, 2 | 4, 8
WAIT_FOR_THREADS = 0x40000000  # __WALL
# For this long, a wait for a thread spins, because a sleep would lengthen the target's pause.
SPIN_SECONDS = 0.002

_libc = ctypes.CDLL(None, use_errno=True)
_libc.ptrace.argtypes = (ctypes.c_int, ctypes.c_int, ctypes.c_void_p, ctypes.c_void_p)
_libc.ptrace.restype = ctypes.c_long


class Request(IntEnum):
    PEEK = 2
    CONTINUE = 7
    STEP = 9
    DETACH = 17
    SYSTEM_CALL = 24
    GET_SIGNAL_INFO = 0x4202
    GET_REGISTER_SET = 0x4204
    SET_REGISTER_SET = 0x4205
    SEIZE = 0x4206
    INTERRUPT = 0x4207
    GET_SIGNAL_MASK = 0x420A
    SET_SIGNAL_MASK = 0x420B
    GET_SECCOMP_FILTER = 0x420C


TRACE_A_CHILD = f"""
import ctypes, os
reader, writer = os.pipe()
if not (child := os.fork()):
    os.close(writer)
    os._exit(len(os.read(reader, 1)))
try:
    open(f"/proc/{{child}}/mem", "r+b").close()
    assert ctypes.CDLL(None).ptrace({Request.SEIZE:d}, child, None, None) == 0
finally:
    os.close(writer)
    os.wait()
"""


@cache
def is_available() -> bool:
    """Whether leakhunt may trace even its own children. Another process tries, as a seccomp filter may kill for it."""
    return not subprocess.run([sys.executable, "-I", "-S", "-c", TRACE_A_CHILD], capture_output=True).returncode


class Tracee:
    def __init__(self, thread: int, options: int | None = 0) -> None:
        """With None for `options`, the kernel has seized it already, as the new thread of another tracee."""
        self.thread = thread
        if options is not None:
            # Without SYSGOOD, a tracer that dies at a system call's stop leaves behind a fatal SIGTRAP.
            self.request(Request.SEIZE, data=TRACE_SYSGOOD | options)

    def request(self, request: Request, address: int = 0, data: int = 0) -> int:
        result = _libc.ptrace(request, self.thread, address, data)
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return int(result)

    def wait(self, deadline: float) -> int:
        """Why it stopped: SYSTEM_CALL_STOP, INTERRUPT_STOP, a signal, or a signal with more bits for a group stop."""
        start = time.monotonic()
        while not (outcome := self._look()):
            if time.monotonic() > deadline:
                raise TimeoutError(errno.ETIMEDOUT, f"thread {self.thread} does not respond")
            # The thread may hold the GIL, so every microsecond here can be part of the pause.
            if time.monotonic() - start < SPIN_SECONDS:
                os.sched_yield()
            else:
                time.sleep(0.0002)
        return outcome.si_status

    def _look(self) -> "os.waitid_result | None":
        """Never reaps: if leakhunt started the target, its exit status is wanted elsewhere.

        Nor does it take the stop's signal from the kernel, which can then still deliver that if leakhunt dies.
        """
        try:
            return os.waitid(os.P_PID, self.thread, os.WSTOPPED | os.WNOHANG | os.WNOWAIT | WAIT_FOR_THREADS)
        except ChildProcessError as error:
            raise ProcessLookupError(errno.ESRCH, f"thread {self.thread} has ended") from error

    def let_go(self, stop: int) -> None:
        """`stop` is what `wait` returned. If that is a signal, the thread gets it now."""
        # Detaching would cancel the step. The kernel keeps it when it lets go, as the tracer's thread ends.
        if not self._is_stepping():
            self.request(Request.DETACH, data=stop if stop < signal.NSIG else 0)

    def go_on(self, signal_number: int = 0) -> None:
        """Linux steps a thread over a watchpoint that has fired early, and only then switches its watchpoints back on.

        A plain continuation would cancel that step, and leave them off for good. A request for a step keeps it, and
        Linux takes the step for its own: no SIGTRAP follows, which could outlive the tracer.
        """
        self.request(Request.STEP if self._is_stepping() else Request.CONTINUE, data=signal_number)

    def _is_stepping(self) -> bool:
        return processor.WATCHPOINTS_FIRE_EARLY and self.registers.is_stepping

    def peek(self, address: int) -> int:
        ctypes.set_errno(0)
        word = int(_libc.ptrace(Request.PEEK, self.thread, address, 0))
        return 0 if ctypes.get_errno() else word % 2**64

    def register_set(self, note: int, size: int) -> bytes:
        return self._transfer(Request.GET_REGISTER_SET, note, bytes(size)).ljust(size, b"\0")

    @property
    def registers(self) -> processor.Registers:
        return processor.Registers.of(self)

    @registers.setter
    def registers(self, registers: processor.Registers) -> None:
        self._transfer(Request.SET_REGISTER_SET, GENERAL_REGISTERS, registers.general)

    @property
    def extended_state(self) -> bytes:
        """Only a borrowed thread needs it."""
        return self._transfer_state(Request.GET_REGISTER_SET, bytes(x86_64.EXTENDED_STATE_LIMIT))

    @extended_state.setter
    def extended_state(self, state: bytes) -> None:
        self._transfer_state(Request.SET_REGISTER_SET, state)

    def _transfer_state(self, request: Request, state: bytes) -> bytes:
        try:
            return self._transfer(request, x86_64.EXTENDED_STATE_NOTE, state)
        except OSError as error:
            if error.errno != errno.ENODEV:
                raise
        # This processor has only the basic state.
        basic = self._transfer(request, x86_64.BASIC_STATE_NOTE, state[: x86_64.BASIC_STATE_SIZE])
        return basic + x86_64.EMPTY_STATE_HEADER

    def _transfer(self, request: Request, note: int, state: bytes) -> bytes:
        buffer = ctypes.create_string_buffer(state, len(state))
        vector = (ctypes.c_size_t * 2)(ctypes.addressof(buffer), len(state))
        self.request(request, note, ctypes.addressof(vector))
        return buffer.raw[: vector[1]]

    @property
    def blocked_signals(self) -> int:
        mask = ctypes.c_uint64()
        self.request(Request.GET_SIGNAL_MASK, ctypes.sizeof(mask), ctypes.addressof(mask))
        return mask.value

    @blocked_signals.setter
    def blocked_signals(self, blocked: int) -> None:
        mask = ctypes.c_uint64(blocked)
        self.request(Request.SET_SIGNAL_MASK, ctypes.sizeof(mask), ctypes.addressof(mask))

    def seccomp_filters(self) -> list[bytes] | None:
        """None if the kernel will not show them, as it does only to an administrator who is under no filter."""
        filters: list[bytes] = []
        try:
            while True:
                buffer = ctypes.create_string_buffer(8 * self.request(Request.GET_SECCOMP_FILTER, len(filters)))
                self.request(Request.GET_SECCOMP_FILTER, len(filters), ctypes.addressof(buffer))
                filters.append(buffer.raw)
        except OSError as error:
            return filters if error.errno == errno.ENOENT else None
