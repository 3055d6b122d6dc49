"""Starts the process that holds a copy, and gives it its orders. walker/in_helper/ has its side."""

import ctypes
import errno
import os
import signal
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from io import BufferedWriter, FileIO
from pathlib import Path
from typing import cast

import numpy as np

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux.memory_limits import LOOK_EVERY_SECONDS, volunteer_for_oom_killer
from leakhunt.capture.linux.procfs import Mapping
from leakhunt.capture.linux.spans import Spans, spans_of, without
from leakhunt.capture.walker.image import stub_for
from leakhunt.capture.walker.pipes import Pipes
from leakhunt.capture.walker.protocol import SPANS_PER_ORDER, Action, Home, Order, Report
from leakhunt.errors import LeakhuntError
from leakhunt.heap.snapshot import Array

LOADER = Path(__file__).with_name("loader.bin")
STACK_SIZE = 8 << 20
# The loader and its first stack lie outside this range, and the stub moves in beside them.
PLACES_FOR_THE_STUB = (1 << 32, processor.END_OF_MEMORY // 4 * 3 // processor.PAGE_SIZE * processor.PAGE_SIZE)


class Helper:
    """Orders are carried out in turn, and only `wait` tells how they went."""

    def __init__(self, pid: int, orders: socket.socket, pipes: Pipes) -> None:
        self.pid, self.pipes, self._orders = pid, pipes, orders
        self.deadline: float | None = None  # after this, sending or waiting raises TimeoutError

    def order(
        self,
        action: Action,
        spans: Spans,
        argument: int = 0,
        *,
        source: int | None = None,
        offsets: Array | None = None,
        workers: int = 1,
    ) -> None:
        """`source` is a descriptor, and `offsets` says where in it each span starts."""
        rows = np.column_stack([spans, np.zeros(len(spans), np.int64) if offsets is None else offsets])
        for first in range(0, len(rows), SPANS_PER_ORDER):
            batch = rows[first : first + SPANS_PER_ORDER]
            self._orders.settimeout(self._seconds_left())
            order = Order(action=action, argument=argument, workers=workers, span_count=len(batch))
            socket.send_fds(self._orders, [bytes(order)], [] if source is None else [source])
            self._orders.sendall(batch.tobytes())

    def wait(self, meanwhile: Callable[[], None]) -> int:
        """Until all orders have been carried out. Returns how many bytes could not be read."""
        self._orders.settimeout(self._seconds_left())
        self._orders.sendall(bytes(Order(action=Action.REPORT)))
        self._orders.settimeout(LOOK_EVERY_SECONDS)
        answer = None
        while answer is None:
            self._seconds_left()
            try:
                answer = self._orders.recv(ctypes.sizeof(Report))
            except TimeoutError:
                meanwhile()
        if not answer:
            raise EOFError
        report = Report.from_buffer_copy(answer)
        if report.error:
            raise LeakhuntError(
                f"leakhunt's helper cannot map the copy: {os.strerror(report.error)}.",
                "Check leakhunt's own `ulimit -v` and `ulimit -d`, and that the program's files may be run from here.",
            )
        return int(report.unread_bytes)

    def _seconds_left(self) -> float | None:
        if self.deadline is None:
            return None
        if (left := self.deadline - time.monotonic()) <= 0:
            raise TimeoutError(errno.ETIMEDOUT, "the copy takes too long")
        return left

    def end_orders(self) -> None:
        """It then waits for its job, and shuts itself in."""
        self._orders.close()

    def kill(self) -> None:
        """With any forks that it has made, none of which can leave its process group."""
        with suppress(ProcessLookupError):
            os.killpg(self.pid, signal.SIGKILL)


@contextmanager
def started_helper(interpreter: Interpreter, mappings: list[Mapping]) -> Iterator[Helper]:
    """The helper keeps clear of these mappings. It dies with the thread that calls this."""
    stub = stub_for(interpreter, lambda name: _address_or_zero(interpreter, name))
    start = _middle_of_largest_gap(mappings)
    image = start + STACK_SIZE
    home = Home(start, image + stub.size, image, len(stub.code), image + stub.run_helper)
    ours, theirs = socket.socketpair()
    with ours, theirs, _start_loader(theirs) as process:
        theirs.close()
        pipes = Pipes(BufferedWriter(cast(FileIO, process.stdin)), cast(FileIO, process.stdout))
        helper = Helper(process.pid, ours, pipes)
        with closing(pipes):
            try:
                volunteer_for_oom_killer(helper.pid)
                ours.sendall(bytes(home) + stub.code)
                yield helper
            finally:
                helper.kill()


def _start_loader(orders: socket.socket) -> "subprocess.Popen[bytes]":
    pipe = subprocess.PIPE
    try:
        return subprocess.Popen(
            [LOADER], bufsize=0, stdin=pipe, stdout=pipe, stderr=orders.fileno(), env={}, start_new_session=True
        )
    except OSError as error:
        raise LeakhuntError(
            f"leakhunt cannot start its helper, {LOADER}: {error.strerror}.",
            "Check that the file may be run, and leakhunt's own limit on processes.",
        ) from error


def _address_or_zero(interpreter: Interpreter, name: str) -> int:
    """A core may lack its C library, whose functions only a clone needs."""
    try:
        return interpreter.find(name)
    except LeakhuntError:
        return 0


def _middle_of_largest_gap(mappings: list[Mapping]) -> int:
    """There, not even a target that is still growing comes near it."""
    gaps = without(spans_of([PLACES_FOR_THE_STUB]), spans_of(m for m in mappings if m.end <= processor.END_OF_MEMORY))
    if not len(gaps):
        raise ValueError("its mappings leave no room for leakhunt's code")
    start, end = gaps[np.argmax(gaps[:, 1] - gaps[:, 0])].tolist()
    return int((start + end) // 2 // processor.PAGE_SIZE * processor.PAGE_SIZE)
