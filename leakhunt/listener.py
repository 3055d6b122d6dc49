"""Lets leakhunt into this process over a Unix socket, where ptrace is not allowed.

It offers what ptrace would, and no more: a descriptor of the process's memory, and a thread on which to call a C
function. All else happens in the clone and in leakhunt. `leakhunt run` loads this file by itself into any supported
interpreter, so it uses only the standard library of 3.9, and of that only the parts that gevent leaves alone.
"""

from __future__ import annotations

import _socket
import _thread
import ctypes
import errno
import os
import signal
import struct
import sys
import warnings
from contextlib import suppress
from types import BuiltinFunctionType

WORD = struct.Struct("<q")
CREDENTIALS = struct.Struct("iII")
WORDS_IN_CALL = 7
PATIENCE_MILLISECONDS, FOR_EVER = 10_000, -1
READABLE, GET_DUMPABLE, UNMAPPED_USER = 1, 3, 65534

_listener: _Listener | None = None


def listen() -> None:
    """Lets leakhunt's commands reach this process, and each of its forks, without ptrace.

    Only the process's own user and root are let in. Does nothing on a system where leakhunt cannot capture.
    """
    global _listener
    if not _listener and sys.platform == "linux":
        # Its master keeps the GIL, so the listening thread would ask for it, and each later worker would hang.
        if not getattr(sys.modules.get("uwsgi"), "has_threads", True):
            warnings.warn("leakhunt.listen() does nothing unless uWSGI has --enable-threads.", stacklevel=2)
            return
        _listener = _Listener()
        _listener.start()
        os.register_at_fork(after_in_child=_listener.restart)


def address(pid_namespace: int, pid: int) -> str:
    """An abstract name, which needs no writable folder and leaves nothing behind."""
    return f"\0leakhunt-{pid_namespace}-{pid}"


def peer(connection: _socket.socket) -> tuple[int, int]:
    """The pid and the user at the other end, on the kernel's word."""
    pid, user, _ = CREDENTIALS.unpack(connection.getsockopt(_socket.SOL_SOCKET, _socket.SO_PEERCRED, CREDENTIALS.size))
    return pid, user


def _load_libc() -> ctypes.CDLL:
    libc = ctypes.CDLL(None, use_errno=True)
    libc.poll.argtypes = (ctypes.c_void_p, ctypes.c_ulong, ctypes.c_int)
    libc.prctl.argtypes = (ctypes.c_int, ctypes.c_ulong, ctypes.c_ulong, ctypes.c_ulong, ctypes.c_ulong)
    libc.poll.restype = libc.prctl.restype = ctypes.c_int
    return libc


def call(function: int, *arguments: int) -> int:
    return int(ctypes.CFUNCTYPE(ctypes.c_long, *[ctypes.c_long] * len(arguments))(function)(*arguments))


class _Socket(_socket.socket):
    """A daemon closes every descriptor, and by then the number may be one of its own, which must be left alone."""

    def __init__(self, descriptor: int | None = None) -> None:
        super().__init__(_socket.AF_UNIX, _socket.SOCK_SEQPACKET, 0, descriptor)
        self.setblocking(False)
        self._identity = os.fstat(self.fileno())

    def is_ours(self) -> bool:
        with suppress(OSError):
            return os.path.samestat(os.fstat(self.fileno()), self._identity)
        return False

    def close(self) -> None:
        super().close() if self.is_ours() else self.detach()

    __del__ = close


class _Listener:
    def __init__(self) -> None:
        self._libc = _load_libc()
        self._scratch = ctypes.c_long()
        self._sockets: list[_Socket] = []
        # A green thread would block the whole program. gevent leaves the function's old name as it was.
        starters = [getattr(_thread, name, None) for name in ("start_new_thread", "start_new")]
        real = [starter for starter in starters if isinstance(starter, BuiltinFunctionType)]
        if not real:
            raise RuntimeError("leakhunt.listen() needs a real thread. Call it before threads are monkey-patched.")
        self._start_thread = real[0]

    def start(self) -> None:
        server = _Socket()
        try:
            server.bind(address(os.stat("/proc/self/ns/pid").st_ino, os.getpid()))
        except OSError as error:
            if error.errno == errno.EADDRINUSE:  # `leakhunt run` has put its own copy of this module here
                return
            raise
        server.listen()
        self._sockets = [server]
        # The thread inherits this mask, and must take none of the program's signals.
        before = signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        try:
            self._start_thread(self._serve, (server,))
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, before)

    def restart(self) -> None:
        for inherited in self._sockets:
            inherited.close()
        with suppress(OSError, RuntimeError):  # a fork that is out of descriptors or threads goes on without
            self.start()

    def _poll(self, descriptor: int, milliseconds: int) -> int:
        request = (ctypes.c_int * 2)(descriptor, READABLE)  # struct pollfd; the answer is in its last two bytes
        while self._libc.poll(request, 1, milliseconds) < 0 and ctypes.get_errno() == errno.EINTR:
            pass
        return int(request[1]) >> 16

    def _serve(self, server: _Socket) -> None:
        while self._poll(server.fileno(), FOR_EVER) == READABLE and server.is_ours():
            try:
                self._sockets.append(_Socket(server._accept()[0]))  # type: ignore[attr-defined]
            except OSError:
                self._poll(-1, 100)  # out of descriptors, for now
                continue
            with suppress(OSError, struct.error):
                self._answer(self._sockets[-1])
            self._sockets.pop().close()

    def _answer(self, connection: _Socket) -> None:
        if not self._trusts(peer(connection)[1]):
            return
        with open("/proc/self/mem", "r+b", buffering=0) as memory:
            rights = (_socket.SOL_SOCKET, _socket.SCM_RIGHTS, struct.pack("i", memory.fileno()))
            connection.sendmsg([WORD.pack(ctypes.addressof(self._scratch))], [rights], _socket.MSG_NOSIGNAL)
        # A request is dropped if leakhunt has hung up since, so that no clone follows a timeout.
        while self._poll(connection.fileno(), PATIENCE_MILLISECONDS) == READABLE and connection.is_ours():
            if not (words := [word for (word,) in WORD.iter_unpack(connection.recv(WORDS_IN_CALL * WORD.size))]):
                return
            connection.send(WORD.pack(call(*words)), _socket.MSG_NOSIGNAL)

    def _trusts(self, user: int) -> bool:
        """As the kernel would for ptrace: its own user is not enough for a process that has, or had, more rights."""
        if user == UNMAPPED_USER:
            with open("/proc/self/uid_map") as users:
                if users.read().split()[2] != str(2**32 - 1):  # in a user namespace, this stands for any outsider
                    return False
        return user == 0 or (set(os.getresuid()) == {user} and self._libc.prctl(GET_DUMPABLE, 0, 0, 0, 0) == 1)
