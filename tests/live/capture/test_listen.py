"""With ptrace denied: here, a seccomp filter kills leakhunt if it so much as tries."""

import json
import os
import socket
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest
from attaching import (
    CONTROLLED,
    assert_carries_on,
    assert_sees_markers,
    confined,
    during,
    helper_threads,
    markers_in,
    need_root,
    run_leakhunt,
    wait_until,
)
from harness import QUICKLY
from interpreters import INTERPRETERS
from other_tools import missing

import leakhunt
from leakhunt import listener
from leakhunt.capture.clone import access

NO_PTRACE = confined("ptrace=kill")
USER = 54321


def top(pid):
    return run_leakhunt(NO_PTRACE, "top", "--json", pid)


def address_of(pid):
    return listener.address(os.stat("/proc/self/ns/pid").st_ino, pid)


def test_process_that_does_not_listen_is_refused_with_the_remedy(start):
    done = top(start(sys.executable, CONTROLLED).pid)
    assert done.returncode == 3
    assert "Not permitted" in done.stderr and "leakhunt.listen()" in done.stderr


def test_every_interpreter_can_listen(start, python):
    environment = os.environ | {"PYTHONPATH": str(Path(leakhunt.__file__).parent.parent)}
    target = start(python, CONTROLLED, env=environment)
    assert target.ask("listen") == target.ask("listen") == ["leakhunt", "leakhunt.listener"]
    descriptors = sorted(os.listdir(f"/proc/{target.pid}/fd"))
    with access.reach(target.pid) as reached:
        assert reached.lend is not access.with_borrowed_thread
    with during(target, "spin"):
        assert_sees_markers(target.pid, "clone")
    assert_carries_on(target)
    wait_until(lambda: sorted(os.listdir(f"/proc/{target.pid}/fd")) == descriptors)
    target.process.stdin.close()
    assert target.process.wait() == 0


def test_hunt_reaches_a_listener_and_its_fork(start):
    target = start(sys.executable, CONTROLLED, "listen")
    child = target.ask("fork")
    target.ask("leak")
    done = run_leakhunt(NO_PTRACE, "hunt", "--json", target.pid, *QUICKLY)
    assert done.returncode == 1, done.stderr
    document = json.loads(done.stdout)
    assert {snapshot["pid"] for snapshot in document["snapshots"]} == {target.pid, child}
    assert [(each["pid"], each["path"]) for each in document["findings"]] == [(target.pid, "__main__.kept[*]")]
    listed = {each["pid"]: each for each in json.loads(run_leakhunt(NO_PTRACE, "ps", "--json").stdout)["processes"]}
    assert listed[child]["attachable"]


@pytest.mark.parametrize("order", [("patch_with_gevent", "listen"), ("listen", "patch_with_gevent")], ids="-".join)
def test_listening_under_gevent(start, order):
    if not find_spec("gevent"):
        missing("gevent is not installed")
    target = start(sys.executable, CONTROLLED, *order)
    with during(target, "idle_in_gevent"):
        assert markers_in(top(target.pid)) == 1000


def test_run_makes_a_program_listen_and_keeps_its_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("import sys; print('customized', file=sys.stderr)")
    oldest = min(INTERPRETERS, key=lambda version: int(version.split(".")[1]))
    script = 'sleep 100 | "$0" "$1" leak'
    command = ["run", "--json", *QUICKLY, "--", "sh", "-c", script, INTERPRETERS[oldest], CONTROLLED]
    done = run_leakhunt(NO_PTRACE, *command, env=os.environ | {"PYTHONPATH": str(tmp_path)})
    assert done.returncode == 1, done.stderr
    assert [each["path"] for each in json.loads(done.stdout)["findings"]] == ["__main__.kept[*]"]
    assert done.stderr.count("customized") == 3  # the filter's launcher, leakhunt and the program


def is_let_in(pid, user):
    script = f"""
import os, socket
os.setresuid({user}, {user}, {user})
connection = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
connection.connect({address_of(pid)!r})
print(len(socket.recv_fds(connection, 8, 1)[1]))"""
    return bool(int(subprocess.check_output([sys.executable, "-c", script], timeout=60)))


def test_only_its_own_user_and_root_are_let_in(start):
    need_root()
    target = start(sys.executable, CONTROLLED, "listen")
    assert [is_let_in(target.pid, user) for user in (0, USER)] == [True, False]
    target.ask(f"become {USER}")
    assert not is_let_in(target.pid, USER)  # it may still hold what it read as root
    target.ask("be_dumpable")
    assert [is_let_in(target.pid, user) for user in (0, USER, USER + 1)] == [True, True, False]


def test_name_taken_by_another_process_is_passed_over(start):
    target = start(sys.executable, CONTROLLED)
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as other:
        other.bind(address_of(target.pid))
        other.listen()
        assert_sees_markers(target.pid, "clone")
        with other.accept()[0] as connection:
            assert connection.recv(1) == b""


def test_listener_that_cannot_get_the_gil(start):
    target = start(sys.executable, CONTROLLED, "listen")
    with during(target, "keep_the_gil"):
        done = top(target.pid)
        assert done.returncode == 3 and "did not answer" in done.stderr
    assert not helper_threads(target.pid)
    assert markers_in(top(target.pid)) == 1000


def test_listener_outlives_a_request_that_makes_no_sense(start):
    target = start(sys.executable, CONTROLLED, "listen")
    with socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET) as connection:
        connection.connect(address_of(target.pid))
        connection.recv(8)
        connection.send(b"odd")
        assert connection.recv(8) == b""
    assert markers_in(top(target.pid)) == 1000


def test_descriptor_that_the_program_has_reused_is_left_alone():
    script = """
import os, leakhunt
leakhunt.listen()
os.closerange(3, 100)
reused = [os.dup(1) for _ in range(5)]
if not os.fork():
    os._exit(not all(os.path.sameopenfile(1, each) for each in reused))
assert os.wait()[1] == 0"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True, timeout=60)
