"""Takes an instant of a process now, and walks its heap later or never. The instant is the cheaper part by far."""

import threading
import time
from collections.abc import Callable
from typing import Any

from leakhunt.capture.attach import capture
from leakhunt.capture.linux.memory_limits import LOOK_EVERY_SECONDS
from leakhunt.heap.snapshot import Process, Snapshot


class _Dropped(Exception):
    pass


class HeldCapture:
    """It works on a thread of its own. The copy or the clone waits until `walk` or `drop` is called."""

    def __init__(self, pid: int, keep: Callable[[Snapshot], None], **how: Any) -> None:
        """That thread gives the snapshot to `keep`. `how` has the options of `capture`."""
        self.pid = pid
        self.instant: Process | None = None
        self.held_since = 0.0
        self.failure: Exception | None = None
        self._is_wanted, self._is_decided = False, threading.Event()
        self._thread = threading.Thread(target=self._run, args=(keep, how), daemon=True)
        self._thread.start()

    def walk(self) -> None:
        self._is_wanted = True
        self._is_decided.set()

    def drop(self) -> None:
        self._is_decided.set()

    @property
    def is_over(self) -> bool:
        return not self._thread.is_alive()

    def wait(self) -> None:
        self._thread.join()

    def _run(self, keep: Callable[[Snapshot], None], how: dict[str, Any]) -> None:
        try:
            with capture(self.pid, hold=self._hold, **how) as taken:
                snapshot = taken.snapshot
            keep(snapshot)
        except _Dropped:
            pass
        except Exception as error:
            self.failure = error

    def _hold(self, instant: Process) -> bool:
        if not self.instant:
            self.held_since, self.instant = time.monotonic(), instant
        if not self._is_decided.wait(LOOK_EVERY_SECONDS):
            return True
        if not self._is_wanted:
            raise _Dropped
        return False
