"""The three ways into a process: it is leakhunt's own, it listens, or it is traced.

Each gives the same two things: its memory, and a thread on which to call its functions.
"""

import ctypes
import os
import signal
import socket
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from leakhunt import listener
from leakhunt.capture.clone import seccomp
from leakhunt.capture.clone.borrow import require_traceable, with_borrowed_thread
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux import procfs, ptrace
from leakhunt.capture.linux.cgroups import require_thawed
from leakhunt.capture.linux.procfs import Memory
from leakhunt.errors import LeakhuntError, NotPython

PATIENCE_SECONDS = 5.0


class Thread(Protocol):
    scratch: int  # the address of a word that a call may write to

    def call(self, function: int, *arguments: int) -> int: ...


# Runs some work on a thread. Returns its result, and for how many seconds that kept the thread from its own work.
Lend = Callable[[Interpreter, Callable[[Thread], int]], tuple[int, float]]


@dataclass(frozen=True)
class Access:
    memory: Memory
    lend: Lend

    def require_ready(self, pid: int) -> None:
        """Refuses a process that cannot lend a thread as it is now."""
        procfs.require_awake(pid)
        require_thawed(pid)
        if self.lend is with_borrowed_thread:
            require_traceable(pid)

    def lend_within(self, seconds: float) -> Lend:
        """Only a thread that is borrowed must first be caught at a safe point."""
        return partial(with_borrowed_thread, patience=seconds) if self.lend is with_borrowed_thread else self.lend


@contextmanager
def reach(pid: int) -> Iterator[Access]:
    _require_process(pid)
    if pid == os.getpid():
        access = Access(Memory.of(pid), _with_own_thread)
    else:
        access = _through_listener(pid) or _through_ptrace(pid)
    with closing(access.memory):
        yield access


@contextmanager
def traced_memory(pid: int) -> Iterator[Memory | None]:
    """None if the process is leakhunt's own, or leakhunt may not trace it. Then it can only be cloned."""
    _require_process(pid)
    with ExitStack() as stack:
        memory = None
        if pid != os.getpid():
            with suppress(PermissionError, NotPython):
                memory = stack.enter_context(closing(_through_ptrace(pid).memory))
        yield memory


def _require_process(pid: int) -> None:
    if (process := procfs.status(pid)["Tgid"]) != str(pid):
        raise LeakhuntError(f"{pid} is a thread.", f"Give the id of its process, {process}.")


def _through_ptrace(pid: int) -> Access:
    try:
        # Without a filter on leakhunt, opening the memory takes the same permission as ptrace does.
        if seccomp.is_filtered(os.getpid()) and not ptrace.is_available():
            raise PermissionError
        return Access(Memory.of(pid), with_borrowed_thread)
    except PermissionError:
        # A hunt passes over the other programs in a family, such as a shell. These can be told only by name.
        with suppress(PermissionError):
            if not any("python" in os.path.basename(mapping.path) for mapping in procfs.mappings(pid)):
                raise NotPython(
                    f"Process {pid} is closed to leakhunt, and does not seem to be CPython.",
                    "`leakhunt ps` lists the processes that are.",
                ) from None
        raise


class OwnThread:
    def __init__(self) -> None:
        self._word = ctypes.c_long()
        self.scratch = ctypes.addressof(self._word)

    def call(self, function: int, *arguments: int) -> int:
        return listener.call(function, *arguments)


def _with_own_thread(_: Interpreter, work: Callable[[Thread], int]) -> tuple[int, float]:
    seccomp.rehearse_for_own_thread()
    # The new thread inherits this mask, and must take none of the program's signals.
    before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
    try:
        return work(OwnThread()), 0.0
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


class ListeningThread:
    """The thread of `leakhunt.listen()`, which serves one connection at a time."""

    def __init__(self, pid: int, connection: socket.socket) -> None:
        procfs.require_awake(pid)
        require_thawed(pid)
        self._connection = connection
        greeting, descriptors, *_ = socket.recv_fds(connection, listener.WORD.size, 1, socket.MSG_CMSG_CLOEXEC)
        if not descriptors:
            raise ConnectionRefusedError("its listener turned leakhunt away")
        self.memory = Memory(descriptors[0])
        self.scratch: int = listener.WORD.unpack(greeting)[0]

    def call(self, function: int, *arguments: int) -> int:
        self._connection.send(b"".join(map(listener.WORD.pack, (function, *arguments))))
        if not (answer := self._connection.recv(listener.WORD.size)):
            raise ConnectionResetError("its listener hung up")
        return int(listener.WORD.unpack(answer)[0])


@contextmanager
def _connected(pid: int) -> Iterator[ListeningThread]:
    inner_pid = int(procfs.status(pid).get("NSpid", str(pid)).split()[-1])
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.settimeout(PATIENCE_SECONDS)
        connection.connect(listener.address(os.stat(f"/proc/{pid}/ns/pid").st_ino, inner_pid))
        if listener.peer(connection)[0] != pid:
            raise ConnectionRefusedError("another process has taken its listener's name")
        yield ListeningThread(pid, connection)


def _through_listener(pid: int) -> Access | None:
    try:
        with _connected(pid) as thread:
            return Access(thread.memory, _with_listening_thread)
    except (TimeoutError, BlockingIOError) as error:
        with suppress(PermissionError):
            return _through_ptrace(pid)
        raise _no_answer(pid) from error
    except LeakhuntError:  # it is stopped or frozen, and so is its listener
        with suppress(PermissionError):
            return _through_ptrace(pid)
        raise
    except OSError:
        return None


def _with_listening_thread(interpreter: Interpreter, work: Callable[[Thread], int]) -> tuple[int, float]:
    seccomp.rehearse(interpreter.pid)
    try:
        with _connected(interpreter.pid) as thread, closing(thread.memory):
            return work(thread), 0.0
    except TimeoutError as error:
        raise _no_answer(interpreter.pid) from error


def _no_answer(pid: int) -> LeakhuntError:
    return LeakhuntError(
        f"The listener of process {pid} did not answer in {PATIENCE_SECONDS:g} s.",
        "A thread is keeping the GIL in one long C call, or the process is out of descriptors. Try again.",
    )
