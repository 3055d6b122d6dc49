"""Opens files as a process would find them: within its root, and with no more than its rights.

Names come from the target, which must not get a more privileged leakhunt to read anything else. The kernel resolves
a symlink under /proc/PID/root against the reader's root, so paths are followed here, one open descriptor at a time.
"""

import errno
import math
import os
import stat
from collections.abc import Callable
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from typing import BinaryIO

from leakhunt.capture.linux import procfs

READ, SEARCH = 4, 1
READS_ANYTHING = 1 << 1 | 1 << 2  # CAP_DAC_OVERRIDE, CAP_DAC_READ_SEARCH
# A loop of symbolic links would otherwise be followed for ever.
STEP_LIMIT = 256

# Opens the very file that a mapping is of, or raises OSError.
OpenFile = Callable[[procfs.Mapping], BinaryIO]


@dataclass(frozen=True)
class FileView:
    root: str
    user: int
    groups: frozenset[int] = frozenset()
    reads_anything: bool = False
    links_made_before: float = math.inf  # seconds since the epoch; a later symlink may have led elsewhere then

    def open(self, path: str, suffix: str = "") -> BinaryIO:
        """Only a regular file, whose real name ends with `suffix`: opening a device or a pipe could have effects."""
        with ExitStack() as stack:
            found, name = self._follow(path, stack)
            if not (stat.S_ISREG(os.fstat(found).st_mode) and name.endswith(suffix)):
                raise OSError(errno.EINVAL, "not the kind of file that was expected", path)
            self._require(found, READ)
            return open(f"/proc/self/fd/{found}", "rb")

    def names_in(self, folder: str) -> list[str]:
        with ExitStack() as stack:
            found, _ = self._follow(folder, stack)
            self._require(found, READ)
            return os.listdir(f"/proc/self/fd/{found}")

    def _follow(self, path: str, stack: ExitStack) -> tuple[int, str]:
        opened: list[int] = []
        stack.callback(_close_all, opened)

        def hold(name: str, flags: int, folder: int | None = None) -> int:
            opened.append(os.open(name, os.O_PATH | flags, dir_fd=folder))
            return opened[-1]

        trail, ahead = [hold(self.root, os.O_DIRECTORY)], path.split("/")
        for _ in range(STEP_LIMIT):
            name = ahead.pop(0)
            self._require(trail[-1], SEARCH)
            if name == "..":
                trail = trail[:-1] or trail
            elif name not in ("", "."):
                trail.append(hold(name, os.O_NOFOLLOW, trail[-1]))
                if stat.S_ISLNK((about := os.fstat(trail[-1])).st_mode):
                    if about.st_ctime > self.links_made_before:
                        raise OSError(errno.ESTALE, "a link on the way to it has changed", path)
                    destination = os.readlink("", dir_fd=trail.pop())
                    ahead[:0] = destination.split("/")
                    trail = trail[:1] if destination.startswith("/") else trail
            if not ahead:
                return trail[-1], name
        raise OSError(errno.ELOOP, os.strerror(errno.ELOOP), path)

    def _require(self, descriptor: int, right: int) -> None:
        if self.reads_anything:
            return
        about = os.fstat(descriptor)
        if about.st_uid == self.user:
            granted = about.st_mode >> 6
        elif _has_access_list(descriptor):  # it may take away what the mode seems to give
            granted = 0
        else:
            granted = about.st_mode >> 3 if about.st_gid in self.groups else about.st_mode
        if not granted & right:
            raise PermissionError(errno.EACCES, "the process itself may not read this")


def _close_all(descriptors: list[int]) -> None:
    for descriptor in descriptors:
        os.close(descriptor)


def _has_access_list(descriptor: int) -> bool:
    with suppress(OSError):
        return bool(os.getxattr(f"/proc/self/fd/{descriptor}", "system.posix_acl_access"))
    return False


def view_of(pid: int) -> FileView:
    status = procfs.status(pid)
    groups = frozenset(map(int, [status["Gid"].split()[3], *status["Groups"].split()]))
    # A capability in another user namespace says nothing about the files of this one.
    is_capable = bool(int(status["CapEff"], 16) & READS_ANYTHING) and procfs.shares_namespace(pid, "user")
    return FileView(f"/proc/{pid}/root", int(status["Uid"].split()[3]), groups, is_capable)


def within_root(pid: int, path: str) -> str:
    """Paths in /proc, such as those of mappings, include the folder that the process was chrooted to."""
    return "/" + os.path.relpath(path, os.readlink(f"/proc/{pid}/root"))


def mapped_files(pid: int) -> OpenFile:
    view = view_of(pid)

    def open_file(mapping: procfs.Mapping) -> BinaryIO:
        file = view.open(within_root(pid, mapping.path))
        if os.fstat(file.fileno()).st_ino != mapping.inode:
            file.close()
            raise OSError(errno.ESTALE, "it has been replaced since it was mapped", mapping.path)
        return file

    return open_file


def local_user(pid: int) -> int | None:
    """The user of a process that sees the same files as leakhunt does."""
    is_local = procfs.shares_namespace(pid, "mnt") and os.path.samefile(f"/proc/{pid}/root", "/")
    return view_of(pid).user if is_local else None
