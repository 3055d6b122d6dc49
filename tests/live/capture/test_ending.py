"""How a clone ends where memory is tight: so that the OOM killer, if it comes, finds it and not the target."""

import ctypes
import os
import signal
import sys
from contextlib import contextmanager

import psutil
import pytest
from attaching import CONTROLLED, allowing, assert_carries_on, wait_until

from leakhunt.capture.arch import processor
from leakhunt.capture.clone import stub
from leakhunt.capture.clone.access import reach
from leakhunt.capture.cpython.interpreter import find_interpreter
from leakhunt.capture.linux import procfs

CONTINUE, DETACH, SEIZE, STOP_AT_EXIT, EXIT_EVENT, ANY_CHILD = 7, 17, 0x4206, 0x40, 6, 0x40000000
# With no limit on the stack, Linux maps memory upwards, and the heap lies above [vvar].
BOTTOM_UP = ["sh", "-c", 'ulimit -s unlimited; exec "$@"', "sh"]


@contextmanager
def unattended_clone(target, is_tight):
    with reach(target.pid) as access:
        interpreter = find_interpreter(target.pid, access.memory)
        stub.launch(interpreter, access.lend, "abcdef", 60, allowing(interpreter, 10**9) if is_tight else None)
    children = psutil.Process(target.pid).children
    wait_until(lambda: [child.name() for child in children()] == ["leakhunt=abcdef"])
    yield children()[0].pid
    assert_carries_on(target)


def ptrace(request, pid, data=0):
    assert ctypes.CDLL(None).ptrace(*map(ctypes.c_long, (request, pid, 0, data))) == 0


def resident_as_it_exits(clone):
    ptrace(SEIZE, clone, STOP_AT_EXIT)
    os.kill(clone, signal.SIGALRM)
    while (status := os.waitpid(clone, ANY_CHILD)[1]) >> 16 != EXIT_EVENT:
        ptrace(CONTINUE, clone, os.WSTOPSIG(status))
    resident = procfs.size_in(procfs.status(clone), "RssAnon")
    ptrace(DETACH, clone)
    return resident


@pytest.mark.parametrize("layout", [[], BOTTOM_UP], ids=["top_down", "bottom_up"])
@pytest.mark.parametrize("is_tight", [True, False], ids=["tight", "roomy"])
def test_clone_frees_its_pages_before_it_exits_if_memory_is_tight(start, layout, is_tight):
    target = start(*layout, sys.executable, CONTROLLED)
    target.ask("hold 100")
    with unattended_clone(target, is_tight) as clone:
        resident = resident_as_it_exits(clone)
    assert resident < 4 << 20 if is_tight else resident > 100 << 20


def test_clone_offers_itself_to_the_oom_killer(start):
    target = start(sys.executable, CONTROLLED)
    with unattended_clone(target, is_tight=True) as clone:
        assert procfs.read(clone, "oom_score_adj") == "1000\n"
        assert (
            highest_mapping(clone).permissions == "rw-s" or highest_mapping(target.pid).end == processor.END_OF_MEMORY
        )
        os.kill(clone, signal.SIGALRM)
    assert highest_mapping(target.pid).permissions != "rw-s"


def highest_mapping(pid):
    return [each for each in procfs.mappings(pid) if each.path != "[vsyscall]"][-1]
