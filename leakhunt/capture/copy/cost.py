"""What a copy of a running process will cost: its pause, and leakhunt's memory."""

import os
import time

from leakhunt import units
from leakhunt.capture.copy.replica import has_own_pages
from leakhunt.capture.copy.room import NoRoom, Room
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.memory_limits import commit_shortage
from leakhunt.capture.linux.pages import spans_to_scan
from leakhunt.capture.linux.spans import total_size
from leakhunt.capture.linux.threads import has_rested, switch_counts
from leakhunt.capture.walker.reading import WALKER_SHARE_OF_HEAP
from leakhunt.errors import LeakhuntError

# benchmarks/pauses.py gives half of this on two cores. More have not been measured, and are not counted on.
CORE_SECONDS_PER_BYTE = 0.34e-9
SECONDS_PER_SCANNED_BYTE = 0.003e-9  # to find out which pages are resident
SECONDS_PER_THREAD = 0.0002
# A process whose threads all sleep for this long may well sleep through its copy, and so not be paused at all.
QUIET_SECONDS = 0.05
# An experiment may write to every page of the copy, and the analysis takes up to twice the heap meanwhile.
EXPERIMENT_SHARE_OF_HEAP = 4.1


class CopyCost:
    def __init__(self, pid: int) -> None:
        self._pid, self._status = pid, procfs.status(pid)
        self._size = procfs.size_in(self._status, "RssAnon") + procfs.size_in(self._status, "VmSwap")
        self.room = Room(f"process {pid}", pid)
        self.switches = switch_counts(pid)  # the threads that still have so many are quiet
        scanned = spans_to_scan(pid, list(filter(has_own_pages, procfs.mappings(pid))))
        self.seconds = (
            self._size * CORE_SECONDS_PER_BYTE / min(len(os.sched_getaffinity(0)), 2)
            + total_size(scanned) * SECONDS_PER_SCANNED_BYTE
            + len(self.switches) * SECONDS_PER_THREAD
        )

    def require(self, max_pause: float) -> None:
        """Refuses at once what would be refused in the end."""
        self.room.require(int(self._size * (1 + WALKER_SHARE_OF_HEAP)) + procfs.size_in(self._status, "VmPTE"))
        if (shortage := commit_shortage(self._status, clones=1)) > 0:
            raise NoRoom(
                f"With vm.overcommit_memory=2, a copy of process {self._pid} would leave it nothing to allocate:"
                f" CommitLimit is {units.size(shortage)} too low.",
                "Raise vm.overcommit_ratio, add swap, or write a core file with `gcore` and read that elsewhere.",
            )
        if self.seconds > max_pause and not self._is_quiet():
            self.require_within(max_pause)

    def require_within(self, max_pause: float) -> None:
        if self.seconds > max_pause:
            raise too_long(self._pid, max_pause, f"would pause it for about {self.seconds:.2g} s")

    def _is_quiet(self) -> bool:
        time.sleep(QUIET_SECONDS)
        return all(has_rested(self._pid, thread, switches) for thread, switches in self.switches.items())

    def allows_experiments(self) -> bool:
        fits = not self.room.shortage(int(self._size * EXPERIMENT_SHARE_OF_HEAP))
        return fits and commit_shortage(self._status, clones=2) <= 0


def too_long(pid: int, max_pause: float, what: str = "was given up when the time was over") -> LeakhuntError:
    return LeakhuntError(
        f"A copy of process {pid} {what}, and --max-pause is {max_pause:g} s.",
        "Give a longer --max-pause, if the process can stand still for so long.",
    )
