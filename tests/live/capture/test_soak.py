"""Killing leakhunt at any instant leaves the target running."""

import json
import os
import signal
import subprocess
import sys

import pytest
from attaching import CONTROLLED, SOAK, assert_carries_on, build_thread_states, during, nudge, soak, wait_until

from leakhunt.capture.arch.x86_64 import SYSTEM_CALLS
from leakhunt.capture.linux import procfs


def test_short_soak(method):
    counts = ["--snapshots=10", "--kills=20", "--suspensions=8", f"--method={method}"]
    done = subprocess.run([sys.executable, SOAK, *counts], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    results = list(map(json.loads, done.stdout.splitlines()))
    assert [result["service"] for result in results] == ["threaded", "asyncio"]
    assert all(result["kills_under_ptrace"] >= 5 and result["requests"] for result in results)
    assert sum(result["suspensions_under_ptrace"] for result in results) >= 2


@pytest.mark.parametrize("has_stub", [False, True])
def test_thread_is_whole_after_a_kill_at_each_ptrace_request(start, tmp_path, has_stub):
    """Without the stub, the first requests are those of the call that maps it."""
    library, target = build_thread_states(tmp_path), start(sys.executable, CONTROLLED)
    measured = target if has_stub else start(sys.executable, CONTROLLED)
    requests = min(soak.requests_in_a_snapshot(measured.pid, "clone") for _ in range(3))
    for count in range(1, requests + 1):
        assert target.ask(f"call {library} hold_registers") == "ready"
        wait_until(lambda: procfs.read(target.pid, "syscall").split()[0] == str(SYSTEM_CALLS["poll"]))
        assert soak.kill_a_leakhunt(target.pid, "clone", after_requests=count) or count == requests
        soak.wait_until_left_alone(target.pid, hurry=True)
        assert nudge(target) == 1, f"killed after request {count}"
    assert_carries_on(target)


def test_running_thread_is_whole_after_a_kill_at_each_ptrace_request_of_a_copy(start):
    target = start(sys.executable, CONTROLLED)
    with during(target, "spin"):
        for count in range(1, 7):
            soak.kill_a_leakhunt(target.pid, "copy", after_requests=count)
    assert_carries_on(target)


def test_ctrl_z_takes_effect_once_the_target_has_been_let_go(start):
    target = start(sys.executable, CONTROLLED)
    script = f"""
import os, signal
from leakhunt.capture.attach import take_snapshot
from leakhunt.capture.copy import live

judge, pressed = live.judge, []
def press_and_judge(*arguments):
    if not pressed:
        pressed.append(os.kill(os.getpid(), signal.SIGTSTP))
    return judge(*arguments)
live.judge = press_and_judge
os.setpgid(0, 0)  # the kernel would not suspend an orphaned group
take_snapshot({target.pid}, method="copy")"""
    with during(target, "spin"), subprocess.Popen([sys.executable, "-c", script]) as hunter:
        assert os.WSTOPSIG(os.waitpid(hunter.pid, os.WUNTRACED)[1]) == signal.SIGTSTP
        tracer = procfs.status(target.pid)["TracerPid"]
        hunter.send_signal(signal.SIGCONT)
    assert (tracer, hunter.returncode) == ("0", 0)
