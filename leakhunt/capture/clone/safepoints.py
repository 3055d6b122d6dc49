"""Tells whether a thread is at a point where it can call pthread_create: inside none of libc's own work."""

import struct

from leakhunt.capture.arch import x86_64
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.ptrace import Tracee
from leakhunt.capture.linux.threads import has_stack_room
from leakhunt.errors import LeakhuntError

# Waits that hold no libc lock and that the kernel resumes unnoticed, and then those that may end with EINTR.
RESUMED = (
    *("futex", "nanosleep", "clock_nanosleep", "restart_syscall", "select", "pselect6", "poll", "ppoll", "pause"),
    *("rt_sigsuspend", "wait4", "waitid", "flock"),
)
INTERRUPTED = (
    *("read", "readv", "accept", "accept4", "recvfrom", "recvmsg"),
    *("epoll_wait", "epoll_pwait", "epoll_pwait2", "rt_sigtimedwait"),
)
WAITS = {x86_64.SYSTEM_CALLS[name]: name for name in RESUMED + INTERRUPTED}
FUTEX_COMMAND, FUTEX_WAIT, FUTEX_WAIT_BITSET, MSG_WAITALL = 0x7F, 0, 9, 0x100
# What a semaphore of glibc or musl holds while it is waited for. Their own locks never do.
EMPTY_SEMAPHORES = (0, 2**31, 2**32 - 1)
# A return to sigreturn this near the top of a stack shows that the thread is in a signal handler.
HANDLER_DEPTH = 2 << 10


class SafePoints:
    def __init__(self, interpreter: Interpreter) -> None:
        self._interpreter = interpreter
        self.sigreturns = interpreter.find_in_libc(x86_64.SIGRETURN_CODE)
        if not self.sigreturns:
            raise LeakhuntError(
                f"Process {interpreter.pid} has no C library that leakhunt knows.", "It needs glibc or musl."
            )
        # With an allocator linked in, the interpreter's own code is no longer sure to be outside malloc.
        self._may_be_running = not interpreter.python.find("malloc")
        self._mappings = procfs.mappings(interpreter.pid)

    def candidates(self) -> list[int]:
        """Threads that may be safe to stop, those that would notice least first.

        While the main thread is held its signals go to another, and Python then runs their handlers late.
        """
        pid, ranked = self._interpreter.pid, []
        for thread, line in procfs.threads(pid, "syscall").items():
            number, *rest = line.split()
            words = [int(word, 16) for word in rest]
            if number in ("running", "-1"):
                ranked.append((thread == pid, 2, thread))
            elif self._is_wait(int(number), words[:6], words[-1]):
                ranked.append((thread == pid, WAITS[int(number)] in INTERRUPTED, thread))
        return [thread for *_, thread in sorted(ranked)]

    def is_safe(self, tracee: Tracee) -> bool:
        registers = tracee.registers
        in_python = self._may_be_running and self._interpreter.python.runs(registers.instruction)
        # A call that has just finished was no wait: malloc and the loader read files under their locks.
        was_waiting = registers.waits_in is not None and self._is_wait(
            registers.system_call, registers.system_call_arguments, registers.instruction
        )
        has_room = has_stack_room(self._mappings, registers.stack)
        return (in_python or was_waiting) and has_room and not self._in_handler(tracee, registers)

    def _is_wait(self, system_call: int, arguments: list[int], instruction: int) -> bool:
        name = WAITS.get(system_call)
        # Other runtimes, such as Go's, make their own system calls on stacks too small to borrow.
        if not name or not any(image.runs(instruction) for image in self._interpreter.libc):
            return False
        if name == "futex":  # a thread that waits for one of libc's locks may hold another
            command = arguments[1] & FUTEX_COMMAND
            return command == FUTEX_WAIT_BITSET or (command == FUTEX_WAIT and arguments[2] % 2**32 in EMPTY_SEMAPHORES)
        # Stopping this one would cut its read short.
        return not (name in ("recvfrom", "recvmsg") and arguments[3 if name == "recvfrom" else 2] & MSG_WAITALL)

    def _in_handler(self, tracee: Tracee, registers: x86_64.Registers) -> bool:
        """CPython's signal handler is the interpreter's own code, but it may have interrupted malloc.

        A handler runs with its signal blocked, and has the way back to the kernel near the top of its stack.
        """
        if not tracee.blocked_signals:
            return False
        top = self._interpreter.memory.read_up_to(registers.stack, HANDLER_DEPTH)
        return any(struct.pack("<Q", sigreturn) in top for sigreturn in self.sigreturns)
