"""How much time the snapshots have taken from the program."""

from contextlib import suppress

from leakhunt.capture.arch import processor
from leakhunt.capture.linux import procfs
from leakhunt.heap.snapshot import Process

# After a clone, the program faults once on each page that it writes to, and the kernel copies that page.
SECONDS_PER_COPIED_BYTE = 0.6e-9
# The program also waits while its mappings are checked before a clone. That makes its loss this many times the pause.
LOSS_PER_PAUSE = 2


class Cost:
    def __init__(self) -> None:
        self._settled = self._copying = 0.0
        self._cloned: tuple[Process, int] | None = None  # the latest, with its surplus of faults at that time

    def add(self, instant: Process) -> None:
        self._settled = self.seconds() + LOSS_PER_PAUSE * instant.pause_ms / 1000
        self._copying, self._cloned = 0.0, None
        if instant.method == "clone":
            with suppress(OSError):
                self._cloned = instant, _refaulted_bytes(instant.pid)

    def seconds(self) -> float:
        if self._cloned:
            instant, before = self._cloned
            with suppress(OSError):
                # The program's own mapping and unmapping fault too, but no page is copied twice.
                copied = min(_refaulted_bytes(instant.pid) - before, instant.anonymous)
                self._copying = max(self._copying, copied * SECONDS_PER_COPIED_BYTE)
        return self._settled + self._copying


def _refaulted_bytes(pid: int) -> int:
    """What has been faulted in without raising RSS to a new height."""
    return procfs.page_faults(pid) * processor.PAGE_SIZE - procfs.size_in(procfs.status(pid), "VmHWM")
