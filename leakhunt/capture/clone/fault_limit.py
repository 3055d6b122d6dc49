"""Ends the clone before the target has copied more pages than there is room for.

Each copy is a page fault. The stub's thread counts them, and ends the clone at a limit that leakhunt keeps moving to
match the room. So a leakhunt that is late, stopped or killed loses its snapshot, and the target loses nothing.
"""

import struct
import threading
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress

from leakhunt.capture.arch import processor
from leakhunt.capture.clone.connection import NotCloned
from leakhunt.capture.clone.headroom import Headroom
from leakhunt.capture.clone.stub import Arm
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.walker.pipes import SIGNS_OF_AN_EARLY_END
from leakhunt.capture.walker.protocol import SPANS_AHEAD

RENEW_EVERY_SECONDS = 0.005


@contextmanager
def fault_limit(interpreter: Interpreter, headroom: Headroom) -> Iterator[Arm | None]:
    """Yields None if there is room for any number of copies. If the limit ends the clone, the error says so."""
    with closing(_Limit(interpreter, headroom)) as limit:
        try:
            yield limit.arm if headroom.is_tight else None
        except (NotCloned, OSError, *SIGNS_OF_AN_EARLY_END) as error:
            if limit.may_have_been_reached():
                raise headroom.cut_short() from error
            raise


class _Limit:
    def __init__(self, interpreter: Interpreter, headroom: Headroom) -> None:
        self._interpreter, self._headroom = interpreter, headroom
        self._renewer: threading.Thread | None = None
        self._done = threading.Event()
        self._faults_at_first = self._lowest = 0

    def arm(self, address: int) -> None:
        self._faults_at_first = procfs.page_faults(self._interpreter.pid)
        self._lowest = self._renew(address)
        self._renewer = threading.Thread(target=self._keep_renewing, args=[address])
        self._renewer.start()

    def _renew(self, address: int) -> int:
        # In this order, a copy that is made between the two readings counts twice, rather than not at all.
        limit = procfs.page_faults(self._interpreter.pid) + self._headroom.spare() // processor.PAGE_SIZE
        self._interpreter.memory.write(address, struct.pack("<q", limit))
        return limit

    def _keep_renewing(self, address: int) -> None:
        with suppress(OSError):  # the target has ended
            while not self._done.wait(RENEW_EVERY_SECONDS):
                self._lowest = min(self._lowest, self._renew(address))

    def may_have_been_reached(self) -> bool:
        if not self._renewer:
            return False
        faults = procfs.page_faults(self._interpreter.pid)
        return faults + SPANS_AHEAD * (faults - self._faults_at_first) > self._lowest

    def close(self) -> None:
        self._done.set()
        if self._renewer:
            self._renewer.join()
