"""A copy is the same as a clone, leaves the target alone, and is chosen where it should be."""

import ctypes
import mmap
import os
import socket
import subprocess
import sys
import threading
import time
from importlib.util import find_spec

import objgraph
import psutil
import pytest
from attaching import (
    CONTROLLED,
    LIKE_DOCKER,
    assert_carries_on,
    assert_sees_markers,
    confined,
    during,
    gcore,
    need_root,
    nudge,
    python_graph,
    refusal,
    run_leakhunt,
    traced_by_another,
    wait_until,
    wait_until_asleep,
)
from harness import QUICKLY, TARGETS, leakhunt, leakhunt_json
from interpreters import INTERPRETERS
from other_tools import missing

from leakhunt.capture import attach
from leakhunt.capture.attach import capture, take_snapshot
from leakhunt.capture.copy import cost, live
from leakhunt.capture.files import snapshot_in
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.pages import private_pages
from leakhunt.capture.linux.spans import joined
from leakhunt.heap.graph.analysis import Heap
from leakhunt.verify.live import compare_unreachable


@pytest.fixture
def as_if_large(monkeypatch):
    """No copy counts as short, so only a hazard keeps leakhunt from cloning."""
    monkeypatch.setattr(attach, "SHORT_PAUSE_SECONDS", 0)


def test_copy_clone_and_core_of_a_quiet_process_are_the_same(start, any_python, tmp_path):
    (tmp_path / "objgraph.py").symlink_to(objgraph.__file__)
    target = start(any_python, TARGETS / "every_holder.py", env=os.environ | {"PYTHONPATH": str(tmp_path)})
    wait_until_asleep(target.pid)
    copy, core = take_snapshot(target.pid, method="copy"), snapshot_in(gcore(target.pid, tmp_path))
    expected = python_graph(take_snapshot(target.pid, method="clone"))
    assert len(expected) > 20_000
    for snapshot in (copy, core):
        found = python_graph(snapshot)
        assert [
            (found.get(key), expected.get(key)) for key in found | expected if found.get(key) != expected.get(key)
        ] == []
        assert (snapshot.process.unreadable_objects, snapshot.process.doubt) == (0, None)


def test_copy_accounts_for_memory_as_a_clone_does(start):
    target = start(sys.executable, CONTROLLED)
    target.ask("hold 30")
    take_snapshot(target.pid, method="clone")  # the first leaves a stack and an arena behind
    copy, clone = (leakhunt_json("memory", "--method", method, target.pid) for method in ("copy", "clone"))
    assert (copy["method"], clone["method"]) == ("copy", "clone")
    for ours, theirs in zip(copy["rows"], clone["rows"], strict=True):
        assert ours["bytes"] == pytest.approx(theirs["bytes"], abs=100_000), ours["name"]


def test_copy_of_a_thread_that_runs_python_agrees_with_the_real_collector(start, each_release):
    target = start(each_release, CONTROLLED)
    with during(target, "spin"), capture(target.pid, method="copy", for_experiments=True) as taken:
        check = compare_unreachable(Heap(taken.snapshot), taken.experiments.unreachable())
    assert check.ok, check
    assert taken.snapshot.process.pause_ms > 0


def test_copy_with_an_object_that_is_half_freed_is_taken_again(start, monkeypatch):
    """Such an instant comes once in a hundred. Here a marker's count is zeroed in the first copy to stand for it."""
    target, read_heap, copies = start(sys.executable, CONTROLLED), live.read_heap, []

    def read_torn(*arguments):
        copies.append(read := read_heap(*arguments))
        if len(copies) == 1:
            read.snapshot.refcount[read.snapshot.of_types("__main__.Marker").argmax()] = 0
        return read

    monkeypatch.setattr(live, "read_heap", read_torn)
    with during(target, "spin"):
        snapshot = assert_sees_markers(target.pid, "copy")
    assert len(copies) > 1 and not Heap(snapshot).unreachable[snapshot.of_types("__main__.Marker")].any()


def test_last_copy_has_a_warning_if_it_is_torn(start, monkeypatch):
    monkeypatch.setattr(live, "_is_torn", lambda _: True)
    target = start(sys.executable, CONTROLLED)
    with during(target, "spin"):
        assert "half made or freed" in assert_sees_markers(target.pid, "copy").process.doubt


def test_sleeping_process_is_not_touched(start, tmp_path):
    """A stop would end its epoll_wait with EINTR, and a read of what it has mapped would bring that in."""
    target = start(sys.executable, CONTROLLED)
    target.ask(f"map_without_touching {tmp_path / 'file'}")
    assert target.ask("wait_in_epoll") == "ready"
    wait_until_asleep(target.pid)
    before, mappings = procfs.status(target.pid), procfs.mappings(target.pid)
    assert assert_sees_markers(target.pid).process.pause_ms == 0
    after = procfs.status(target.pid)
    for name in ("voluntary_ctxt_switches", "RssAnon", "RssShmem"):
        assert after[name] == before[name], name
    # The pages of the symbol tables that leakhunt looks things up in are brought in.
    assert procfs.size_in(after, "RssFile") < procfs.size_in(before, "RssFile") + (1 << 20)
    assert procfs.mappings(target.pid) == mappings
    assert nudge(target) == 0


def test_copy_is_taken_again_if_a_sleeper_wakes_during_it(start, monkeypatch):
    target = start(sys.executable, CONTROLLED)
    assert target.ask("replace_markers_when_woken") == "ready"
    wait_until_asleep(target.pid)
    wait, newest = live.Helper.wait, []

    def wait_and_wake(helper, meanwhile):
        unread = wait(helper, meanwhile)
        if not newest and threading.current_thread() is not threading.main_thread():
            newest.append(nudge(target))
            wait_until_asleep(target.pid)
        return unread

    monkeypatch.setattr(live.Helper, "wait", wait_and_wake)
    snapshot = assert_sees_markers(target.pid, "copy")
    assert newest[0] in snapshot.address[snapshot.of_types("__main__.Marker")]


def test_thread_in_a_long_regular_expression_is_read(start, python):
    target = start(python, CONTROLLED)
    with during(target, "keep_the_gil"):
        process = assert_sees_markers(target.pid).process
    assert (process.method, process.unreadable_objects) == ("copy", 0)
    assert "call to C" in process.doubt
    assert_carries_on(target)


def test_process_that_hardly_leaves_the_collector_is_read(start, monkeypatch):
    monkeypatch.setattr(live, "PATIENCE_SECONDS", 0.2)
    target = start(sys.executable, CONTROLLED)
    with during(target, "collect_for_ever"):
        assert_sees_markers(target.pid, "copy")


def test_process_that_never_leaves_the_collector_is_read_with_a_warning(start, monkeypatch):
    monkeypatch.setattr(live, "PATIENCE_SECONDS", 0.2)
    target = start(sys.executable, CONTROLLED)
    with during(target, "stay_in_a_finalizer"):
        # Until it has run on, it may still be in the write that said it was ready.
        used = procfs.cpu_microseconds(target.pid)
        wait_until(lambda: procfs.cpu_microseconds(target.pid) > used + 10_000)
        assert "middle of a collection" in assert_sees_markers(target.pid, "copy").process.doubt


def test_large_process_is_cloned(start, as_if_large):
    assert assert_sees_markers(start(sys.executable, CONTROLLED).pid).process.method == "clone"


@pytest.mark.parametrize(
    ("prefix", "command", "reason"),
    [
        ([], "mark_against_forks", "a clone would lack some of its memory"),
        ([], "open_ring 1", "pinned memory"),
        ([], "sleep_with_the_gil", "keeps the GIL"),
        (confined(LIKE_DOCKER), "ping", "seccomp filter"),
        (confined("silent_fork=kill,fork_with_shared_descriptors=kill"), "ping", "seccomp filter"),
    ],
    ids=["dontfork", "pinned", "gil", "docker", "strict_filter"],
)
def test_large_process_is_copied_where_a_clone_may_not_be_safe(start, as_if_large, prefix, command, reason):
    target, said = start(*prefix, sys.executable, CONTROLLED), []
    if target.ask(command) is False:
        pytest.skip("needs io_uring")
    wait_until_asleep(target.pid)
    assert assert_sees_markers(target.pid, announce=said.append).process.method == "copy"
    assert len(said) == 1 and reason in said[0]
    assert target.is_alive


def test_process_that_forks_under_warnings_as_errors_gets_no_thread(start, as_if_large):
    newest = max(INTERPRETERS, key=lambda version: int(version.split(".")[1]))
    if int(newest.split(".")[1]) < 15:
        missing("needs Python 3.15")
    target = start(INTERPRETERS[newest], "-Werror", CONTROLLED)
    with during(target, "fork_for_ever"):
        assert {assert_sees_markers(target.pid).process.method for _ in range(10)} == {"copy"}
    assert_carries_on(target)


def test_process_that_cannot_be_cloned_after_all_is_copied(start, as_if_large):
    need_root()
    target = start("prlimit", "--nproc=1", sys.executable, CONTROLLED)
    target.ask(f"become {1_000_000 + target.pid}")
    assert assert_sees_markers(target.pid).process.method == "copy"


def test_copy_that_would_take_too_long_is_refused_before_any_stop(start):
    target = start(sys.executable, CONTROLLED)
    target.ask("hold 100")
    with during(target, "spin"):
        done = leakhunt("top", "--method", "copy", "--max-pause", "5ms", target.pid, status=3)
    assert "would pause it for about" in " ".join(done.stderr.split()) and "--max-pause" in done.stderr
    # Asleep, it is not paused, so there is nothing to bound.
    wait_until_asleep(target.pid)
    assert assert_sees_markers(target.pid, "copy", max_pause=0.005).process.pause_ms == 0


def test_copy_that_overruns_is_given_up_and_the_target_goes_on(start, monkeypatch):
    monkeypatch.setattr(cost.CopyCost, "require_within", lambda *_: None)
    target = start(sys.executable, CONTROLLED)
    target.ask("hold 300")
    with during(target, "spin"):
        assert "was given up" in refusal(target.pid, "copy", max_pause=0.005)
        assert procfs.status(target.pid)["TracerPid"] == "0"
    assert [child.pid for child in psutil.Process().children() if child.name().startswith("leakhunt")] == []


def test_pause_of_a_copy_that_was_given_up_is_reported(start, monkeypatch):
    def overrun(interpreter):
        time.sleep(0.3)
        raise TimeoutError

    monkeypatch.setattr(live, "thread_to_be", overrun)
    monkeypatch.setattr(attach, "why_not_clone", lambda _: None)
    target = start(sys.executable, CONTROLLED)
    with during(target, "spin"):
        process = assert_sees_markers(target.pid, max_pause=0.2).process
    assert process.method == "clone" and process.pause_ms >= 300


@pytest.fixture(params=["pagemap_scan", "smaps"])
def each_way_to_find_holes(request, monkeypatch):
    if request.param == "smaps":
        monkeypatch.setattr(procfs, "PAGEMAP_SCAN", 0)  # a request that the kernel does not know


def test_reserved_address_space_adds_nothing_to_the_pause(start, each_way_to_find_holes):
    target = start(sys.executable, CONTROLLED)
    target.ask("reserve_terabytes")
    with during(target, "spin"):
        assert 0 < assert_sees_markers(target.pid, "copy", max_pause=0.5).process.pause_ms < 500


def test_scan_finds_each_page_among_holes_and_keeps_to_its_deadline(each_way_to_find_holes):
    page = mmap.PAGESIZE
    with mmap.mmap(-1, 2 << 30, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        offsets = [*range(0, 3 * procfs.RUNS_PER_SCAN * 2 * page, 2 * page), 1 << 30, len(memory) - page]
        for offset in offsets:
            memory[offset] = 1
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        mappings = [procfs.Mapping(address, address + len(memory), "rw-p", 0, 0, "")]
        assert (joined(*private_pages(os.getpid(), mappings)) - address).tolist() == [[at, at + page] for at in offsets]
        with pytest.raises(TimeoutError):
            private_pages(os.getpid(), mappings, time.monotonic())


def test_copy_needs_ptrace(start):
    target = start(sys.executable, CONTROLLED, "listen")
    done = run_leakhunt(confined("ptrace=kill"), "top", "--method", "copy", target.pid)
    assert done.returncode == 3 and "Not permitted" in done.stderr


def test_uwsgi_without_threads_gets_a_whole_hunt(tmp_path):
    if not find_spec("pyuwsgi"):
        missing("pyuwsgi is not installed")
    (tmp_path / "app.py").write_text(
        "kept = []\n"
        "def application(environ, start_response):\n"
        "    kept.append(bytes(20_000))\n"
        "    start_response('200 OK', [])\n"
        "    return [b'done']\n"
    )
    options = ["--master", "--die-on-term", "--http-socket", "socket.sock", "--wsgi-file", "app.py"]
    command = [sys.executable, "-c", "import pyuwsgi; pyuwsgi.run()", *options]
    answers, is_over = [], threading.Event()

    def request():
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(30)
            connection.connect(str(tmp_path / "socket.sock"))
            connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
            return b"".join(iter(lambda: connection.recv(100), b"")).endswith(b"done")

    def keep_requesting():
        while not is_over.wait(0.01):
            answers.append(request())

    with subprocess.Popen(command, cwd=tmp_path, stdin=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as master:
        client = threading.Thread(target=keep_requesting)
        try:
            wait_until(psutil.Process(master.pid).children)
            client.start()
            document = leakhunt_json("hunt", master.pid, *QUICKLY, status=1)
            assert client.is_alive() and request()
        finally:
            is_over.set()
            master.terminate() if not client.ident else (client.join(), master.terminate())
    assert all(answers)
    assert len({snapshot["pid"] for snapshot in document["snapshots"]}) == 2
    assert [finding["path"].partition(".")[2] for finding in document["findings"]] == ["kept[*]"]


def test_running_process_that_has_a_tracer_is_refused_by_name(start):
    target = start(sys.executable, CONTROLLED)
    with during(target, "spin"), traced_by_another(target.pid) as tracer:
        assert f"is being traced by {tracer.pid}" in refusal(target.pid, "copy")
