"""A target in trouble gives a right answer or a clear refusal, and carries on as before."""

import os
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import psutil
import pytest
from attaching import (
    CONTROLLED,
    METHODS,
    assert_carries_on,
    assert_sees_markers,
    build_thread_states,
    during,
    markers_in,
    need_root,
    nudge,
    refusal,
    run_leakhunt,
    soak,
    wait_until,
)
from other_tools import missing, program

from leakhunt.capture.clone import stub
from leakhunt.capture.clone.access import reach
from leakhunt.capture.cpython.interpreter import find_interpreter
from leakhunt.capture.linux import procfs
from leakhunt.errors import LeakhuntError


@pytest.mark.parametrize(("limit", "problem"), [(1, "cannot start a thread"), (2, "could not be cloned")])
def test_target_at_its_users_limit_of_processes_is_copied_but_not_cloned(start, limit, problem):
    need_root()
    target = start(program("prlimit"), f"--nproc={limit}", sys.executable, CONTROLLED)
    target.ask(f"become {1_000_000 + target.pid}")
    assert problem in refusal(target.pid, "clone")
    assert_sees_markers(target.pid)
    assert_carries_on(target)


def test_target_out_of_address_space_is_copied_but_not_cloned(start):
    target = start(sys.executable, CONTROLLED)
    resource.prlimit(target.pid, resource.RLIMIT_AS, (psutil.Process(target.pid).memory_info().vms + (9 << 20), -1))
    assert "limit on address space" in refusal(target.pid, "clone")
    assert_sees_markers(target.pid)
    assert_carries_on(target)


def test_target_out_of_descriptors_is_read(start, method):
    target = start(sys.executable, CONTROLLED, "use_up_descriptors")
    assert_sees_markers(target.pid, method)
    assert_carries_on(target)


def test_stopped_target_is_copied_but_not_cloned_and_stays_stopped(start):
    target = start(sys.executable, CONTROLLED)
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: procfs.status(target.pid)["State"].startswith("T"))
    assert f"kill -CONT {target.pid}" in refusal(target.pid, "clone")
    assert assert_sees_markers(target.pid).process.doubt is None
    assert procfs.status(target.pid)["State"].startswith("T")
    os.kill(target.pid, signal.SIGCONT)
    assert_sees_markers(target.pid, "clone")


def test_target_stopped_in_the_middle_of_a_snapshot_stays_stopped(start):
    target = start(sys.executable, CONTROLLED)
    for look in range(12):
        with ThreadPoolExecutor(1) as pool:
            snapshot = pool.submit(assert_sees_markers, target.pid, "clone")
            wait_until(lambda: snapshot.done() or procfs.status(target.pid)["TracerPid"] != "0", look * 1e-4)  # noqa: B023
            os.kill(target.pid, signal.SIGSTOP)
        assert not snapshot.exception() or "is stopped" in str(snapshot.exception())
        wait_until(lambda: procfs.status(target.pid)["State"].startswith("T"))
        os.kill(target.pid, signal.SIGCONT)
        assert target.ask("ping") == "pong"
        soak.wait_until_left_alone(target.pid, hurry=True)
    assert_carries_on(target)


def test_target_in_the_middle_of_a_collection(start, python):
    target = start(python, CONTROLLED)
    assert target.ask("collect_slowly") == "ready"
    assert all(assert_sees_markers(target.pid, method).collector.collecting for method in METHODS)
    assert nudge(target) is True


def test_target_in_the_middle_of_an_import(start, tmp_path):
    (tmp_path / "slow.py").write_text("import os\nos.write(1, b'ready\\n')\nos.read(0, 1)\n")
    target = start(sys.executable, CONTROLLED)
    assert target.ask(f"import_from {tmp_path} slow") == "ready"
    assert_sees_markers(target.pid)
    assert nudge(target) == "slow"


@pytest.mark.parametrize("activity", ["fork_for_ever", "allocate_under_signals"])
def test_restless_target(start, activity, method):
    target = start(sys.executable, CONTROLLED)
    with during(target, activity):
        for _ in range(10):
            assert_sees_markers(target.pid, method)
    assert_carries_on(target)


def test_exiting_target_keeps_its_status(start, python, method):
    target = start(python, CONTROLLED)
    assert target.ask("exit_after 0.1") == "ready"
    with pytest.raises(LeakhuntError, match=r"is not running|is starting or stopping|may be exiting"):
        for _ in range(1000):
            assert_sees_markers(target.pid, method)
    assert target.process.wait() == 7


@pytest.mark.parametrize(
    ("library", "first", "activity"),
    [("gevent", "patch_with_gevent", "idle_in_gevent"), ("uvloop", "ping", "idle_in_asyncio uvloop")],
)
def test_other_event_loops(start, library, first, activity, method):
    if not find_spec(library):
        missing(f"{library} is not installed")
    target = start(sys.executable, CONTROLLED, first)
    with during(target, activity):
        assert_sees_markers(target.pid, method)
    assert_carries_on(target)


def test_target_hunted_twice_at_once(start, method):
    target = start(sys.executable, CONTROLLED)
    with during(target, "spin"), ThreadPoolExecutor(3) as pool:
        other = pool.submit(run_leakhunt, [], "top", "--method", method, "--json", target.pid)
        while not other.done():
            list(pool.map(assert_sees_markers, [target.pid] * 2, [method] * 2))
        assert markers_in(other.result()) == 1000
    assert_carries_on(target)


@pytest.mark.parametrize(("spare_megabytes", "status"), [(400, 3), (2000, 0)])
def test_commit_limit_is_respected_where_the_kernel_enforces_it(start, tmp_path, spare_megabytes, status, method):
    """The mode is the whole machine's, so only leakhunt is shown it, in a mount namespace of its own."""
    need_root()
    target = start(sys.executable, CONTROLLED)
    target.ask("hold 300")
    (tmp_path / "mode").write_text("2\n")
    others = [line for line in Path("/proc/meminfo").read_text().splitlines(True) if not line.startswith("Commit")]
    commit = f"CommitLimit: {(spare_megabytes + 5000) << 10} kB\nCommitted_AS: {5000 << 10} kB\n"
    (tmp_path / "meminfo").write_text("".join(others) + commit)
    script = 'mount --bind $0/mode /proc/sys/vm/overcommit_memory && mount --bind $0/meminfo /proc/meminfo && exec "$@"'
    done = run_leakhunt(
        [program("unshare"), "--mount", "sh", "-c", script, tmp_path], "top", "--method", method, target.pid
    )
    assert (done.returncode, "CommitLimit" in done.stderr) == (status, status == 3)
    assert_carries_on(target)


def test_python_that_shuts_down_just_before_the_stub_starts_is_unharmed(start, python, tmp_path):
    target = start(python, CONTROLLED)
    assert target.ask(f"call {build_thread_states(tmp_path)} linger_at_exit") == 0
    with reach(target.pid) as access:
        interpreter = find_interpreter(target.pid, access.memory)
        assert target.ask("exit_after 0") == target.read() == "ready"
        stub.launch(interpreter, access.lend, "abcdef", 5, None)
    wait_until(lambda: not target.is_alive or psutil.Process(target.pid).num_threads() == 1)
    assert target.is_alive
    target.tell()
    assert target.process.wait() == 7
