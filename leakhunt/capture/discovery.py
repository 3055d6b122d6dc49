"""Finding Python processes."""

import os
import re
import time
from contextlib import suppress

import psutil

from leakhunt.capture.arch import require_platform
from leakhunt.capture.clone.access import reach, traced_memory
from leakhunt.capture.cpython.interpreter import find_interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.processes import POLL_SECONDS, Family, is_leakhunt
from leakhunt.errors import LeakhuntError, NotPermitted, NotPython, ProcessGone
from leakhunt.heap.listed import ListedProcess

LISTENER_START_SECONDS = 5


def python_processes() -> list[ListedProcess]:
    """Largest first."""
    require_platform()
    found = []
    for process in psutil.process_iter():
        with suppress(psutil.Error, NotPython, ProcessGone):
            if not is_leakhunt(process):
                found.append(_list(process))
    return sorted(found, key=lambda listed: -listed.rss)


def _list(process: psutil.Process) -> ListedProcess:
    version = reason = None
    try:
        with procfs.explaining_failures(process.pid), traced_memory(process.pid) as memory:
            if memory:
                version = find_interpreter(process.pid, memory).version
                procfs.require_untraced(process.pid)
            else:
                with reach(process.pid) as access:
                    version = find_interpreter(process.pid, access.memory).version
    except (NotPython, ProcessGone):
        raise
    except LeakhuntError as error:
        # Another user's process can be told only by its name.
        if isinstance(error, NotPermitted) and "python" not in "".join(process.cmdline()[:1]).lower():
            raise NotPython("", "") from error
        reason = str(error)
    rss = process.memory_info().rss
    return ListedProcess(
        process.pid, process.ppid(), process.username(), version, rss, _program(process), not reason, reason
    )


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


def require_python(family: Family) -> None:
    """Raises an error unless one of them is a Python that leakhunt may read."""
    errors: list[LeakhuntError] = []
    for pid in family.running():
        try:
            with procfs.explaining_failures(pid), reach(pid) as access:
                find_interpreter(pid, access.memory)
            return
        except LeakhuntError as error:
            errors.append(error)
    refusals = [error for error in errors if not isinstance(error, (NotPython, ProcessGone))]
    raise next(iter(refusals + errors), ProcessGone(family.root))


def wait_for_python(family: Family) -> None:
    """A launcher such as a shell script may take its time to start Python, and that to start listening."""
    refused_since = None
    while family.running():
        try:
            return require_python(family)
        except (NotPython, ProcessGone):
            pass
        except NotPermitted:
            refused_since = refused_since or time.monotonic()
            if time.monotonic() - refused_since > LISTENER_START_SECONDS:
                raise
        time.sleep(POLL_SECONDS)
