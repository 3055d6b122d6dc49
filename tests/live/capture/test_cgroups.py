"""A target at the limits of its cgroup, of whichever version the kernel has. tools/in_vm.sh has version 2."""

import os
import re
import signal
import sys
from contextlib import ExitStack, contextmanager
from pathlib import Path, PurePath

import pytest
from attaching import (
    CONTROLLED,
    allowing,
    assert_carries_on,
    assert_sees_markers,
    markers_in,
    need_root,
    refusal,
    run_leakhunt,
    wait_until,
)
from harness import QUICKLY, leakhunt
from other_tools import program

from leakhunt.capture.clone import stub
from leakhunt.capture.clone.access import reach
from leakhunt.capture.clone.headroom import LIMITS, MemoryLimit, is_stopped_by_systemd
from leakhunt.capture.cpython.interpreter import find_interpreter
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.cgroups import Cgroup, cgroups_of
from leakhunt.capture.linux.target_files import FileView
from leakhunt.capture.walker.regions import survey
from leakhunt.errors import LeakhuntError

own_or_parent = pytest.mark.parametrize("depth", [1, 2], ids=["own", "parent"])


class Group:
    """A cgroup that a test has made."""

    def __init__(self, folder):
        self.folder = folder
        self.prefix = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', folder]

    def file(self, *names):
        """The first that this version has."""
        found = [self.folder / name for name in names if (self.folder / name).exists()]
        return found[0] if found else pytest.skip(f"this version of cgroups has no {names[0]}")

    def set(self, name, value):
        self.file(name).write_text(str(value))

    def count(self, event):
        words = self.file("memory.events", "memory.oom_control").read_text().split()
        return int(words[words.index(event) + 1])

    def fill_to(self, share, limits=("memory.max", "memory.limit_in_bytes")):
        limit = int(int(self.file("memory.current", "memory.usage_in_bytes").read_text()) / share)
        self.file(*limits).write_text(str(limit))
        return limit

    @contextmanager
    def frozen(self):
        switch, state = self.file("cgroup.freeze", "freezer.state"), self.file("cgroup.events", "freezer.state")
        on, off = ("FROZEN", "THAWED") if switch == state else ("1", "0")
        switch.write_text(on)
        try:
            wait_until(lambda: {"FROZEN", "frozen 1"} & {*state.read_text().splitlines()})
            yield
        finally:
            switch.write_text(off)

    def remove(self):
        wait_until(lambda: not self.file("cgroup.threads", "tasks").read_text())
        self.folder.rmdir()


def own_cgroup(controller):
    need_root()
    own = cgroups_of(os.getpid(), controller)[:1]
    if not (own and os.access(own[0].folder, os.W_OK)):
        pytest.skip("needs a writable cgroup")
    if controller and not own[0].words("tasks") and controller.encode() not in own[0].words("cgroup.subtree_control"):
        pytest.skip(f"needs a cgroup that passes on the {controller} controller")
    return Path(own[0].folder)


@pytest.fixture
def start_in_cgroup(start):
    """Starts a target `depth` cgroups beneath the tests' own, and returns it with the outermost of those."""
    with ExitStack() as stack:

        def start_in_cgroup(controller, depth=1, suffix=""):
            folder, groups = own_cgroup(controller), []
            for _ in range(depth):
                folder /= f"leakhunt-test-{os.getpid()}{suffix}"
                folder.mkdir()
                groups.append(Group(folder))
                stack.callback(groups[-1].remove)
            target = start(*groups[-1].prefix, sys.executable, CONTROLLED)
            stack.callback(target.process.kill)
            return target, groups[0]

        yield start_in_cgroup


def assert_read_or_refused(target):
    done = leakhunt("hunt", target.pid, *QUICKLY, status=None)
    assert done.returncode == 0 or "memory available" in " ".join(done.stderr.split() + done.stdout.split())
    for _ in range(8):
        try:
            assert_sees_markers(target.pid)
        except LeakhuntError as error:
            assert "memory available" in str(error)
    assert_carries_on(target)


@own_or_parent
@pytest.mark.parametrize("work", ["rewrite_heap 250", "rewrite_heap 500", "rewrite_heap_without_gil 900"])
def test_target_at_90_percent_of_a_limit_is_never_killed(start_in_cgroup, depth, work):
    target, group = start_in_cgroup("memory", depth)
    target.ask(work)
    group.fill_to(0.9)
    assert_read_or_refused(target)


def test_each_running_thread_widens_the_reserve(start_in_cgroup):
    if os.cpu_count() < 2:
        pytest.skip("needs two cores")
    target, group = start_in_cgroup("memory")
    target.ask("rewrite_heap_without_gil 200")
    group.fill_to(0.9)

    def megabytes_needed():
        return float(re.search(r"needs ([\d.]+) MB", refusal(target.pid))[1])

    # A thread may be caught as it waits for the GIL between two calls.
    wait_until(lambda: megabytes_needed() > 64)


def test_clone_is_ended_before_the_oom_killer_comes(start_in_cgroup, monkeypatch):
    target, group = start_in_cgroup("memory")
    target.ask("rewrite_heap 600")
    group.fill_to(0.58)
    Path(f"/proc/{target.pid}/oom_score_adj").write_text("1000")

    def late_survey(interpreter, clone):
        wait_until(lambda: not procfs.is_running(clone))
        return survey(interpreter, clone)

    monkeypatch.setattr("leakhunt.capture.attach.survey", late_survey)
    assert "ended early, most likely to keep it from being killed" in refusal(target.pid)
    assert_carries_on(target)
    assert group.count("oom_kill") == 0


def test_failure_of_a_quiet_target_is_not_put_down_to_memory(start_in_cgroup, monkeypatch):
    target, group = start_in_cgroup("memory")
    target.ask("hold 300")
    group.fill_to(0.7)

    def survey_and_kill(interpreter, clone):
        surveyed = survey(interpreter, clone)
        os.kill(clone, signal.SIGKILL)
        return surveyed

    monkeypatch.setattr("leakhunt.capture.attach.survey", survey_and_kill)
    assert "memory available" not in refusal(target.pid)


@own_or_parent
def test_quiet_target_at_90_percent_of_a_limit_is_read(start_in_cgroup, depth):
    target, group = start_in_cgroup("memory", depth)
    target.ask("hold 600")
    limit = group.fill_to(0.9)
    assert assert_sees_markers(target.pid).process.memory_limit == pytest.approx(limit, abs=4096)

    # With no lead over the target, the clone might not be the one that the kernel picks.
    Path(f"/proc/{target.pid}/oom_score_adj").write_text("999")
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


def test_faults_that_copy_nothing_do_not_end_a_snapshot(start_in_cgroup, monkeypatch):
    target, group = start_in_cgroup("memory")
    target.ask("hold 600")
    target.ask("map_and_unmap")
    room = group.fill_to(0.8) * 0.2

    def slow_survey(*arguments):
        before = procfs.page_faults(target.pid)
        wait_until(lambda: (procfs.page_faults(target.pid) - before) * 4096 > room)
        return survey(*arguments)

    monkeypatch.setattr("leakhunt.capture.attach.survey", slow_survey)
    assert_sees_markers(target.pid)


def test_service_of_systemd_gets_a_wide_margin(start_in_cgroup):
    target, group = start_in_cgroup("memory", suffix=".service")
    target.ask("hold 600")
    group.fill_to(0.9, ["memory.max"])
    assert "gave up rather than get it killed" in refusal(target.pid)


@pytest.mark.parametrize(
    ("cgroup_file", "is_stopped"),
    [
        ("0::/system.slice/shop.service\n", True),
        ("0::/system.slice/run-r1f2e.scope\n", True),
        ("0::/system.slice/docker-1f2e.scope\n", False),
        ("0::/user.slice/user-1000.slice/session-3.scope\n", False),
        ("0::/system.slice/delegating.service/payload\n", False),
        ("4:memory:/system.slice/shop.service\n0::/system.slice/shop.service\n", False),
    ],
)
def test_units_that_systemd_stops_after_an_oom_kill(cgroup_file, is_stopped):
    assert is_stopped_by_systemd(cgroup_file) == is_stopped


@own_or_parent
def test_group_that_dies_together_gets_a_wide_margin(start_in_cgroup, depth):
    target, group = start_in_cgroup("memory", depth)
    group.set("memory.oom.group", 1)
    target.ask("hold 600")
    group.fill_to(0.9)
    assert "gave up rather than get it killed" in refusal(target.pid)
    group.fill_to(0.6)
    assert_sees_markers(target.pid)
    assert_carries_on(target)


def test_group_that_dies_together_never_meets_the_oom_killer(start_in_cgroup):
    target, group = start_in_cgroup("memory")
    group.set("memory.oom.group", 1)
    target.ask("rewrite_heap 600")
    group.fill_to(0.65)  # room to begin a snapshot, but not to copy the heap
    assert_read_or_refused(target)
    assert group.count("oom") == 0


def test_target_is_not_pushed_past_memory_high(start_in_cgroup):
    target, group = start_in_cgroup("memory")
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
    assert done.returncode == 3 and "from other_tools its container" in " ".join(done.stderr.split())
    group.fill_to(0.2)
    assert markers_in(run_leakhunt(inside, "top", "--json", target.pid)) == 1000
    assert group.count("oom") == 0


def test_limit_is_seen_from_a_container_that_has_no_view_of_it(start_in_cgroup):
    target, group = start_in_cgroup("memory")
    target.ask("hold 100")
    group.fill_to(0.95)
    hidden = [program("unshare"), "--mount", "sh", "-c", 'umount --recursive /sys/fs/cgroup && exec "$@"', "sh"]
    done = run_leakhunt(hidden, "top", target.pid)
    assert done.returncode == 3 and "of its limit of" in " ".join(done.stderr.split())


def test_limit_is_seen_through_a_mount_from_outside_the_cgroup_namespace(start_in_cgroup):
    target, group = start_in_cgroup("pids")
    group.set("pids.max", 6)  # leakhunt has to fit in too
    done = run_leakhunt([*group.prefix, program("unshare"), "--cgroup"], "top", target.pid)
    assert done.returncode == 3 and "of its 6 tasks" in " ".join(done.stderr.split())


def test_room_is_read_from_the_files_of_version_2(tmp_path):
    files = {"max": "9000", "high": "max", "current": "8500", "stat": "anon 7000\ninactive_file 900\nactive_file 100"}
    for name, text in files.items():
        (tmp_path / f"memory.{name}").write_text(text + "\n")
    cgroup = Cgroup(FileView(str(tmp_path), os.geteuid()), PurePath("/"))
    assert MemoryLimit(cgroup, cgroup.least(*LIMITS), is_shared=False).room() == 1500


@own_or_parent
def test_target_out_of_pids_is_refused(start_in_cgroup, depth):
    target, group = start_in_cgroup("pids", depth)
    group.set("pids.max", 2)
    assert "uses 1 of its 2 tasks" in refusal(target.pid)
    group.set("pids.max", 7)
    assert_sees_markers(target.pid)
    assert_carries_on(target)


@pytest.mark.parametrize("controller", ["freezer", ""], ids=["version_1", "version_2"])
@pytest.mark.parametrize("way_in", ["ping", "listen"], ids=["ptrace", "listener"])
def test_frozen_target_is_left_untouched(start_in_cgroup, controller, way_in):
    target, group = start_in_cgroup(controller, depth=2)
    target.ask(way_in)
    before = code_of(target.pid)
    with group.frozen():
        problem = refusal(target.pid)
    assert_carries_on(target)
    assert code_of(target.pid) == before
    assert "is frozen" in problem
    assert_sees_markers(target.pid)


def code_of(pid):
    return [mapping for mapping in procfs.mappings(pid) if "x" in mapping.permissions]


@pytest.mark.parametrize("pinned", [300, 0])
def test_target_with_pinned_memory_is_refused_unless_all_of_it_can_be_copied(start_in_cgroup, pinned):
    target, group = start_in_cgroup("memory")
    target.ask(f"hold {400 - pinned}")
    if not target.ask(f"open_ring {pinned}"):
        pytest.skip("needs io_uring")
    group.fill_to(0.35)
    assert_sees_markers(target.pid)
    assert_carries_on(target)
    group.fill_to(0.7)
    if pinned:
        assert "may be pinned" in refusal(target.pid)
    else:
        assert_sees_markers(target.pid)
    assert_carries_on(target)
    assert group.count("oom_kill") == 0
