"""How much more memory the target may use before the OOM killer comes. Its clone is charged to the same limits.

While the clone lives, each page that the target writes to is copied, at worst all of them. A process that lacks the
room for that is tight, and is cloned only if it cannot be traced. fault_limit.py then ends the clone while a reserve is
left: as much as the target can copy before the clone is gone.
"""

import os
import time

from leakhunt import units
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.memory_limits import LOOK_EVERY_SECONDS, RESERVE, MemoryLimit, limits_of
from leakhunt.capture.linux.pinning import pinned_bytes
from leakhunt.errors import LeakhuntError

# A tight process's reserve is what each running thread may copy while the clone waits for a core to end on,
COPIED_WAITING = 96_000_000
# and then while it frees its pages. This is a share of the heap; see benchmarks/near_limit.py.
COPIED_WHILE_FREEING = 0.15


class Headroom:
    def __init__(self, pid: int, status: dict[str, str]) -> None:
        self._pid, self._next_look = pid, 0.0
        budgets = limits_of(pid, os.getpid())
        heap = procfs.size_in(status, "RssAnon")
        self._at_worst = at_worst = 2 * RESERVE + heap + procfs.size_in(status, "VmPTE")
        self._tight = {budget: room for budget in budgets if (room := budget.room(at_worst)) < at_worst}
        self.is_tight = bool(self._tight)
        self._reserves = dict.fromkeys(budgets, RESERVE)
        self._pinned = pinned_bytes(pid, status) if self.is_tight else 0
        if self.is_tight:
            writers = min(max(procfs.running_threads(pid), 1), os.cpu_count() or 1)
            each = COPIED_WAITING + int(heap * COPIED_WHILE_FREEING)
            self._reserves |= dict.fromkeys(self._tight, min(writers * each, at_worst))

    def _gave_up(self, budget: MemoryLimit, room: int, needed: int, remedy: str) -> LeakhuntError:
        return LeakhuntError(
            f"Process {self._pid} is within {units.size(max(room, 0))} of {budget}, and a clone needs"
            f" {units.size(needed)} free. leakhunt gave up rather than get it killed.",
            remedy,
        )

    def _shortage(self, for_clone: int, for_leakhunt: int) -> LeakhuntError | None:
        for budget, reserve in self._reserves.items():
            needed = reserve + for_clone + budget.is_shared * for_leakhunt
            if (room := budget.room(needed)) < needed:
                return self._gave_up(budget, room, needed, _remedy(budget))
        return None

    def require_room_for_all_pages(self) -> None:
        for budget, room in self._tight.items():
            raise self._gave_up(budget, room, self._at_worst, "Read it with `--method copy`.")

    def require_to_begin(self, for_clone: int) -> None:
        """Pinned pages count in full, since nothing can end a clone in time while the kernel is still making it."""
        if shortage := self._shortage(for_clone, 0):
            raise shortage
        if self._pinned and (shortage := self._shortage(for_clone + self._pinned, 0)):
            raise LeakhuntError(
                f"{shortage.problem} Up to {units.size(self._pinned)} of its memory may be pinned, for io_uring, RDMA"
                " or a GPU, and Linux would copy that at once.",
                shortage.remedy,
            )

    def allows(self, for_clone: int, for_leakhunt: int) -> bool:
        return not self._shortage(for_clone, for_leakhunt)

    def watch(self, for_leakhunt: int) -> None:
        if time.monotonic() >= self._next_look:
            if shortage := self._shortage(0, for_leakhunt):
                raise shortage
            self._next_look = time.monotonic() + LOOK_EVERY_SECONDS

    def spare(self) -> int:
        """How much more the target may take before its clone must end."""
        return min(budget.room() - reserve for budget, reserve in self._reserves.items())

    def cut_short(self) -> LeakhuntError:
        budget, room = min(self._tight.items(), key=lambda item: item[1])
        return LeakhuntError(
            f"Process {self._pid} is within {units.size(room)} of {budget}, and each page that it writes to during a"
            " snapshot is copied. The snapshot ended early, most likely to keep it from being killed.",
            f"{_remedy(budget)} It may also work under less load.",
        )


def _remedy(budget: MemoryLimit) -> str:
    if budget.cgroup:
        return "Make more memory available to it, or run leakhunt as root from outside its container."
    return "Make more memory available to it."
