"""A copy is the same as a clone, leaves the target alone, and is chosen where it should be."""

import ctypes
import fcntl
import mmap
import os
import select
import signal
import socket
import subprocess
import sys
import threading
import time
from importlib.util import find_spec
from pathlib import Path

import objgraph
import psutil
import pytest
from attaching import (
    CONTROLLED,
    LIKE_DOCKER,
    assert_carries_on,
    assert_sees_markers,
    build_meddling,
    confined,
    during,
    gcore,
    markers_in,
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

from leakhunt.capture import attach, transfers
from leakhunt.capture.attach import capture, take_snapshot
from leakhunt.capture.copy import cost, live
from leakhunt.capture.copy.halting import Halt, Sparing, halted
from leakhunt.capture.files import snapshot_in
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.pages import private_pages
from leakhunt.capture.linux.spans import joined
from leakhunt.capture.linux.tracing import as_tracer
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
    with mmap.mmap(-1, 2 << 30, mmap.MAP_PRIVATE) as memory:
        memory.madvise(mmap.MADV_NOHUGEPAGE)
        offsets = [*range(0, 3 * procfs.RUNS_PER_SCAN * 8192, 8192), 1 << 30, len(memory) - 4096]
        for offset in offsets:
            memory[offset] = 1
        address = ctypes.addressof(ctypes.c_char.from_buffer(memory))
        mappings = [procfs.Mapping(address, address + len(memory), "rw-p", 0, 0, "")]
        assert (joined(*private_pages(os.getpid(), mappings)) - address).tolist() == [[at, at + 4096] for at in offsets]
        with pytest.raises(TimeoutError):
            private_pages(os.getpid(), mappings, time.monotonic())


def test_copy_needs_ptrace(start):
    target = start(sys.executable, CONTROLLED, "listen")
    done = run_leakhunt(confined("ptrace=kill"), "top", "--method", "copy", target.pid)
    assert done.returncode == 3 and "Not permitted" in done.stderr


def test_helper_that_may_not_read_the_target_itself_uses_leakhunts_descriptor(start):
    """So it is under Yama, where only leakhunt is the ancestor of a program that it has started."""
    target = start(sys.executable, CONTROLLED)
    top = run_leakhunt(confined("process_vm_readv=deny"), "top", "--json", "--method", "copy", target.pid)
    assert markers_in(top) == 1000


def test_helper_is_shut_in_before_the_targets_code_runs(start, tmp_path):
    victim, target = start(sys.executable, CONTROLLED), start(sys.executable, CONTROLLED)
    tmp_path.chmod(0o777)
    target.ask(f"keep_a_meddler {build_meddling(tmp_path)} {victim.pid} meddle")
    with capture(target.pid, method="copy", for_experiments=True) as taken:
        assert taken.experiments.unreachable() is not None
        (helper,) = (child.pid for child in psutil.Process().children() if child.name() == "leakhunt=copy")
        status = procfs.status(helper)
        if os.geteuid() == 0:
            assert [os.readlink(link)[:5] for link in Path(f"/proc/{helper}/fd").iterdir()] == ["pipe:"] * 2
    assert "0" not in status["Uid"].split()
    assert (int(status["CapPrm"], 16), status["NoNewPrivs"], status["Seccomp"]) == (0, "1", "2")
    for snapshot in (taken.snapshot, snapshot_in(gcore(target.pid, tmp_path))):
        (meddler,) = snapshot.of_types("meddling.Meddler").nonzero()[0]
        assert len(snapshot.edges(meddler)) == 7  # one for each attempt that failed
    assert not (tmp_path / "written").exists()
    assert victim.ask("ping") == "pong"


def test_helper_ends_with_leakhunt(start):
    script = f"""
from leakhunt.capture.attach import capture
with capture({start(sys.executable, CONTROLLED).pid}, method="copy", for_experiments=True):
    print("ready", flush=True)
    input()"""
    hunter = start(sys.executable, "-c", script)
    (helper,) = psutil.Process(hunter.pid).children()
    hunter.process.kill()
    wait_until(lambda: not procfs.is_running(helper.pid))


ENDLESS_FINALIZER = """
import gc
gc.disable()
class Endless:
    def __del__(self):
        while True: pass
cycle = Endless()
cycle.itself = cycle
del cycle
print("ready", flush=True)
input()"""


def test_fork_of_the_helper_ends_with_leakhunt(start):
    target = start(sys.executable, "-c", ENDLESS_FINALIZER)
    script = f"""
from leakhunt.capture.attach import capture
with capture({target.pid}, method="copy", for_experiments=True) as taken:
    print("ready", flush=True)
    taken.experiments.free_by_cutting([])"""
    hunter = start(sys.executable, "-c", script)
    (helper,) = psutil.Process(hunter.pid).children()
    wait_until(lambda: any(child.cpu_times().user > 0.1 for child in helper.children()))
    (fork,), killed = helper.children(), time.monotonic()
    hunter.process.kill()
    wait_until(lambda: not procfs.is_running(fork.pid))
    target.process.kill()
    assert time.monotonic() - killed < 5  # its own alarm takes 20 s


@pytest.mark.parametrize("method", ["clone", "copy"])
def test_no_unbuffered_output_is_cut_short(start, monkeypatch, method):
    """It goes on until stops have landed within writes. The target checks the counts, and `uniq` the lines."""
    ours, theirs = os.pipe()
    with subprocess.Popen(["uniq"], stdin=ours, stdout=subprocess.PIPE) as reader:
        target = start(sys.executable, "-u", TARGETS / "long_writes.py", theirs, pass_fds=[theirs])
        os.close(ours)
        os.close(theirs)
        lines, finished, write_rest = [], [], transfers._write_rest
        collector = threading.Thread(target=lambda: lines.extend(reader.stdout))
        collector.start()
        monkeypatch.setattr(transfers, "_write_rest", lambda tracee: finished.append(tracee) or write_rest(tracee))
        try:
            wait_until(lambda: take_snapshot(target.pid, method=method) and len(finished) >= 3)
            assert target.is_alive
        finally:
            target.process.send_signal(signal.SIGKILL)
        collector.join()
    assert lines[0] == b"a" * 150_000 + b"b" * 150_000 + b"c" * 150_000 + b"\n"
    assert len(lines) <= 2  # the kill may have cut the last


ONE_LONG_WRITE = """
import os, signal, sys
signal.signal(signal.SIGUSR1, lambda *_: None)
pipe, descriptor = int(sys.argv[1]), int(sys.argv[2])
print("ready", flush=True)
os.dup2(pipe, descriptor)
os.write(pipe, b"%d" % os.write(descriptor, bytes(1_000_000)))"""


@pytest.mark.parametrize(
    ("option", "descriptor", "meanwhile", "is_continued"),
    [
        ("-u", 1, "stall", True),
        ("-u", 2, "SIGUSR1", True),
        ("-u", 1, "SIGSTOP", True),
        ("-u", 50, "stall", False),
        ("-E", 1, "stall", False),
    ],
)
def test_write_that_stays_short_returns_what_was_written(
    start, monkeypatch, option, descriptor, meanwhile, is_continued
):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    ours, theirs = os.pipe()
    target = start(sys.executable, option, "-c", ONE_LONG_WRITE, theirs, descriptor, pass_fds=[theirs])
    os.close(theirs)
    wait_until_asleep(target.pid)
    room, see_out, taken = fcntl.fcntl(ours, fcntl.F_GETPIPE_SZ), transfers._see_out, []

    def read_some_first(*arguments):
        if not taken:
            taken.append(os.read(ours, room))
            select.select([ours], [], [], 10)
            assert int(procfs.status(target.pid)["SigBlk"], 16) == 0
            if meanwhile != "stall":
                target.process.send_signal(signal.Signals[meanwhile])
        return see_out(*arguments)

    def stop_and_go():
        with halted(Halt(target.pid), Sparing({}, writers=False)):
            pass

    monkeypatch.setattr(transfers, "_see_out", read_some_first)
    as_tracer(stop_and_go, 1)
    if meanwhile == "SIGSTOP":
        wait_until(lambda: procfs.status(target.pid)["State"].startswith("T"))
        target.process.send_signal(signal.SIGCONT)
    with open(ours, "rb") as pipe:
        written, _, count = b"".join([*taken, pipe.read()]).rpartition(b"\0")
    assert int(count) == len(written) + 1 < 1_000_000
    assert (int(count) > room) == is_continued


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
