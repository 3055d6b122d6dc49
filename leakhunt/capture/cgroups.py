"""Finds and reads the cgroups of a process, of version 1 or 2."""

import os
from dataclasses import dataclass
from pathlib import PurePath

from leakhunt.capture import procfs
from leakhunt.capture.rooted import View

FILE_LIMIT = 1 << 16
NO_LIMIT = 2**60


@dataclass(frozen=True)
class Cgroup:
    view: View
    folder: PurePath

    def words(self, name: str) -> list[bytes]:
        """Empty if it has no such file, as one of the other version does not."""
        try:
            with self.view.open(str(self.folder / name)) as file:
                return file.read(FILE_LIMIT).split()
        except (FileNotFoundError, PermissionError):
            return []

    def least(self, *names: str, default: int = NO_LIMIT) -> int:
        return min((int(word) for name in names for word in self.words(name) if word.isdigit()), default=default)

    @property
    def identity(self) -> int:
        """The same through every mount."""
        return os.stat(f"{self.view.root}{self.folder}").st_ino


def cgroups_of(pid: int, controller: str) -> list[Cgroup]:
    """Its own and their ancestors, as far as they can be seen."""
    lines = [line.split(":", 2) for line in procfs.read(pid, "cgroup").splitlines()]
    in_version_1 = [path for _, controllers, path in lines if controller in controllers.split(",")]
    for path in in_version_1 or [path for _, controllers, path in lines if not controllers]:
        # From another container its cgroup is out of sight, but it has its own mounted.
        for viewer in (os.getpid(), pid):
            if folders := _folders(viewer, PurePath(path), controller if in_version_1 else None):
                view = View(f"/proc/{viewer}/root", os.geteuid(), reads_anything=True)
                return [Cgroup(view, folder) for folder in folders]
    return []


def _folders(viewer: int, path: PurePath, controller: str | None) -> list[PurePath]:
    # A later mount may hide an earlier one.
    for line in reversed(procfs.read(viewer, "mountinfo").splitlines()):
        mount, _, source = line.partition(" - ")
        (root, point), (kind, *_, options) = mount.split()[3:5], source.split()
        is_it = kind == "cgroup" and controller in options.split(",") if controller else kind == "cgroup2"
        if is_it and path.is_relative_to(root):
            inside = path.relative_to(root)
            if ".." not in inside.parts and os.path.isdir(f"/proc/{viewer}/root{point}/{inside}"):
                return [PurePath(point, folder) for folder in (inside, *inside.parents)]
    return []
