"""The limits on a process's memory: those of its cgroups, and the machine's."""

import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from leakhunt import units
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.cgroups import NO_LIMIT, Cgroup, cgroups_of

# The files of both versions. Past memory.high a process is not killed, but it is slowed to a crawl.
LIMITS = ("memory.limit_in_bytes", "memory.max", "memory.high")
USAGES = ("memory.usage_in_bytes", "memory.current")
OVERCOMMIT_MODE, NEVER_OVERCOMMIT = Path("/proc/sys/vm/overcommit_memory"), "2"
# The kernel keeps up to 136 MB of CommitLimit from an ordinary process. The rest is for it to go on allocating.
COMMIT_RESERVE = 200 << 20
# Left untouched at all times, so that a process can go on allocating between two looks.
RESERVE = 16_000_000
LOOK_EVERY_SECONDS = 0.005
FIRST_TO_BE_KILLED = 1000


@dataclass(frozen=True)
class MemoryLimit:
    cgroup: Cgroup | None  # None for the machine's memory
    limit: int
    is_shared: bool  # whether it counts both the target's memory and leakhunt's

    def __str__(self) -> str:
        return f"its limit of {units.size(self.limit)}" if self.cgroup else "the machine's memory"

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


def limits_of(pid: int, other: int) -> list[MemoryLimit]:
    """`other` is the process that it may share some with."""
    theirs = {cgroup.identity for cgroup in cgroups_of(other, "memory")}
    found = [MemoryLimit(each, each.least(*LIMITS), each.identity in theirs) for each in cgroups_of(pid, "memory")]
    machine = MemoryLimit(None, psutil.virtual_memory().total, is_shared=True)
    return [*(each for each in found if each.limit < NO_LIMIT), machine]


def limit_and_room(pid: int) -> tuple[int | None, int]:
    """The tightest limit of its cgroups, and how much more it may take under all of its limits."""
    limits = limits_of(pid, os.getpid())
    return min((each.limit for each in limits if each.cgroup), default=None), min(each.room() for each in limits)


def commit_shortage(status: dict[str, str], clones: int) -> int:
    """By how many bytes so many clones or copies would overdraw the machine's CommitLimit, where that is enforced.

    Each is charged for all of the target's private, writable mappings. leakhunt's analysis takes up to as much again
    as the heap.
    """
    if not OVERCOMMIT_MODE.exists() or OVERCOMMIT_MODE.read_text().strip() != NEVER_OVERCOMMIT:
        return 0
    machine = procfs.memory_of_machine()
    each = procfs.size_in(status, "VmData") + procfs.size_in(status, "VmStk")
    needed = clones * each + procfs.size_in(status, "RssAnon") + COMMIT_RESERVE
    return needed - (procfs.size_in(machine, "CommitLimit") - procfs.size_in(machine, "Committed_AS"))


def volunteer_for_oom_killer(pid: int | None = None) -> None:
    """If memory runs out after all, the kernel should end leakhunt, its helper or its clone rather than the target."""
    with suppress(OSError):
        Path(f"/proc/{pid or 'self'}/oom_score_adj").write_text(str(FIRST_TO_BE_KILLED))
