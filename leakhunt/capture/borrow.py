"""Borrows a thread of the target to call a function, such that it finds its way back even if leakhunt dies.

The call returns into rt_sigreturn, with a signal frame that holds the thread's state. That is only the way back for a
dead tracer, because it restarts timeouts. Normally the state is put back from outside, just before.
"""

import signal
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from leakhunt.capture import procfs, seccomp, x86_64
from leakhunt.capture.interpreter import Interpreter
from leakhunt.capture.ptrace import INTERRUPT_STOP, SYSTEM_CALL_STOP, Request, Tracee
from leakhunt.capture.x86_64 import SYSTEM_CALLS
from leakhunt.errors import LeakhuntError

Result = TypeVar("Result")

PATIENCE_SECONDS = 5.0
# Waits that hold no libc lock and that the kernel resumes unnoticed, and then those that may end with EINTR.
RESUMED = (
    *("futex", "nanosleep", "clock_nanosleep", "restart_syscall", "select", "pselect6", "poll", "ppoll", "pause"),
    *("rt_sigsuspend", "wait4", "waitid", "flock"),
)
INTERRUPTED = (
    *("read", "readv", "accept", "accept4", "recvfrom", "recvmsg"),
    *("epoll_wait", "epoll_pwait", "epoll_pwait2", "rt_sigtimedwait"),
)
WAITS = {SYSTEM_CALLS[name]: name for name in RESUMED + INTERRUPTED}
FUTEX_COMMAND, FUTEX_WAIT, CONTENDED_LOCK, MSG_WAITALL = 0x7F, 0, 2, 0x100

FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
# The new thread inherits this mask. It must answer glibc's own two signals, or a setuid() would wait for it for ever.
BLOCKED = 2**64 - 1 - sum(1 << number - 1 for number in (*FAULTS, 32, 33))


class Borrowed:
    """A stopped thread that holds no lock of libc."""

    def __init__(self, interpreter: Interpreter, tracee: Tracee, sigreturn: int) -> None:
        self._memory, self._tracee, self._sigreturn = interpreter.memory, tracee, sigreturn
        self._registers, self._state, self._blocked = tracee.registers, tracee.extended_state, tracee.blocked_signals
        self.scratch = x86_64.scratch_address(self._registers)

    def call(self, function: int, *arguments: int) -> int:
        """Returns the result of the last system call that the function made."""
        tracee = self._tracee
        stack, frame = x86_64.signal_frame(self._registers, self._state, self._blocked, self._sigreturn)
        self._memory.write(stack, frame)
        # The thread is whole if leakhunt dies after any of these lines. Their order matters.
        tracee.registers = self._registers.calling(function, arguments, stack)
        tracee.blocked_signals = BLOCKED
        result = self._follow_call(stack)
        tracee.extended_state = self._state
        tracee.blocked_signals = self._blocked
        tracee.registers = self._registers
        if result is None:
            raise OSError("a call in the target crashed, and was undone")
        return result

    def _follow_call(self, stack: int) -> int | None:
        """Ends in a stop from which the kernel will resume an interrupted system call. None means a crash."""
        tracee, deadline = self._tracee, time.monotonic() + PATIENCE_SECONDS
        result = passed_on = 0
        while True:
            tracee.request(Request.SYSTEM_CALL, data=passed_on)
            stop = tracee.wait(deadline)
            if stop in FAULTS:
                return None
            passed_on = stop if stop < signal.NSIG else 0
            if stop == SYSTEM_CALL_STOP:
                registers = tracee.registers
                # Deeper in the stack, this would be the end of a handler for one of glibc's own signals.
                if registers.system_call == SYSTEM_CALLS["rt_sigreturn"] and registers.stack > stack:
                    break
                result = registers.result
        tracee.registers = registers.postponing_sigreturn(self._sigreturn)
        tracee.request(Request.INTERRUPT)
        tracee.request(Request.CONTINUE)
        tracee.wait(deadline)
        return result


def with_borrowed_thread(interpreter: Interpreter, work: Callable[[Borrowed], Result]) -> tuple[Result, float]:
    """Returns the result of `work`, and for how many seconds the thread was held."""
    # The kernel lets go of a tracee when the tracing thread ends, whatever went wrong, and Ctrl-C never lands in it.
    with ThreadPoolExecutor(1) as tracer:
        return tracer.submit(_borrow, interpreter, work).result()


def _borrow(interpreter: Interpreter, work: Callable[[Borrowed], Result]) -> tuple[Result, float]:
    sigreturn = _find_sigreturn(interpreter)
    # With an allocator linked in, the interpreter's own code is no longer sure to be outside malloc.
    may_be_running = not interpreter.python.find("malloc")
    deadline = time.monotonic() + PATIENCE_SECONDS
    while time.monotonic() < deadline:
        for thread in _candidates(interpreter):
            try:
                tracee = Tracee(thread)
                start = time.monotonic()
                tracee.request(Request.INTERRUPT)
                stop = tracee.wait(start + PATIENCE_SECONDS)
            except (ProcessLookupError, PermissionError):
                # It has ended, or another leakhunt has it for a moment.
                continue
            registers = tracee.registers
            in_python = may_be_running and interpreter.python.runs(registers.instruction)
            if stop == INTERRUPT_STOP and (
                in_python
                or _is_waiting(
                    interpreter, registers.system_call, registers.system_call_arguments, registers.instruction
                )
            ):
                seccomp.check(interpreter.pid, tracee)
                result = work(Borrowed(interpreter, tracee, sigreturn))
                tracee.request(Request.DETACH)
                return result, time.monotonic() - start
            tracee.request(Request.DETACH, data=stop if stop < signal.NSIG else 0)
        time.sleep(0.002)
    raise LeakhuntError(
        f"No thread of process {interpreter.pid} came to a point where it is safe to stop in {PATIENCE_SECONDS:g} s.",
        "They are busy in native code, or blocked in a write. Try again.",
    )


def _find_sigreturn(interpreter: Interpreter) -> int:
    for image in interpreter.libc:
        for span in image.code:
            if found := x86_64.SIGRETURN_CODE.search(image.read(span)):
                return span.start + found.start()
    raise LeakhuntError(f"Process {interpreter.pid} has no C library that leakhunt knows.", "It needs glibc or musl.")


def _candidates(interpreter: Interpreter) -> list[int]:
    """Threads that may be safe to stop, those that would notice least first."""
    ranked = []
    for thread, line in procfs.threads(interpreter.pid, "syscall").items():
        number, *rest = line.split()
        words = [int(word, 16) for word in rest]
        if number in ("running", "-1"):
            ranked.append((2, thread))
        elif _is_waiting(interpreter, int(number), words[:6], words[-1]):
            ranked.append((WAITS[int(number)] in INTERRUPTED, thread))
    return [thread for _, thread in sorted(ranked)]


def _is_waiting(interpreter: Interpreter, system_call: int, arguments: list[int], instruction: int) -> bool:
    name = WAITS.get(system_call)
    # Other runtimes, such as Go's, make their own system calls on stacks too small to borrow.
    if not name or not any(image.runs(instruction) for image in interpreter.libc):
        return False
    if name == "futex":  # a thread that waits for one of libc's locks may hold another
        return (arguments[1] & FUTEX_COMMAND, arguments[2] % 2**32) != (FUTEX_WAIT, CONTENDED_LOCK)
    # Stopping this one would cut its read short.
    return not (name in ("recvfrom", "recvmsg") and arguments[3 if name == "recvfrom" else 2] & MSG_WAITALL)
