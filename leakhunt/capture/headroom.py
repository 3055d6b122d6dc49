"""How much more memory the target may use before the OOM killer comes. Its clone is charged to the same limits.

While the clone lives, each page that the target writes to is copied, at worst all of them. Where there is no room for
that, a thread watches and kills the clone in time. If it is late, the kernel must pick the clone and nothing else.
"""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from leakhunt import units
from leakhunt.capture import procfs
from leakhunt.capture.cgroups import NO_LIMIT, Cgroup, cgroups_of
from leakhunt.errors import LeakhuntError

# Left untouched at all times, so that the target can go on allocating between two looks.
RESERVE = 16_000_000
# The same where the OOM killer might not stop at the clone, so that the watching thread must never be late.
WIDE_RESERVE = 256_000_000
LOOK_EVERY_SECONDS = 0.005
GUARD_EVERY_SECONDS = 0.001
FIRST_TO_BE_KILLED = 1000

# The files of both versions. Past memory.high the target is not killed, but it is slowed to a crawl.
LIMITS = ("memory.limit_in_bytes", "memory.max", "memory.high")
USAGES = ("memory.usage_in_bytes", "memory.current")


@dataclass(frozen=True)
class Budget:
    cgroup: Cgroup | None  # None for the machine's memory
    limit: int
    is_shared: bool  # whether leakhunt's own memory counts against it too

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
        budgets = [Budget(cgroup, cgroup.least(*LIMITS), cgroup.identity in ours) for cgroup in cgroups]
        budgets = [budget for budget in budgets if budget.limit < NO_LIMIT]
        budgets.append(Budget(None, psutil.virtual_memory().total, is_shared=True))
        at_worst = 2 * RESERVE + procfs.size_in(status, "RssAnon") + procfs.size_in(status, "VmPTE")
        tight = [budget for budget in budgets if budget.room(at_worst) < at_worst]
        dies_together = any(cgroup.least("memory.oom.group", default=0) for cgroup in cgroups)
        self.is_tight = bool(tight)
        self._reserves = dict.fromkeys(budgets, RESERVE) | {
            budget: min(WIDE_RESERVE, at_worst)
            for budget in tight
            if dies_together or not _clone_dies_first(pid, status, budget)
        }

    def limit_and_room(self) -> tuple[int | None, int]:
        limit = min((budget.limit for budget in self._reserves if budget.cgroup), default=None)
        return limit, min(budget.room() for budget in self._reserves)

    def _shortage(self, for_clone: int, for_leakhunt: int) -> LeakhuntError | None:
        for budget, reserve in self._reserves.items():
            needed = reserve + for_clone + budget.is_shared * for_leakhunt
            if (room := budget.room(needed)) < needed:
                limit = f"its limit of {units.size(budget.limit)}" if budget.cgroup else "the machine's memory"
                elsewhere = ", or run leakhunt from outside its container" if budget.is_shared and budget.cgroup else ""
                return LeakhuntError(
                    f"Process {self._pid} is within {units.size(max(room, 0))} of {limit}, and a snapshot needs"
                    f" {units.size(needed)} free. leakhunt gave up rather than get it killed.",
                    f"Make more memory available to it{elsewhere}.",
                )
        return None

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

    @contextmanager
    def guarding(self, kill_clone: Callable[[], None]) -> Iterator[None]:
        """Watches whatever the block is busy with, and reports a shortage in place of the failure that it causes."""
        done, shortages = threading.Event(), []

        def guard() -> None:
            with suppress(OSError):  # the target has ended, and its cgroup with it
                while self.is_tight and not done.is_set():
                    if shortage := self._shortage(0, 0):
                        shortages.append(shortage)
                        return kill_clone()
                    done.wait(GUARD_EVERY_SECONDS)

        thread = threading.Thread(target=guard)
        thread.start()
        try:
            yield
        except Exception as error:
            if shortages:
                raise shortages[0] from error
            if self.is_tight and isinstance(error, EOFError | OSError):
                raise LeakhuntError(
                    f"The clone of process {self._pid} ended early, most likely for lack of memory.",
                    "Make more memory available to the process.",
                ) from error
            raise
        finally:
            done.set()
            thread.join()


def _clone_dies_first(pid: int, status: dict[str, str], budget: Budget) -> bool:
    """The kernel picks by resident size, plus a thousandth of the limit for each point of oom_score_adj.

    The clone must be able to raise its own, which takes a /proc, and a process that has not changed its user.
    """
    is_its_own = os.stat(f"/proc/{pid}/oom_score_adj").st_uid == int(status["Uid"].split()[3])
    if not (is_its_own and os.path.lexists(f"/proc/{pid}/root/proc/self")):
        return False
    lead = (FIRST_TO_BE_KILLED - int(procfs.read(pid, "oom_score_adj"))) * budget.limit // 1000
    return lead > procfs.size_in(status, "RssFile") + procfs.size_in(status, "RssShmem") + budget.room()


def volunteer_for_oom_killer(pid: int | None = None) -> None:
    """If memory runs out after all, the kernel should end leakhunt or its clone rather than the target."""
    with suppress(OSError):
        Path(f"/proc/{pid or 'self'}/oom_score_adj").write_text(str(FIRST_TO_BE_KILLED))
