"""A target in trouble gives a right answer or a clear refusal, and carries on as before."""

import os
import resource
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path, PurePath

import psutil
import pytest
from bedside import (
    PATIENT,
    assert_carries_on,
    assert_sees_markers,
    during,
    markers_in,
    need_root,
    nudge,
    refusal,
    run_leakhunt,
    soak,
    wait_until,
)
from harness import QUICKLY, leakhunt
from outside import missing, program

from leakhunt.capture import procfs, stub
from leakhunt.capture.access import reach
from leakhunt.capture.cgroups import Cgroup, cgroups_of
from leakhunt.capture.headroom import LIMITS, Budget
from leakhunt.capture.interpreter import find_interpreter
from leakhunt.capture.rooted import View
from leakhunt.errors import LeakhuntError


@pytest.fixture
def start_in_cgroup(start):
    """Starts the patient in a new cgroup of version 1, beneath the tests' own."""
    made = []

    def start_in_cgroup(controller):
        need_root()
        own = cgroups_of(os.getpid(), controller)
        if not (own and own[0].words("tasks") and os.access(own[0].folder, os.W_OK)):
            pytest.skip(f"needs a writable {controller} cgroup of version 1")
        folder = Path(own[0].folder, f"leakhunt-test-{os.getpid()}")
        folder.mkdir()
        target = start("sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', folder, sys.executable, PATIENT)
        made.append((target, folder))
        return target, folder

    yield start_in_cgroup
    for target, folder in made:
        target.process.kill()
        wait_until(lambda: not (folder / "tasks").read_text())  # noqa: B023
        folder.rmdir()


def fill_to(folder, share):
    limit = int(int((folder / "memory.usage_in_bytes").read_text()) / share)
    (folder / "memory.limit_in_bytes").write_text(str(limit))
    return limit


def test_target_at_90_percent_of_its_limit_is_never_killed(start_in_cgroup):
    target, folder = start_in_cgroup("memory")
    target.ask("rewrite_heap 250")
    fill_to(folder, 0.9)
    done = leakhunt("hunt", target.pid, *QUICKLY, status=None)
    assert done.returncode == 0 or "memory available" in " ".join(done.stderr.split() + done.stdout.split())
    for _ in range(8):
        try:
            assert_sees_markers(target.pid)
        except LeakhuntError as error:
            assert "memory available" in str(error)
    assert_carries_on(target)


def test_quiet_target_at_90_percent_of_its_limit_is_read(start_in_cgroup):
    target, folder = start_in_cgroup("memory")
    target.ask("hold 600")
    limit = fill_to(folder, 0.9)
    assert assert_sees_markers(target.pid).process.memory_limit == pytest.approx(limit, abs=4096)

    # With no lead over the target, the clone might not be the one that the kernel picks.
    Path(f"/proc/{target.pid}/oom_score_adj").write_text("999")
    assert "gave up rather than get it killed" in refusal(target.pid)
    assert_carries_on(target)


def test_kernel_picks_the_clone_if_leakhunt_is_not_there_to_watch(start_in_cgroup):
    target, folder = start_in_cgroup("memory")
    target.ask("rewrite_heap 250")
    fill_to(folder, 0.9)
    with reach(target.pid) as access:
        interpreter = find_interpreter(target.pid, access.memory)
        for kills in range(1, 4):
            stub.launch(interpreter, access.lend, "abcdef", 60, is_tight=True)
            wait_until(lambda: f"oom_kill {kills}" in (folder / "memory.oom_control").read_text())  # noqa: B023
            assert_carries_on(target)


def test_limit_is_seen_from_a_container_that_has_no_view_of_it(start_in_cgroup):
    target, folder = start_in_cgroup("memory")
    target.ask("hold 100")
    fill_to(folder, 0.95)
    hidden = [program("unshare"), "--mount", "sh", "-c", 'umount --recursive /sys/fs/cgroup && exec "$@"', "sh"]
    done = run_leakhunt(hidden, "top", target.pid)
    assert done.returncode == 3 and "of its limit of" in " ".join(done.stderr.split())


def test_room_is_read_from_the_files_of_version_2(tmp_path):
    files = {"max": "9000", "high": "max", "current": "8500", "stat": "anon 7000\ninactive_file 900\nactive_file 100"}
    for name, text in files.items():
        (tmp_path / f"memory.{name}").write_text(text + "\n")
    cgroup = Cgroup(View(str(tmp_path), os.geteuid()), PurePath("/"))
    assert Budget(cgroup, cgroup.least(*LIMITS), is_shared=False).room() == 1500


def test_target_out_of_pids_is_refused(start_in_cgroup):
    target, folder = start_in_cgroup("pids")
    (folder / "pids.max").write_text("2")
    assert "uses 1 of its 2 tasks" in refusal(target.pid)
    (folder / "pids.max").write_text("7")
    assert_sees_markers(target.pid)
    assert_carries_on(target)


@pytest.mark.parametrize(("limit", "problem"), [(1, "cannot start a thread"), (2, "could not be cloned")])
def test_target_at_its_users_limit_of_processes_is_refused(start, limit, problem):
    need_root()
    target = start(program("prlimit"), f"--nproc={limit}", sys.executable, PATIENT)
    target.ask(f"become {1_000_000 + target.pid}")
    assert problem in refusal(target.pid)
    assert_carries_on(target)


def test_target_out_of_address_space_is_refused(start):
    target = start(sys.executable, PATIENT)
    resource.prlimit(target.pid, resource.RLIMIT_AS, (psutil.Process(target.pid).memory_info().vms + (9 << 20), -1))
    assert "limit on address space" in refusal(target.pid)
    assert_carries_on(target)


def test_target_out_of_descriptors_is_read(start):
    target = start(sys.executable, PATIENT, "use_up_descriptors")
    assert_sees_markers(target.pid)
    assert_carries_on(target)


def test_stopped_target_is_refused_and_stays_stopped(start):
    target = start(sys.executable, PATIENT)
    os.kill(target.pid, signal.SIGSTOP)
    wait_until(lambda: procfs.status(target.pid)["State"].startswith("T"))
    assert f"kill -CONT {target.pid}" in refusal(target.pid)
    assert procfs.status(target.pid)["State"].startswith("T")
    os.kill(target.pid, signal.SIGCONT)
    assert_sees_markers(target.pid)


def test_target_stopped_in_the_middle_of_a_snapshot_stays_stopped(start):
    target = start(sys.executable, PATIENT)
    for look in range(12):
        with ThreadPoolExecutor(1) as pool:
            snapshot = pool.submit(assert_sees_markers, target.pid)
            wait_until(lambda: snapshot.done() or procfs.status(target.pid)["TracerPid"] != "0", look * 1e-4)  # noqa: B023
            os.kill(target.pid, signal.SIGSTOP)
        assert not snapshot.exception() or "is stopped" in str(snapshot.exception())
        wait_until(lambda: procfs.status(target.pid)["State"].startswith("T"))
        os.kill(target.pid, signal.SIGCONT)
        assert target.ask("ping") == "pong"
        soak.wait_until_left_alone(target.pid, hurry=True)
    assert_carries_on(target)


def test_target_in_the_middle_of_a_collection(start, python):
    target = start(python, PATIENT)
    assert target.ask("collect_slowly") == "ready"
    assert assert_sees_markers(target.pid).collector.collecting
    assert nudge(target) is True


def test_target_in_the_middle_of_an_import(start, tmp_path):
    (tmp_path / "slow.py").write_text("import os\nos.write(1, b'ready\\n')\nos.read(0, 1)\n")
    target = start(sys.executable, PATIENT)
    assert target.ask(f"import_from {tmp_path} slow") == "ready"
    assert_sees_markers(target.pid)
    assert nudge(target) == "slow"


@pytest.mark.parametrize("activity", ["fork_for_ever", "allocate_under_signals"])
def test_restless_target(start, activity):
    target = start(sys.executable, PATIENT)
    with during(target, activity):
        for _ in range(10):
            assert_sees_markers(target.pid)
    assert_carries_on(target)


def test_exiting_target_keeps_its_status(start, python):
    target = start(python, PATIENT)
    assert target.ask("exit_after 0.1") == "ready"
    with pytest.raises(LeakhuntError, match=r"is not running|is starting or stopping|may be exiting"):
        for _ in range(1000):
            assert_sees_markers(target.pid)
    assert target.process.wait() == 7


@pytest.mark.parametrize(
    ("library", "first", "activity"),
    [("gevent", "patch_with_gevent", "idle_in_gevent"), ("uvloop", "ping", "idle_in_asyncio uvloop")],
)
def test_other_event_loops(start, library, first, activity):
    if not find_spec(library):
        missing(f"{library} is not installed")
    target = start(sys.executable, PATIENT, first)
    with during(target, activity):
        assert_sees_markers(target.pid)
    assert_carries_on(target)


def test_target_hunted_twice_at_once(start):
    target = start(sys.executable, PATIENT)
    with during(target, "spin"), ThreadPoolExecutor(3) as pool:
        other = pool.submit(run_leakhunt, [], "top", "--json", target.pid)
        while not other.done():
            list(pool.map(assert_sees_markers, [target.pid] * 2))
        assert markers_in(other.result()) == 1000
    assert_carries_on(target)
