"""A process that is turning into Python, or out of it, is not yet readable. That is no fault."""

import sys
from contextlib import closing

import pytest

from leakhunt.capture.cpython.interpreter import find_interpreter
from leakhunt.capture.linux.procfs import Memory
from leakhunt.errors import NotStarted

READY = "print('ready', flush=True); input()"


def test_a_process_that_calls_exec_as_it_is_read_is_starting(start):
    again = f"import os, sys; {READY}; os.execv(sys.executable, [sys.executable, '-c', {READY!r}])"
    target = start(sys.executable, "-c", again)
    with closing(Memory.of(target.pid)) as memory:
        assert find_interpreter(target.pid, memory).pid == target.pid
        assert target.ask() == "ready"
        with pytest.raises(NotStarted):
            find_interpreter(target.pid, memory)
