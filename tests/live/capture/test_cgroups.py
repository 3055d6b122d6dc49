"""A target at the limits of its cgroup, of whichever version the kernel has. tools/in_vm.sh has version 2."""

import json
import os
import re
import signal
import sys
from contextlib import ExitStack
from pathlib import PurePath

import psutil
import pytest
from attaching import (
    CONTROLLED,
    allowing,
    assert_carries_on,
    assert_sees_markers,
    markers_in,
    refusal,
    run_leakhunt,
    wait_until,
    wait_until_asleep,
)
from cgroups import Group, own_cgroup
from harness import leakhunt
from other_tools import program

from leakhunt.capture.clone import stub
from leakhunt.capture.clone.access import reach
from leakhunt.capture.cpython.interpreter import find_interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.cgroups import Cgroup
from leakhunt.capture.linux.memory_limits import LIMITS, MemoryLimit
from leakhunt.capture.linux.target_files import FileView
from leakhunt.capture.walker.regions import survey
from leakhunt.errors import LeakhuntError

own_or_parent = pytest.mark.parametrize("depth", [1, 2], ids=["own", "parent"])
# Each thread that runs adds to the reserve, and the listener may be caught awake beside a busy thread. A heap of 600 MB
# at this share of its limit has room for both.
TWO_RESERVES = 0.58


@pytest.fixture
def start_in_cgroup(start):
    """Starts a target `depth` cgroups beneath the tests' own, and returns it with the outermost of those."""
    with ExitStack() as stack:

        def start_in_cgroup(controller, depth=1):
            folder, groups = own_cgroup(controller), []
            for _ in range(depth):
                folder /= f"leakhunt-test-{os.getpid()}"
                folder.mkdir()
                groups.append(Group(folder))
                stack.callback(groups[-1].remove)
            target = start(*groups[-1].prefix, sys.executable, CONTROLLED)
            stack.callback(target.process.kill)
            return target, groups[0]

        yield start_in_cgroup


@pytest.fixture
def start_listener(start_in_cgroup, monkeypatch):
    """A target that this process may not trace, and so can only clone."""

    def refuse(pid):
        raise PermissionError

    def start_listener(depth=1):
        target, group = start_in_cgroup("memory", depth)
        target.ask("listen")
        return target, group

    monkeypatch.setattr("leakhunt.capture.clone.access._through_ptrace", refuse)
    return start_listener


def assert_read_or_refused(target):
    for _ in range(8):
        try:
            assert_sees_markers(target.pid)
        except LeakhuntError as error:
            assert "memory available" in str(error)
    assert_carries_on(target)


@own_or_parent
@pytest.mark.parametrize("work", ["rewrite_heap 250", "rewrite_heap_without_gil 900"])
def test_target_at_97_percent_of_a_limit_is_copied(start_in_cgroup, depth, work):
    target, group = start_in_cgroup("memory", depth)
    target.ask(work)
    limit = group.fill_to(0.97)
    for _ in range(3):
        process = assert_sees_markers(target.pid).process
        assert (process.method, process.unreadable_objects) == ("copy", 0)
        assert process.memory_limit == pytest.approx(limit, abs=4096)
    assert "gave up rather than get it killed" in refusal(target.pid, "clone")
    assert_carries_on(target)
    assert group.count("oom_kill") == 0


def test_target_at_97_percent_of_a_limit_gets_a_hunt_with_its_cross_check(start_in_cgroup):
    target, group = start_in_cgroup("memory")
    target.ask("hold 1200")
    group.fill_to(0.97)
    target.ask("leak 0.02")
    done = leakhunt("hunt", "--json", target.pid, "--rounds", 4, "--every", "200ms", status=None)
    assert done.stderr.count("is copied, since it is near its memory limit") == 1
    document = json.loads(done.stdout)
    assert [each["method"] for each in document["snapshots"]] == ["copy"] * 4
    assert [each["path"] for each in document["findings"]] == ["__main__.kept[*]"]
    assert "the real collector agree" in done.stdout
    assert group.count("oom_kill") == 0


def test_pages_shared_with_a_fork_stay_shared(start_in_cgroup):
    """process_vm_readv would have the kernel duplicate each of them, past the limit."""
    target, group = start_in_cgroup("memory")
    target.ask("hold 200")
    child = target.ask("fork")
    group.fill_to(0.9)
    for pid in (target.pid, child):
        assert assert_sees_markers(pid).process.method == "copy"
        assert procfs.shared_bytes(pid) > 200 << 20
    assert group.count("oom_kill") == 0


@own_or_parent
@pytest.mark.parametrize("work", ["rewrite_heap 500", "rewrite_heap_without_gil 900"])
def test_listener_near_a_limit_never_meets_the_oom_killer(start_listener, depth, work):
    target, group = start_listener(depth)
    target.ask(work)
    group.fill_to(0.62)  # room to begin a snapshot, but not to copy the heap
    assert_read_or_refused(target)
    assert group.count("oom_kill") == 0


def test_each_running_thread_widens_the_reserve(start_listener):
    if os.cpu_count() < 2:
        pytest.skip("needs two cores")
    target, group = start_listener()
    target.ask("rewrite_heap_without_gil 400")
    group.fill_to(0.9)

    def megabytes_needed():
        return float(re.search(r"needs ([\d.]+) MB", refusal(target.pid))[1])

    # A thread may be caught as it waits for the GIL between two calls.
    wait_until(lambda: megabytes_needed() > 2 * 96 + 100)


def test_clone_is_ended_before_the_oom_killer_comes(start_listener, monkeypatch):
    target, group = start_listener()
    target.ask("rewrite_heap 600")
    group.fill_to(TWO_RESERVES)

    def late_survey(*arguments):
        wait_until(lambda: not psutil.Process(target.pid).children())
        return survey(*arguments)

    monkeypatch.setattr("leakhunt.capture.clone.cloning.survey", late_survey)
    assert "ended early, most likely to keep it from being killed" in refusal(target.pid)
    assert_carries_on(target)
    assert group.count("oom_kill") == 0


def test_failure_of_a_quiet_target_is_not_put_down_to_memory(start_listener, monkeypatch):
    target, group = start_listener()
    target.ask("hold 300")
    wait_until_asleep(target.pid)
    group.fill_to(0.6)

    def survey_and_kill(*arguments):
        psutil.Process(target.pid).children()[0].send_signal(signal.SIGKILL)
        return survey(*arguments)

    monkeypatch.setattr("leakhunt.capture.clone.cloning.survey", survey_and_kill)
    assert "memory available" not in refusal(target.pid)


@own_or_parent
def test_quiet_listener_is_cloned_at_70_percent_of_a_limit_and_refused_at_90(start_listener, depth):
    target, group = start_listener(depth)
    target.ask("hold 600")
    wait_until_asleep(target.pid)
    limit = group.fill_to(0.7)
    assert assert_sees_markers(target.pid).process.memory_limit == pytest.approx(limit, abs=4096)
    group.fill_to(0.9)
    assert "gave up rather than get it killed" in refusal(target.pid)
    assert_carries_on(target)


def test_clone_ends_in_time_if_leakhunt_is_not_there_to_watch(start_in_cgroup):
    target, group = start_in_cgroup("memory")
    target.ask("rewrite_heap 500")
    group.fill_to(0.6)
    with reach(target.pid) as access:
        interpreter = find_interpreter(target.pid, access.memory)
        for _ in range(3):
            children = children_faults(target.pid)
            stub.launch(interpreter, access.lend, "abcdef", 60, allowing(interpreter, 5000))
            wait_until(lambda: children_faults(target.pid) > children)  # noqa: B023
    assert_carries_on(target)
    assert group.count("oom_kill") == 0


def children_faults(pid):
    """It grows when a child is reaped."""
    return int(procfs.read(pid, "stat").rpartition(")")[2].split()[8])


def test_faults_that_copy_nothing_do_not_end_a_snapshot(start_listener, monkeypatch):
    target, group = start_listener()
    target.ask("hold 600")
    target.ask("map_and_unmap")
    room = group.fill_to(TWO_RESERVES) * (1 - TWO_RESERVES)

    def slow_survey(*arguments):
        before = procfs.page_faults(target.pid)
        wait_until(lambda: (procfs.page_faults(target.pid) - before) * 4096 > room)
        return survey(*arguments)

    monkeypatch.setattr("leakhunt.capture.clone.cloning.survey", slow_survey)
    assert_sees_markers(target.pid)


@own_or_parent
def test_group_that_dies_together_is_copied_at_97_percent(start_in_cgroup, depth):
    target, group = start_in_cgroup("memory", depth)
    group.set("memory.oom.group", 1)
    target.ask("rewrite_heap 300")
    group.fill_to(0.97)
    assert assert_sees_markers(target.pid, max_pause=60).process.method == "copy"
    assert_carries_on(target)
    assert group.count("oom") == 0


def test_group_that_dies_together_never_meets_the_oom_killer(start_listener):
    target, group = start_listener()
    group.set("memory.oom.group", 1)
    target.ask("rewrite_heap 600")
    group.fill_to(0.65)  # room to begin a snapshot, but not to copy the heap
    assert_read_or_refused(target)
    assert group.count("oom") == 0


def test_target_is_not_pushed_past_memory_high(start_listener):
    target, group = start_listener()
    target.ask("rewrite_heap 500")
    group.fill_to(0.9, ["memory.high"])
    assert_read_or_refused(target)
    assert group.count("high") == 0


def test_quiet_target_at_90_percent_of_memory_high_is_read(start_in_cgroup):
    target, group = start_in_cgroup("memory")
    target.ask("hold 600")
    limit = group.fill_to(0.9, ["memory.high"])
    assert assert_sees_markers(target.pid).process.memory_limit == pytest.approx(limit, abs=4096)
    assert group.count("high") == 0


@pytest.mark.parametrize(
    "mount",
    ["umount /sys/fs/cgroup && mount -rt cgroup2 none /sys/fs/cgroup", "true"],
    ids=["own_mount", "hosts_mount"],
)
def test_leakhunt_in_the_same_container_keeps_within_its_limit(start_in_cgroup, mount):
    target, group = start_in_cgroup("memory")
    group.set("memory.oom.group", 1)
    target.ask("hold 200")
    inside = [*group.prefix, program("unshare"), "--cgroup", "--mount", "sh", "-c", f'{mount} && exec "$@"', "sh"]
    group.fill_to(0.65)
    done = run_leakhunt(inside, "top", target.pid)
    assert done.returncode == 3 and "from outside its container" in " ".join(done.stderr.split())
    group.fill_to(0.2)
    assert markers_in(run_leakhunt(inside, "top", "--json", target.pid)) == 1000
    assert group.count("oom") == 0


def test_limit_is_seen_from_a_container_that_has_no_view_of_it(start_in_cgroup):
    target, group = start_in_cgroup("memory")
    target.ask("hold 100")
    group.fill_to(0.95)
    hidden = [program("unshare"), "--mount", "sh", "-c", 'umount --recursive /sys/fs/cgroup && exec "$@"', "sh"]
    done = run_leakhunt(hidden, "top", "--method", "clone", target.pid)
    assert done.returncode == 3 and "of its limit of" in " ".join(done.stderr.split())


def test_limit_is_seen_through_a_mount_from_outside_the_cgroup_namespace(start_in_cgroup):
    target, group = start_in_cgroup("pids")
    group.set("pids.max", 6)  # leakhunt has to fit in too
    done = run_leakhunt([*group.prefix, program("unshare"), "--cgroup"], "top", "--method", "clone", target.pid)
    assert done.returncode == 3 and "of its 6 tasks" in " ".join(done.stderr.split())


def test_room_is_read_from_the_files_of_version_2(tmp_path):
    files = {"max": "9000", "high": "max", "current": "8500", "stat": "anon 7000\ninactive_file 900\nactive_file 100"}
    for name, text in files.items():
        (tmp_path / f"memory.{name}").write_text(text + "\n")
    cgroup = Cgroup(FileView(str(tmp_path), os.geteuid()), PurePath("/"))
    assert MemoryLimit(cgroup, cgroup.least(*LIMITS), is_shared=False).room() == 1500


@own_or_parent
def test_target_out_of_pids_is_copied_but_not_cloned(start_in_cgroup, depth):
    target, group = start_in_cgroup("pids", depth)
    group.set("pids.max", 2)
    assert "uses 1 of its 2 tasks" in refusal(target.pid, "clone")
    assert_sees_markers(target.pid)
    group.set("pids.max", 7)
    assert_sees_markers(target.pid, "clone")
    assert_carries_on(target)


@pytest.mark.parametrize("controller", ["freezer", ""], ids=["version_1", "version_2"])
@pytest.mark.parametrize("way_in", ["ping", "listen"], ids=["ptrace", "listener"])
def test_frozen_target_is_copied_and_left_untouched(start_in_cgroup, controller, way_in):
    target, group = start_in_cgroup(controller, depth=2)
    target.ask(way_in)
    before = code_of(target.pid)
    with group.frozen():
        problem = refusal(target.pid, "clone")
        assert_sees_markers(target.pid)
    assert_carries_on(target)
    assert code_of(target.pid) == before
    assert "is frozen" in problem
    assert_sees_markers(target.pid)


def code_of(pid):
    return [mapping for mapping in procfs.mappings(pid) if "x" in mapping.permissions]


@pytest.mark.parametrize("pinned", [300, 0])
def test_listener_with_pinned_memory_is_refused_unless_all_of_it_can_be_copied(start_listener, pinned):
    target, group = start_listener()
    target.ask(f"hold {400 - pinned}")
    if not target.ask(f"open_ring {pinned}"):
        pytest.skip("needs io_uring")
    group.fill_to(0.35)
    assert_sees_markers(target.pid)
    assert_carries_on(target)
    wait_until_asleep(target.pid)
    group.fill_to(0.62)
    if pinned:
        assert "may be pinned" in refusal(target.pid)
    else:
        assert_sees_markers(target.pid)
    assert_carries_on(target)
    assert group.count("oom_kill") == 0


def test_target_with_pinned_memory_is_copied_near_its_limit(start_in_cgroup):
    target, group = start_in_cgroup("memory")
    if not target.ask("open_ring 300"):
        pytest.skip("needs io_uring")
    group.fill_to(0.97)
    assert assert_sees_markers(target.pid).process.method == "copy"
    assert_carries_on(target)
    assert group.count("oom_kill") == 0


def test_copy_that_would_fill_a_shared_limit_is_refused_with_where_to_run_it(start_in_cgroup):
    target, group = start_in_cgroup("memory")
    target.ask("hold 300")
    group.fill_to(0.6)
    done = run_leakhunt(group.prefix, "top", target.pid)
    assert done.returncode == 3 and "from outside its container" in " ".join(done.stderr.split())
    assert_carries_on(target)
    assert group.count("oom_kill") == 0


def test_process_is_cloned_where_its_copy_does_not_fit_leakhunts_own_limit(start_in_cgroup, start):
    _, group = start_in_cgroup("memory")
    group.file("memory.max", "memory.limit_in_bytes").write_text(str(250 << 20))
    target = start(sys.executable, CONTROLLED)
    target.ask("hold 300")
    assert json.loads(run_leakhunt(group.prefix, "top", "--json", target.pid).stdout)["method"] == "clone"
    done = run_leakhunt(group.prefix, "top", "--method", "copy", target.pid)
    assert done.returncode == 3 and "a container with a higher limit" in " ".join(done.stderr.split())
    assert group.count("oom_kill") == 0
