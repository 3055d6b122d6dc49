"""Waits until a program that has just started is done with its imports."""

import time
from contextlib import suppress

from leakhunt.capture.clone.access import reach
from leakhunt.capture.cpython.interpreter import find_interpreter
from leakhunt.capture.linux.processes import Family
from leakhunt.errors import LeakhuntError

LOOKS_PER_QUIET_TIME = 5


def wait_for_imports(family: Family, quiet_seconds: float, at_most: float) -> None:
    """Until no process has had a new module for `quiet_seconds`. One that loads modules for ever gets `at_most`."""
    began = changed = time.monotonic()
    most = 0
    while (now := time.monotonic()) < min(changed + quiet_seconds, began + at_most) and (pids := family.running()):
        if (count := max(map(_module_count, pids))) > most:
            most, changed = count, now
        family.wait(quiet_seconds / LOOKS_PER_QUIET_TIME)


def _module_count(pid: int) -> int:
    with suppress(OSError, LeakhuntError), reach(pid) as access:
        interpreter = find_interpreter(pid, access.memory)
        modules = access.memory.word(interpreter.state + interpreter.layout["interpreter_modules"])
        return access.memory.word(modules + interpreter.layout["dict_used"])
    return 0
