"""Borrows a thread of the target to call a function, such that it finds its way back even if leakhunt dies.

The call returns into rt_sigreturn, with a signal frame that holds the thread's state. That is only the way back for a
dead tracer, because it restarts timeouts. Normally the state is put back from outside, just before.
"""

import signal
import time
from collections.abc import Callable
from functools import partial

from leakhunt.capture.arch import processor
from leakhunt.capture.clone import seccomp
from leakhunt.capture.clone.safepoints import SafePoints
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.ptrace import INTERRUPT_STOP, SYSTEM_CALL_STOP, Request, Tracee
from leakhunt.capture.linux.tracing import as_tracer
from leakhunt.capture.transfers import finish_writes, release_all_but_writers
from leakhunt.errors import LeakhuntError, ProcessGone

PATIENCE_SECONDS = 5.0
FAULTS = (signal.SIGSEGV, signal.SIGBUS, signal.SIGILL, signal.SIGFPE)
# The new thread must answer libc's own signals, or a setuid() would wait for it.
GLIBC_SIGNALS, MUSL_SIGNALS = (32, 33), (32, 33, 34)


class Borrowed:
    """A stopped thread that holds no lock of libc."""

    def __init__(self, interpreter: Interpreter, tracee: Tracee, sigreturn: int) -> None:
        self._memory, self._tracee, self._sigreturn = interpreter.memory, tracee, sigreturn
        self._registers, self._state, self._blocked = tracee.registers, tracee.extended_state, tracee.blocked_signals
        self.scratch = processor.scratch_address(self._registers)
        is_musl = any("musl" in image.path for image in interpreter.libc)
        let_through = (*FAULTS, *(MUSL_SIGNALS if is_musl else GLIBC_SIGNALS))
        self._blocked_in_call = 2**64 - 1 - sum(1 << number - 1 for number in let_through)  # a new thread inherits it

    def call(self, function: int, *arguments: int) -> int:
        """Returns the result of the last system call that the function made."""
        tracee = self._tracee
        stack, frame = processor.signal_frame(self._registers, self._state, self._blocked, self._sigreturn)
        self._memory.write(stack, frame)
        # The thread is whole if leakhunt dies after any of these lines. Their order matters.
        tracee.registers = self._registers.calling(function, arguments, stack)
        tracee.blocked_signals = self._blocked_in_call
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
                # Deeper in the stack, this would be the end of a handler for one of libc's own signals.
                if registers.system_call == processor.SYSTEM_CALLS["rt_sigreturn"] and registers.stack > stack:
                    break
                result = registers.result
        tracee.registers = registers.postponing_sigreturn(self._sigreturn)
        tracee.request(Request.INTERRUPT)
        tracee.request(Request.CONTINUE)
        tracee.wait(deadline)
        return result


def require_traceable(pid: int) -> None:
    procfs.require_untraced(pid)
    status = procfs.status(pid)
    if status.get("Seccomp") == "1":
        raise LeakhuntError(f"Process {pid} is in strict seccomp mode.", "Any attempt to attach would kill it.")
    if processor.has_shadow_stack(status):
        raise LeakhuntError(f"Process {pid} has a shadow stack.", "Restart it without glibc.cpu.hwcaps=SHSTK.")


def with_borrowed_thread(
    interpreter: Interpreter, work: Callable[[Borrowed], int], patience: float = PATIENCE_SECONDS
) -> tuple[int, float]:
    """Returns the result of `work`, and for how many seconds the thread was held."""
    pid, points = interpreter.pid, SafePoints(interpreter)
    seccomp.rehearse(pid)
    deadline = time.monotonic() + patience
    while time.monotonic() < deadline:
        for thread in points.candidates():
            if outcome := as_tracer(partial(_try_thread, interpreter, points, thread, work), PATIENCE_SECONDS):
                return outcome
        if not procfs.is_running(pid):
            raise ProcessGone(pid)
        procfs.require_awake(pid)
        time.sleep(0.002)
    raise LeakhuntError(
        f"No thread of process {pid} came to a point where it is safe to stop in {patience:g} s.",
        "They are busy in native code, blocked in a write, or held by a debugger. Try again.",
    )


def _try_thread(
    interpreter: Interpreter, points: SafePoints, thread: int, work: Callable[[Borrowed], int]
) -> tuple[int, float] | None:
    try:
        tracee = Tracee(thread)
        start = time.monotonic()
        tracee.request(Request.INTERRUPT)
        stop = tracee.wait(start + PATIENCE_SECONDS)
    except (ProcessLookupError, PermissionError):
        return None  # it has ended, or another leakhunt has it for a moment
    except TimeoutError as error:
        raise LeakhuntError(
            f"Thread {thread} of process {interpreter.pid} does not respond.",
            "It is frozen, as by `docker pause`, or stuck in the kernel. Try again when it runs.",
        ) from error
    if stop != INTERRUPT_STOP or not points.is_safe(tracee):
        finish_writes(release_all_but_writers(interpreter.pid, {tracee: stop}))
        return None
    seccomp.require_permissive(interpreter.pid, tracee)
    result = work(Borrowed(interpreter, tracee, points.sigreturns[0]))
    tracee.request(Request.DETACH)
    return result, time.monotonic() - start
