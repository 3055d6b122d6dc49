"""A process and its descendants, apart from leakhunt and its clones."""

import os
import time
from contextlib import suppress

import psutil

from leakhunt.capture.arch import require_platform
from leakhunt.capture.linux import procfs
from leakhunt.errors import ProcessGone

POLL_SECONDS = 0.02
# The stub's thread takes a name that starts with the first, and its clone then changes to the second.
THREAD_PREFIX, CLONE_PREFIX = "leakhunt-", "leakhunt="


def is_leakhunt(process: psutil.Process) -> bool:
    return process.pid == os.getpid() or process.name().startswith((CLONE_PREFIX, THREAD_PREFIX))


class Family:
    """A process and its descendants. One that is orphaned stays in it, and one that takes a reused id does not join."""

    def __init__(self, root: int) -> None:
        require_platform()
        self.root = root
        try:
            self._members = [psutil.Process(root)]
        except psutil.NoSuchProcess as error:
            raise ProcessGone(root) from error

    def members(self) -> list[psutil.Process]:
        self._members = [member for member in self._members if self._is_alive(member)]
        known = {member.pid for member in self._members}
        for member in list(self._members):
            with suppress(psutil.Error):
                if member.ppid() not in known:
                    new = [child for child in member.children(recursive=True) if child.pid not in known]
                    self._members += [child for child in new if self._is_alive(child)]
        return self._members

    def running(self) -> list[int]:
        return [member.pid for member in self.members()]

    def wait(self, seconds: float) -> None:
        """Returns early if they have all ended."""
        deadline = time.monotonic() + seconds
        while (left := deadline - time.monotonic()) > 0 and any(map(self._is_alive, self._members)):
            time.sleep(min(left, POLL_SECONDS))

    @staticmethod
    def _is_alive(process: psutil.Process) -> bool:
        try:
            return process.is_running() and procfs.is_running(process.pid) and not is_leakhunt(process)
        except psutil.Error:
            return False
