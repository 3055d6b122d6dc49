"""A process that is watched behaves as it would have."""

import json
import signal
import subprocess
import sys
import time

import pytest
from attaching import SOAK, confined, wait_until
from harness import QUICKLY, TARGETS, leakhunt, leakhunt_json, line_marked
from watching import is_traced, suspects_in

from leakhunt.capture.linux import procfs
from leakhunt.capture.watch.watcher import budget
from leakhunt.capture.watch.watchpoints import Watchpoints


def start_watching(watchpoints, pid):
    watchpoints.start(*suspects_in(pid))


@pytest.fixture
def watchpoints():
    with Watchpoints() as watchpoints:
        yield watchpoints


@pytest.fixture
def target(start):
    return start(sys.executable, TARGETS / "watched_at_work.py")


@pytest.fixture
def watched(target, watchpoints):
    start_watching(watchpoints, target.pid)
    wait_until(lambda: is_traced(target.pid))
    return target


def test_signals_children_and_long_writes_are_as_ever(watched, watchpoints):
    for job, answer in (("signals", 200), ("children", [7, 8]), ("long_writes", [200_000])):
        wait_until(lambda: is_traced(watched.pid))
        assert watched.ask(job) == answer
    watchpoints.stop(watched.pid)
    assert watchpoints.stops
    assert not is_traced(watched.pid)


def test_unbuffered_output_is_whole_though_children_end_as_it_is_written(start, watchpoints):
    target = start(sys.executable, "-u", TARGETS / "watched_at_work.py", stderr=subprocess.PIPE)
    start_watching(watchpoints, target.pid)
    wait_until(lambda: is_traced(target.pid))
    target.tell("write_as_children_end")
    target.tell("end")
    received = 0
    with target.process.stderr as output:
        while text := output.read(50_000):
            received += len(text)
            time.sleep(0.005)
    assert received == target.read()


def test_hits_of_a_thread_that_blocks_the_signal_close_the_window_too(watched):
    assert watched.ask("add_with_signals_blocked") < 0.3


def test_it_stays_stopped_until_it_is_continued(watched, watchpoints):
    watched.process.send_signal(signal.SIGSTOP)
    wait_until(lambda: procfs.status(watched.pid)["State"].startswith("T"))
    watchpoints.stop(watched.pid)
    wait_until(lambda: all("State:\tT" in each for each in procfs.threads(watched.pid, "status").values()))
    watched.process.send_signal(signal.SIGCONT)
    assert watched.ask("children") == [7, 8]


def test_its_parent_gets_its_exit_status(watched, watchpoints):
    watched.tell("end")
    assert watched.process.wait(10) == 9
    watchpoints.stop(watched.pid)
    assert not watchpoints.refusals


def test_it_can_become_another_program(watched):
    assert watched.ask("become_cat") is True
    assert watched.ask("5") == 5


def test_another_leakhunt_gets_its_turn(watched):
    assert leakhunt_json("top", watched.pid)["holders"]


def test_no_signal_is_sent_that_it_handles(target, watchpoints):
    target.ask("take_signals")
    for _ in range(3):  # it may be told to stop before it has begun
        start_watching(watchpoints, target.pid)
        time.sleep(0.5)
        watchpoints.stop(target.pid)
    assert "SIGURG and SIGWINCH" in watchpoints.refusals[target.pid]
    assert target.ask("count_received") == 0


def test_the_stops_keep_to_their_budget(start, watchpoints):
    busy = "import itertools; kept = []; print('ready', flush=True)\nfor n in itertools.count():\n"
    target = start(sys.executable, "-c", busy + " kept.append(bytes(9)); n % 40 and kept.pop()")
    start_watching(watchpoints, target.pid)
    began = time.monotonic()
    for _ in range(3):  # windows
        wait_until(lambda: is_traced(target.pid), every=0.0005)
        wait_until(lambda: not is_traced(target.pid))
    watchpoints.stop(target.pid)
    allowed = budget.MOST_SAVED + budget.SHARE * (time.monotonic() - began)
    assert 0 < watchpoints.stops <= allowed / budget.UNSEEN_PER_STOP + 1


@pytest.mark.parametrize(("action", "remedy"), [("deny", "--cap-add PERFMON"), ("kill", "A seccomp filter forbids")])
def test_where_watchpoints_are_forbidden_the_line_is_inferred_and_the_remedy_given(start, action, remedy):
    target = start(sys.executable, TARGETS / "watched.py", "coroutine")
    command = [*confined(f"perf_event_open={action}"), sys.executable, "-m", "leakhunt", "hunt", target.pid, "--json"]
    document = json.loads(subprocess.run([*map(str, command), *QUICKLY], capture_output=True, timeout=300).stdout)
    (finding,) = document["findings"]
    assert (finding["source"], finding["source_basis"]) == (
        line_marked(TARGETS / "watched.py", "coroutine"),
        "inferred",
    )
    assert any(remedy in note for note in document["notes"])


def test_with_no_watch_nothing_is_measured(start):
    target = start(sys.executable, TARGETS / "watched.py", "coroutine")
    report = leakhunt("hunt", target.pid, "--no-watch", *QUICKLY, status=1).stdout
    assert "(inferred)" in report
    assert "measured" not in report


def test_short_soak():
    command = [sys.executable, SOAK.with_name("watch_soak.py"), "--times", "12", "--only", "threaded"]
    done = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stdout + done.stderr
    result = json.loads(done.stdout)
    assert (result["kills"], result["suspensions"]) == (6, 6)
    assert result["requests"]
