"""Finds and reads the cgroups of a process, of version 1 or 2."""

import glob
import os
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path, PurePath

from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.target_files import FileView
from leakhunt.errors import LeakhuntError

FILE_LIMIT = 1 << 16
# Version 1 of cgroups reports no limit as a number near 2**63, so anything from here up counts as none.
NO_LIMIT = 2**60


@dataclass(frozen=True)
class Cgroup:
    view: FileView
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
    """Its own and their ancestors, as far as they can be seen. With no controller named, those of version 2."""
    lines = [line.split(":", 2) for line in procfs.read(pid, "cgroup").splitlines()]
    in_version_1 = [path for _, controllers, path in lines if controller in controllers.split(",")]
    for path in in_version_1 or [path for _, controllers, path in lines if not controllers]:
        # From another container its cgroup is out of sight, but it has its own mounted.
        for viewer in (os.getpid(), pid):
            if folders := _folders(pid, viewer, PurePath(path), controller if in_version_1 else None):
                view = FileView(f"/proc/{viewer}/root", os.geteuid(), reads_anything=True)
                return [Cgroup(view, folder) for folder in folders]
    return []


def is_frozen(pid: int) -> bool:
    in_version_1 = any({b"FREEZING", b"FROZEN"} & {*each.words("freezer.state")} for each in cgroups_of(pid, "freezer"))
    return in_version_1 or any(each.least("cgroup.freeze", default=0) for each in cgroups_of(pid, ""))


def require_thawed(pid: int) -> None:
    """Version 2 lets ptrace stop a frozen thread, which would then make leakhunt's call whenever it is thawed."""
    if is_frozen(pid):
        raise LeakhuntError(f"Process {pid} is frozen, as by `docker pause`.", "Try again when it runs.")


def _folders(pid: int, viewer: int, path: PurePath, controller: str | None) -> list[PurePath]:
    # A later mount may hide an earlier one.
    for line in reversed(procfs.read(viewer, "mountinfo").splitlines()):
        mount, _, source = line.partition(" - ")
        (root, point), (kind, *_, options) = mount.split()[3:5], source.split()
        is_it = kind == "cgroup" and controller in options.split(",") if controller else kind == "cgroup2"
        if is_it and (inside := _place(pid, Path(f"/proc/{viewer}/root{point}"), PurePath(root), path)):
            return [PurePath(point, folder) for folder in (inside, *inside.parents)]
    return []


def _place(pid: int, mount: Path, root: PurePath, path: PurePath) -> PurePath | None:
    """Where a cgroup is within a mount. `root` and `path` both start from leakhunt's cgroup namespace."""
    if path.is_relative_to(root) and ".." not in (inside := path.relative_to(root)).parts:
        return inside if os.path.isdir(mount / inside) else None
    # A mount from outside the namespace begins some levels above it, and the kernel does not name those.
    hidden = root.parts.count("..") - path.parts.count("..")
    if root.name == ".." and hidden > 0:
        names = [glob.escape(name) for name in path.parts[1:] if name != ".."]
        for members in glob.iglob(os.path.join(mount, *["*"] * hidden, *names, "cgroup.procs")):
            with suppress(OSError):  # other cgroups come and go
                if str(pid) in Path(members).read_text().split():
                    return Path(members).parent.relative_to(mount)
    return None
