"""How much more memory the target may use before the OOM killer comes. Its clone is charged to the same limits."""

import os
import time
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil

from leakhunt import units
from leakhunt.capture import procfs
from leakhunt.errors import LeakhuntError

# Left untouched at all times, so that the target can go on allocating between two looks.
RESERVE = 16_000_000
LOOK_EVERY_SECONDS = 0.005
NO_LIMIT = 2**60


@dataclass(frozen=True)
class Files:
    limits: tuple[str, ...]
    usage: str
    reclaimable: tuple[str, ...]


# Past memory.high the target is not killed, but it is slowed to a crawl.
VERSION_2 = Files(("memory.max", "memory.high"), "memory.current", ("inactive_file", "active_file"))
VERSION_1 = Files(("memory.limit_in_bytes",), "memory.usage_in_bytes", ("total_inactive_file", "total_active_file"))


@dataclass(frozen=True)
class Cgroup:
    folder: Path
    files: Files
    limit: int

    def room(self) -> int:
        statistics = dict(line.split() for line in (self.folder / "memory.stat").read_text().splitlines())
        reclaimable = sum(int(statistics.get(name, 0)) for name in self.files.reclaimable)
        return self.limit - int((self.folder / self.files.usage).read_text()) + reclaimable

    @property
    def identity(self) -> int:
        """The same through every mount."""
        return self.folder.stat().st_ino


@dataclass(frozen=True)
class Room:
    bytes: int
    limit: int | None  # None for the machine's memory
    is_shared: bool  # whether leakhunt's own memory counts against it too

    def needed(self, for_clone: int, for_leakhunt: int) -> int:
        return RESERVE + for_clone + self.is_shared * for_leakhunt


class Headroom:
    def __init__(self, pid: int) -> None:
        self._pid = pid
        ours = {cgroup.identity for cgroup in limiting_cgroups(os.getpid())}
        self._cgroups = [(cgroup, cgroup.identity in ours) for cgroup in limiting_cgroups(pid)]
        self._next_look = 0.0

    def _rooms(self) -> list[Room]:
        rooms = [Room(cgroup.room(), cgroup.limit, shared) for cgroup, shared in self._cgroups]
        return [*rooms, Room(psutil.virtual_memory().available, None, is_shared=True)]

    def limit_and_room(self) -> tuple[int | None, int]:
        return min((cgroup.limit for cgroup, _ in self._cgroups), default=None), min(
            room.bytes for room in self._rooms()
        )

    def allows(self, for_clone: int, for_leakhunt: int) -> bool:
        return all(room.bytes >= room.needed(for_clone, for_leakhunt) for room in self._rooms())

    def require(self, for_clone: int, for_leakhunt: int) -> None:
        for room in self._rooms():
            if room.bytes < (needed := room.needed(for_clone, for_leakhunt)):
                limit = f"its limit of {units.size(room.limit)}" if room.limit else "the machine's memory"
                elsewhere = ", or run leakhunt from outside its container" if room.is_shared and room.limit else ""
                raise LeakhuntError(
                    f"Process {self._pid} is within {units.size(max(room.bytes, 0))} of {limit}, and a snapshot needs"
                    f" {units.size(needed)} more. leakhunt gave up rather than get it killed.",
                    f"Make more memory available to it{elsewhere}.",
                )

    def watch(self, for_leakhunt: int) -> None:
        """Cheap enough to call for every chunk that the clone sends."""
        if time.monotonic() >= self._next_look:
            self.require(0, for_leakhunt)
            self._next_look = time.monotonic() + LOOK_EVERY_SECONDS


def limiting_cgroups(pid: int) -> list[Cgroup]:
    """The cgroups of a process, and their ancestors, that have a memory limit."""
    found = []
    for line in procfs.read(pid, "cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if controllers and "memory" not in controllers.split(","):
            continue
        files = VERSION_1 if controllers else VERSION_2
        for folder in _folders(pid, path, files):
            texts = [(folder / name).read_text().strip() for name in files.limits if (folder / name).exists()]
            if (limit := min((int(text) for text in texts if text.isdigit()), default=NO_LIMIT)) < NO_LIMIT:
                found.append(Cgroup(folder, files, limit))
    return found


def _folders(pid: int, path: str, files: Files) -> list[Path]:
    for line in procfs.read(os.getpid(), "mountinfo").splitlines():
        mount, _, source = line.partition(" - ")
        (root, point), (kind, *_, options) = mount.split()[3:5], source.split()
        is_it = kind == "cgroup2" if files is VERSION_2 else kind == "cgroup" and "memory" in options.split(",")
        if is_it and Path(path).is_relative_to(root) and ".." not in Path(path).parts:
            inside = Path(path).relative_to(root)
            return [Path(point, folder) for folder in (inside, *inside.parents)]
    # From another container its cgroup is out of sight, but it has its own mounted.
    return [Path(f"/proc/{pid}/root/sys/fs/cgroup", "" if files is VERSION_2 else "memory")]


def volunteer_for_oom_killer() -> None:
    """If memory runs out after all, the kernel should end leakhunt rather than the target."""
    with suppress(OSError):
        Path("/proc/self/oom_score_adj").write_text("1000")
