"""Killing leakhunt at any instant leaves the target running."""

import json
import subprocess
import sys

import pytest
from attaching import CONTROLLED, SOAK, assert_carries_on, build_thread_states, nudge, soak, wait_until

from leakhunt.capture.arch.x86_64 import SYSTEM_CALLS
from leakhunt.capture.linux import procfs


def test_short_soak():
    done = subprocess.run([sys.executable, SOAK, "--snapshots", "10", "--kills", "20"], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    results = list(map(json.loads, done.stdout.splitlines()))
    assert [result["service"] for result in results] == ["threaded", "asyncio"]
    assert all(result["kills_under_ptrace"] >= 5 and result["requests"] for result in results)


@pytest.mark.parametrize("has_stub", [False, True])
def test_thread_is_whole_after_a_kill_at_each_ptrace_request(start, tmp_path, has_stub):
    """Without the stub, the first requests are those of the call that maps it."""
    library, target = build_thread_states(tmp_path), start(sys.executable, CONTROLLED)
    measured = target if has_stub else start(sys.executable, CONTROLLED)
    requests = min(soak.requests_in_a_snapshot(measured.pid) for _ in range(3))
    for count in range(1, requests + 1):
        assert target.ask(f"call {library} hold_registers") == "ready"
        wait_until(lambda: procfs.read(target.pid, "syscall").split()[0] == str(SYSTEM_CALLS["poll"]))
        assert soak.kill_a_leakhunt(target.pid, after_requests=count) or count == requests
        soak.wait_until_left_alone(target.pid, hurry=True)
        assert nudge(target) == 1, f"killed after request {count}"
    assert_carries_on(target)
