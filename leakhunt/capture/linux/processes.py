"""Finding Python processes."""

import os
import re
import time
from contextlib import suppress
from dataclasses import dataclass

import psutil

from leakhunt.capture.attach import check_platform
from leakhunt.capture.clone.access import reach
from leakhunt.capture.clone.connection import CLONE_PREFIX, THREAD_PREFIX
from leakhunt.capture.cpython.interpreter import find_interpreter
from leakhunt.capture.linux import procfs
from leakhunt.errors import LeakhuntError, NotPermitted, NotPython, ProcessGone

POLL_SECONDS = 0.02
LISTENER_START_SECONDS = 5


@dataclass(frozen=True)
class Listed:
    pid: int
    parent: int
    user: str
    python: str | None
    rss: int
    program: str
    attachable: bool
    reason: str | None


def python_processes() -> list[Listed]:
    """Largest first."""
    check_platform()
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, NotPython, ProcessGone):
            if not _is_leakhunt(process):
                found.append(_list(process))
    return sorted(found, key=lambda listed: -listed.rss)


def _list(process: psutil.Process) -> Listed:
    version = reason = None
    try:
        with procfs.explaining_failures(process.pid), reach(process.pid) as access:
            version = find_interpreter(process.pid, access.memory).version
            access.check(process.pid)
    except (NotPython, ProcessGone):
        raise
    except LeakhuntError as error:
        # Another user's process can be told only by its name.
        if isinstance(error, NotPermitted) and "python" not in "".join(process.cmdline()[:1]).lower():
            raise NotPython("", "") from error
        reason = str(error)
    rss = process.memory_info().rss
    return Listed(process.pid, process.ppid(), process.username(), version, rss, _program(process), not reason, reason)


def _program(process: psutil.Process) -> str:
    """The script or the module. Its arguments may hold secrets."""
    words = process.cmdline()
    rest = iter(words[1:] if words and re.match(r"(?i)python[\d.]*t?$", os.path.basename(words[0])) else ())
    for word in rest:
        if word in ("-W", "-X"):
            next(rest, None)
        elif short := re.match(r"-[bBdEiIOPqsSuvx]*([cm])(.*)", word, re.DOTALL):
            return f"-m {short[2] or next(rest, '')}" if short[1] == "m" else "-c"
        elif word == "-" or not word.startswith("-"):
            return os.path.basename(word)
    return process.name()


def _is_leakhunt(process: psutil.Process) -> bool:
    return process.pid == os.getpid() or process.name().startswith((CLONE_PREFIX, THREAD_PREFIX))


class Family:
    """A process and its descendants. One that is orphaned stays in it, and one that takes a reused id does not join."""

    def __init__(self, root: int) -> None:
        check_platform()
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

    def wait_for_python(self) -> None:
        """A launcher such as a shell script may take its time to start Python, and that to start listening."""
        refused_since = None
        while pids := self.running():
            for pid in pids:
                try:
                    with procfs.explaining_failures(pid), reach(pid) as access:
                        find_interpreter(pid, access.memory)
                    return
                except (NotPython, ProcessGone):
                    continue
                except NotPermitted:
                    refused_since = refused_since or time.monotonic()
                    if time.monotonic() - refused_since > LISTENER_START_SECONDS:
                        raise
            time.sleep(POLL_SECONDS)

    @staticmethod
    def _is_alive(process: psutil.Process) -> bool:
        try:
            return process.is_running() and procfs.is_running(process.pid) and not _is_leakhunt(process)
        except psutil.Error:
            return False
