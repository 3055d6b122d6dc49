"""The target is unharmed, or is refused by name."""

import glob
import os
import select
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from attaching import (
    CONTROLLED,
    LIKE_DOCKER,
    METHODS,
    assert_carries_on,
    assert_sees_markers,
    build_thread_states,
    confined,
    during,
    helper_threads,
    markers_in,
    need_root,
    nudge,
    refusal,
    run_leakhunt,
    wait_until,
)
from harness import LEAKHUNT
from interpreters import version_of
from other_tools import missing, program

from leakhunt.capture.attach import capture, take_snapshot
from leakhunt.capture.clone import borrow, connection
from leakhunt.capture.clone.access import reach
from leakhunt.capture.cpython import gil
from leakhunt.capture.cpython.interpreter import find_interpreter
from leakhunt.capture.linux import procfs


def test_target_carries_on_whatever_it_was_doing(start, python):
    target = start(python, CONTROLLED)
    for activity in ("sleep", "lock", "idle_in_asyncio", "spin", "many_threads"):
        with during(target, activity):
            for method in METHODS:
                assert assert_sees_markers(target.pid, method).process.method == method
    assert_carries_on(target)


def test_nothing_runs_in_the_target(start, python):
    target = start(python, CONTROLLED)
    assert target.ask("watch_everything") == nudge(target) == "ready"
    for method in METHODS:
        with capture(target.pid, for_experiments=True, method=method) as taken:
            assert taken.experiments.unreachable() is not None
    wait_until(lambda: not helper_threads(target.pid))
    assert nudge(target) == {"events": [], "same_stack": True, "blocked": [signal.SIGUSR2]}


def test_vector_registers_rounding_and_errno_are_kept(start, tmp_path, method):
    target = start(sys.executable, CONTROLLED)
    assert target.ask(f"call {build_thread_states(tmp_path)} hold_registers") == "ready"
    assert_sees_markers(target.pid, method)
    assert nudge(target) == 1


def test_timeout_is_not_restarted(start, method):
    """If each snapshot began it again, it would never end."""
    target = start(sys.executable, CONTROLLED)
    assert target.ask("poll_once 1000") == "ready"
    for _ in range(200):
        take_snapshot(target.pid, method=method)
        if select.select([target.process.stdout], [], [], 0)[0]:
            break
    else:
        pytest.fail("the poll did not end")
    assert target.read() == 0


def test_clone_holds_only_its_own_pipes(start):
    target = start(sys.executable, CONTROLLED)
    need_root()  # the clone makes itself unreadable to its user

    def held_by(pid):
        return {os.readlink(link) for link in Path(f"/proc/{pid}/fd").iterdir()}

    with capture(target.pid, method="clone", for_experiments=True):
        (copy,) = psutil.Process(target.pid).children()
        assert len(held_by(copy.pid)) == 2
        assert not held_by(copy.pid) & held_by(target.pid)
        assert procfs.read(copy.pid, "oom_score_adj") == "1000\n"
    assert procfs.read(target.pid, "oom_score_adj") == procfs.read(os.getpid(), "oom_score_adj")


def test_thread_in_a_signal_handler_is_not_borrowed(start, tmp_path, monkeypatch):
    target = start(sys.executable, CONTROLLED)
    assert target.ask(f"call {build_thread_states(tmp_path)} stay_in_handler") == "ready"
    with monkeypatch.context() as patched:
        patched.setattr(borrow, "PATIENCE_SECONDS", 0.5)
        assert "safe to stop" in refusal(target.pid, "clone")
    assert nudge(target) == 1
    assert_sees_markers(target.pid, "clone")


def test_thread_that_keeps_the_gil_is_named_and_no_clone_follows(start, python, monkeypatch):
    monkeypatch.setattr(connection, "GIL_PATIENCE_SECONDS", 0.1)
    target = start(python, CONTROLLED)
    ident, process = target.ask("ident"), psutil.Process(target.pid)
    with during(target, "keep_the_gil"):
        spent = process.cpu_times().user
        wait_until(lambda: process.cpu_times().user > spent + 0.02)
        problem = refusal(target.pid, "clone")
        assert f"threading ident {ident}" in problem and "kept the GIL" in problem
        assert "kept the GIL" in refusal(target.pid, "clone")
        assert helper_threads(target.pid) == []
    # A clone would wait to be found for seconds, and could not be missed.
    assert process.children() == []
    assert_sees_markers(target.pid, "clone")


def test_thread_that_sleeps_with_the_gil_is_not_asked_for_it(start, python, monkeypatch):
    monkeypatch.setattr(gil, "SLEEP_PATIENCE_SECONDS", 0.1)
    target = start(python, CONTROLLED)
    assert target.ask("sleep_with_the_gil") == "ready"
    wait_until(lambda: psutil.Process(target.pid).status() == "sleeping")
    mappings = procfs.mappings(target.pid)
    assert "sleeps without releasing the GIL" in refusal(target.pid, "clone")
    assert procfs.mappings(target.pid) == mappings
    assert nudge(target) == 1
    assert_sees_markers(target.pid, "clone")


def test_fork_from_c_after_a_refusal_inherits_no_request_for_the_gil(start, python, tmp_path, monkeypatch):
    """A child that did would drop the GIL at its first bytecode, and wait for ever for a thread to take it."""
    monkeypatch.setattr(connection, "GIL_PATIENCE_SECONDS", 0.1)
    target = start(python, CONTROLLED)
    target.ask("start_threads 1")  # for leakhunt to borrow
    assert target.ask(f"call_with_the_gil {build_thread_states(tmp_path)} spin_and_fork") == "ready"
    assert "kept the GIL" in refusal(target.pid, "clone")
    assert nudge(target) == 0  # the child's answer; its parent only waits for it
    assert target.ask("ping") == "pong"


@pytest.mark.parametrize("rules", [None, "close_range=absent"], ids=["now", "before_linux_5_9"])
def test_target_can_take_its_port_and_lock_again_at_any_instant(start, tmp_path, rules):
    """On one busy core, a clone that is left to close them in its own time comes too late."""
    if rules:
        need_root()
    on_one_core = [program("taskset"), "-c", min(os.sched_getaffinity(0))]
    start(*on_one_core, sys.executable, "-c", "print('ready', flush=True)\nwhile True: pass")
    limited = [program("prlimit"), "--nofile=1024", *(confined(rules) if rules else [])]
    target = start(*on_one_core, *limited, sys.executable, CONTROLLED)
    with during(target, f"take_port_and_lock_again {tmp_path / 'lock'}"):
        for _ in range(30):
            take_snapshot(target.pid, method="clone")


def test_thousands_of_threads_are_read(start, method):
    target = start(sys.executable, CONTROLLED)
    target.ask("start_threads 8000")
    assert assert_sees_markers(target.pid, method).of_types("threading.Thread").sum() == 8000


def test_clone_waits_for_a_slow_leakhunt_that_has_found_it(start):
    target = start(sys.executable, CONTROLLED)
    with reach(target.pid) as access:
        interpreter = find_interpreter(target.pid, access.memory)
        with connection.cloned(interpreter, access.lend, None) as found:
            # Once it has let go of leakhunt's ends of the pipes, it needs no short alarm to tell that leakhunt is gone.
            wait_until(lambda: len(os.listdir(f"/proc/{found.pid}/fd")) == 2)
    assert_carries_on(target)


@pytest.mark.parametrize("rules", ["silent_fork=kill", "fork_with_shared_descriptors=kill", "close_range=kill"])
def test_process_tries_its_own_filter_before_it_looks_at_itself(start, rules):
    target = start(*confined(rules), sys.executable, CONTROLLED)
    assert "did not let a trial capture through" in target.ask("look_at_itself")
    assert_carries_on(target)


def test_process_looks_at_itself_under_a_filter_like_dockers(start):
    assert start(*confined(LIKE_DOCKER), sys.executable, CONTROLLED).ask("look_at_itself") == "taken"


@pytest.mark.parametrize("action", ["kill", "deny"])
def test_filter_that_forbids_the_clone_is_refused(start, action):
    need_root()
    target = start(*confined(f"silent_fork={action}"), sys.executable, CONTROLLED)
    assert "forbids clone" in refusal(target.pid, "clone")
    assert_carries_on(target)


def test_filter_like_dockers_is_let_through(start, method):
    need_root()
    target = start(*confined(LIKE_DOCKER), sys.executable, CONTROLLED)
    assert_sees_markers(target.pid, method)
    assert_carries_on(target)


def test_unreadable_filter_is_not_taken_for_leakhunts_own(start):
    target = start(*confined("silent_fork=kill"), sys.executable, CONTROLLED)
    done = run_leakhunt(confined(LIKE_DOCKER), "top", "--method", "clone", target.pid)
    assert done.returncode == 3 and "may not read" in " ".join(done.stderr.split())
    assert_carries_on(target)


def top_under_one_filter(rules):
    """Runs a target and leakhunt under the same filter, and checks that the controlled target lives through it."""
    script = f"""
import subprocess, sys
with subprocess.Popen([sys.executable, {str(CONTROLLED)!r}], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:
    target.stdout.readline()
    status = subprocess.call([*{LEAKHUNT!r}, "top", "--method", "clone", "--json", str(target.pid)])
sys.exit(99 if target.returncode else status)"""
    return subprocess.run([*confined(rules), sys.executable, "-c", script], capture_output=True, text=True, timeout=120)


def test_filter_that_leakhunt_is_under_too_is_tried_first():
    assert markers_in(top_under_one_filter(LIKE_DOCKER)) == 1000
    done = top_under_one_filter("silent_fork=kill")
    assert done.returncode == 3 and "trial capture" in " ".join(done.stderr.split())


@pytest.mark.parametrize("rule", ["getrusage=kill", "getrusage=deny", "kill=kill", "kill=deny", "madvise=deny"])
def test_filter_that_forbids_what_only_tight_memory_needs_is_refused(start, rule):
    done = top_under_one_filter(rule)
    assert done.returncode == 3 and "trial capture" in " ".join(done.stderr.split())
    need_root()
    assert f"forbids {rule.partition('=')[0]}" in refusal(
        start(*confined(rule), sys.executable, CONTROLLED).pid, "clone"
    )


def test_clone_that_cannot_close_descriptors_writes_to_none(start, tmp_path):
    need_root()
    log = tmp_path / "log"
    with_log = ["sh", "-c", 'exec "$@" 3>"$0"', log]
    target = start(*with_log, *confined("close_range=absent,getrlimit=deny"), sys.executable, CONTROLLED)
    assert "could not be cloned" in refusal(target.pid, "clone")
    assert_carries_on(target)
    assert log.read_bytes() == b""


def test_old_interpreter_is_refused(start):
    found = [shutil.which("python3.8"), *glob.glob(os.path.expanduser("~/.pyenv/versions/3.8.*/bin/python"))]
    old = next((each for each in found if each and version_of(each)), None) or missing("no Python 3.8 was found")
    target = start(old, CONTROLLED)
    assert f"runs CPython {version_of(old)}" in refusal(target.pid)
    assert_carries_on(target)


def test_subinterpreters_are_refused(start, python):
    target = start(python, CONTROLLED, "make_subinterpreter")
    assert "has subinterpreters" in refusal(target.pid)
    assert_carries_on(target)


def test_other_programs_and_threads_are_refused(start):
    assert "is not CPython" in refusal(start("sh", "-c", "echo ready; read line").pid)
    target = start(sys.executable, CONTROLLED, "leak")
    assert f"its process, {target.pid}" in refusal(max(set(procfs.threads(target.pid, "comm")) - {target.pid}))
