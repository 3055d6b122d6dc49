"""Under the kernel's Yama scope, whichever it is. `PTRACE_SCOPE=2 tools/in_vm.sh` boots a kernel with another."""

import json
import os
import subprocess
import sys

import pytest
from attaching import CONTROLLED, assert_carries_on, markers_in, need_root, run_leakhunt
from harness import QUICKLY, TESTS
from other_tools import program

from leakhunt.capture.linux.procfs import YAMA_SCOPE

SCOPE = int(YAMA_SCOPE.read_text()) if YAMA_SCOPE.exists() else 0
pytestmark = pytest.mark.skipif(not SCOPE, reason="needs a kernel.yama.ptrace_scope of 1 or more")


@pytest.fixture(scope="module")
def as_user():
    """What to put before a command to run it with no privileges."""
    if os.geteuid():
        return []
    prefix = [program("setpriv"), "--reuid=54321", "--regid=54321", "--clear-groups"]
    if subprocess.run([*prefix, "test", "-x", sys.executable, "-a", "-r", CONTROLLED]).returncode:
        pytest.skip("an ordinary user cannot reach this interpreter or these tests")
    return prefix


def assert_refused(done, remedy):
    message = " ".join(done.stderr.split() + done.stdout.split())
    assert done.returncode == 3, message
    for part in ("Not permitted", f"ptrace_scope is {SCOPE}", remedy, "`leakhunt run`", "leakhunt.listen()"):
        assert part in message


def assert_finds_the_leak(done):
    assert done.returncode == 1, done.stdout + done.stderr
    assert [each["path"] for each in json.loads(done.stdout)["findings"]] == ["__main__.kept[*]"]


def test_users_own_process_is_refused_with_the_remedy(start, as_user):
    target = start(*as_user, sys.executable, CONTROLLED)
    assert_refused(run_leakhunt(as_user, "hunt", target.pid), "sudo" if SCOPE < 3 else "reboot")
    listed = {each["pid"]: each for each in json.loads(run_leakhunt(as_user, "ps", "--json").stdout)["processes"]}
    assert not listed[target.pid]["attachable"]
    assert_carries_on(target)


def test_root_attaches_unless_nobody_may(start, as_user):
    need_root()
    target = start(*as_user, sys.executable, CONTROLLED)
    done = run_leakhunt([], "top", "--json", target.pid)
    if SCOPE < 3:
        assert markers_in(done) == 1000
    else:
        assert_refused(done, "reboot")
    assert_carries_on(target)


def test_root_of_a_container_is_told_what_it_lacks(start):
    need_root()
    contained = [program("setpriv"), "--bounding-set=-sys_ptrace"]
    target = start(*contained, sys.executable, CONTROLLED)
    assert_refused(run_leakhunt(contained, "hunt", target.pid), "SYS_PTRACE" if SCOPE < 3 else "reboot")


def test_user_runs_a_program(as_user):
    command = ["sh", "-c", 'sleep 100 | "$0" "$1" leak', sys.executable, CONTROLLED]
    assert_finds_the_leak(run_leakhunt(as_user, "run", "--json", *QUICKLY, "--", *command))


def test_user_runs_a_program_that_outlives_its_launcher(as_user):
    """Scope 1 lets a user trace only descendants, and an orphan is adopted by another process."""
    launcher = f"""
import os, subprocess, sys, time
program = subprocess.Popen([sys.executable, {str(CONTROLLED)!r}, "leak", "sleep"], stdout=subprocess.PIPE)
program.stdout.readline()
def has_stub():
    return any(line.split()[1:] == ["r-xp", "00000000", "00:00", "0"] for line in open(f"/proc/{{program.pid}}/maps"))
while not has_stub():
    time.sleep(0.01)
os._exit(0)"""
    done = run_leakhunt(as_user, "run", "--json", "--method=clone", *QUICKLY, "--", sys.executable, "-c", launcher)
    if SCOPE == 1:
        assert_refused(done, "sudo")
    else:
        assert_finds_the_leak(done)


def test_user_hunts_a_listener(start, as_user):
    target = start(*as_user, sys.executable, CONTROLLED, "listen", "leak")
    assert_finds_the_leak(run_leakhunt(as_user, "hunt", "--json", target.pid, *QUICKLY))
    assert_carries_on(target)


def test_users_process_reads_itself(as_user):
    script = "import leakhunt; items = [bytearray(9)]; print(leakhunt.why(items[0]))"
    assert "__main__.items[*]" in subprocess.check_output([*as_user, sys.executable, "-c", script], text=True)


def test_user_runs_the_pytest_plugin(as_user):
    suite = TESTS / "suites" / "suite_leaking.py"
    command = [*as_user, sys.executable, "-m", "pytest", "--leakhunt", "-p", "no:cacheprovider", "-x", suite]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 1 and "LEAK  +" in done.stdout, done.stdout + done.stderr
