"""How much more memory the target may use before the OOM killer comes. Its clone is charged to the same limits.

While the clone lives, each page that the target writes to is copied, at worst all of them. Where there is no room for
that, fault_limit.py ends the clone while a reserve is left: as much as the target can copy before the clone is gone.
"""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from leakhunt import units
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.cgroups import NO_LIMIT, Cgroup, cgroups_of
from leakhunt.capture.linux.pinning import pinned_bytes
from leakhunt.errors import LeakhuntError

# Left untouched at all times, so that the target can go on allocating between two looks.
RESERVE = 16_000_000
# Where room is tight, the reserve is what each running thread may copy while the clone waits for a core to end on.
COPIED_WAITING = 32_000_000
# Where the OOM killer might not stop at the clone it is wider, and lasts until the clone has freed its pages.
WIDE_COPIED_WAITING = 96_000_000
COPIED_WHILE_FREEING = 0.15  # as a share of the heap; see benchmarks/near_limit.py
LOOK_EVERY_SECONDS = 0.005
FIRST_TO_BE_KILLED = 1000

# The files of both versions. Past memory.high the target is not killed, but it is slowed to a crawl.
LIMITS = ("memory.limit_in_bytes", "memory.max", "memory.high")
USAGES = ("memory.usage_in_bytes", "memory.current")


@dataclass(frozen=True)
class MemoryLimit:
    cgroup: Cgroup | None  # None for the machine's memory
    limit: int
    is_shared: bool  # whether leakhunt's own memory counts against it too

    def __str__(self) -> str:
        return f"its limit of {units.size(self.limit)}" if self.cgroup else "the machine's memory"

    @property
    def remedy(self) -> str:
        elsewhere = ", or run leakhunt from outside its container" if self.is_shared and self.cgroup else ""
        return f"Make more memory available to it{elsewhere}."

    def room(self, enough: int = NO_LIMIT) -> int:
        """Counts the cache of files, which is slower to ask for, only if there is not `enough` without it."""
        if not self.cgroup:
            return psutil.virtual_memory().available
        free = self.limit - self.cgroup.least(*USAGES, default=0)
        words = self.cgroup.words("memory.stat") if free < enough else []
        sizes = {name: int(size) for name, size in zip(words[::2], words[1::2], strict=False) if size.isdigit()}
        return free + sum(
            sizes.get(b"total_" + name, sizes.get(name, 0)) for name in (b"inactive_file", b"active_file")
        )


class Headroom:
    def __init__(self, pid: int, status: dict[str, str]) -> None:
        self._pid, self._next_look = pid, 0.0
        ours = {cgroup.identity for cgroup in cgroups_of(os.getpid(), "memory")}
        cgroups = cgroups_of(pid, "memory")
        budgets = [MemoryLimit(cgroup, cgroup.least(*LIMITS), cgroup.identity in ours) for cgroup in cgroups]
        budgets = [budget for budget in budgets if budget.limit < NO_LIMIT]
        budgets.append(MemoryLimit(None, psutil.virtual_memory().total, is_shared=True))
        heap = procfs.size_in(status, "RssAnon")
        at_worst = 2 * RESERVE + heap + procfs.size_in(status, "VmPTE")
        self._tight = {budget: room for budget in budgets if (room := budget.room(at_worst)) < at_worst}
        self.is_tight = bool(self._tight)
        self._reserves = dict.fromkeys(budgets, RESERVE)
        self._pinned = pinned_bytes(pid, status) if self.is_tight else 0
        if self.is_tight:
            writers = min(max(procfs.running_threads(pid), 1), os.cpu_count() or 1)
            dies_together = any(cgroup.least("memory.oom.group", default=0) for cgroup in cgroups)
            dies_together |= is_stopped_by_systemd(procfs.read(pid, "cgroup"))
            for budget in self._tight:
                is_spared = not dies_together and _clone_dies_first(pid, status, budget)
                each = COPIED_WAITING if is_spared else WIDE_COPIED_WAITING + int(heap * COPIED_WHILE_FREEING)
                self._reserves[budget] = min(writers * each, at_worst)

    def limit_and_room(self) -> tuple[int | None, int]:
        limit = min((budget.limit for budget in self._reserves if budget.cgroup), default=None)
        return limit, min(budget.room() for budget in self._reserves)

    def _shortage(self, for_clone: int, for_leakhunt: int) -> LeakhuntError | None:
        for budget, reserve in self._reserves.items():
            needed = reserve + for_clone + budget.is_shared * for_leakhunt
            if (room := budget.room(needed)) < needed:
                return LeakhuntError(
                    f"Process {self._pid} is within {units.size(max(room, 0))} of {budget}, and a snapshot needs"
                    f" {units.size(needed)} free. leakhunt gave up rather than get it killed.",
                    budget.remedy,
                )
        return None

    def require_for_pinned_pages(self, for_clone: int) -> None:
        """Nothing can end a clone in time while the kernel is still making it."""
        if self._pinned and (shortage := self._shortage(for_clone + self._pinned, 0)):
            raise LeakhuntError(
                f"{shortage.problem} Up to {units.size(self._pinned)} of its memory may be pinned, for io_uring, RDMA"
                " or a GPU, and Linux would copy that at once.",
                shortage.remedy,
            )

    def allows(self, for_clone: int, for_leakhunt: int) -> bool:
        return not self._shortage(for_clone, for_leakhunt)

    def require(self, for_clone: int, for_leakhunt: int) -> None:
        if shortage := self._shortage(for_clone, for_leakhunt):
            raise shortage

    def watch(self, for_leakhunt: int) -> None:
        """Cheap enough to call for every chunk that the clone sends."""
        if time.monotonic() >= self._next_look:
            self.require(0, for_leakhunt)
            self._next_look = time.monotonic() + LOOK_EVERY_SECONDS

    def spare(self) -> int:
        """How much more the target may take before its clone must end."""
        return min(budget.room() - reserve for budget, reserve in self._reserves.items())

    def cut_short(self) -> LeakhuntError:
        budget, room = min(self._tight.items(), key=lambda item: item[1])
        return LeakhuntError(
            f"Process {self._pid} is within {units.size(room)} of {budget}, and each page that it writes to during a"
            " snapshot is copied. The snapshot ended early, most likely to keep it from being killed.",
            f"{budget.remedy} It may also work under less load.",
        )


def is_stopped_by_systemd(cgroup_file: str) -> bool:
    """By default it stops a service, or a scope of `systemd-run`, after any OOM kill in it. Only version 2 tells it."""
    is_unit = re.search(r"^0::.*(\.service|/run-[^/]*\.scope)$", cgroup_file, re.MULTILINE)
    return bool(is_unit) and ":memory:" not in cgroup_file


def _clone_dies_first(pid: int, status: dict[str, str], budget: MemoryLimit) -> bool:
    """The kernel picks by resident size, plus a thousandth of the limit for each point of oom_score_adj.

    The clone must be able to raise its own, which takes a /proc, and a process that has not changed its user. It must
    lead by that alone, as its size falls while it frees its pages.
    """
    is_its_own = os.stat(f"/proc/{pid}/oom_score_adj").st_uid == int(status["Uid"].split()[3])
    if not (is_its_own and os.path.lexists(f"/proc/{pid}/root/proc/self")):
        return False
    lead = (FIRST_TO_BE_KILLED - int(procfs.read(pid, "oom_score_adj"))) * budget.limit // 1000
    return lead > procfs.size_in(status, "VmRSS") + procfs.size_in(status, "VmPTE")


def volunteer_for_oom_killer(pid: int | None = None) -> None:
    """If memory runs out after all, the kernel should end leakhunt or its clone rather than the target."""
    with suppress(OSError):
        Path(f"/proc/{pid or 'self'}/oom_score_adj").write_text(str(FIRST_TO_BE_KILLED))
