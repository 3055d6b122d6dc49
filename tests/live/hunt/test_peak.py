"""`peak` on real programs. Each waits at its peak until the test has seen a snapshot, so speed does not matter."""

import json
import os
import re
import signal
import subprocess
import sys
from contextlib import contextmanager

import psutil
import pytest
from attaching import wait_until
from cgroups import Group, own_cgroup
from harness import LEAKHUNT, QUICKLY, TARGETS, leakhunt, leakhunt_json, line_marked

from leakhunt.capture.held import HeldCapture
from leakhunt.capture.linux import procfs
from leakhunt.explain.top import Listing
from leakhunt.heap.graph.analysis import Heap

PEAKS = TARGETS / "peaks.py"
ROWS = "thread -> summarise() -> local 'rows'"


@contextmanager
def peak(*arguments, prefix=()):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen(
        [*map(str, [*prefix, *LEAKHUNT, "peak", "--for", "100s", *arguments])], text=True, **pipes
    ) as running:
        try:
            yield running
        finally:
            running.terminate()


def until(running, pattern):
    """Reads its progress up to a line that matches."""
    return next(filter(None, (re.search(pattern, line) for line in running.stderr)))


def until_snapshot_of(running, megabytes):
    while float(until(running, r"a snapshot at RSS ([\d.]+) MB")[1]) < megabytes:
        pass


def result(running):
    output, progress = running.communicate(timeout=120)
    assert running.returncode == 0, progress
    return json.loads(output)


def test_the_holder_and_the_line_at_a_programs_peak(tmp_path):
    with peak("--json", "--save", tmp_path / "kept", "--", sys.executable, PEAKS, "brief") as running:
        until_snapshot_of(running, 148)
        running.stdin.write("\n\n")
        found = result(running)
    assert found["holders"][0]["path"] == ROWS
    assert found["holders"][0]["bytes"] > 130e6
    assert found["peak_rss"] >= found["rss"] == pytest.approx(found["peak_rss"] * found["share_of_peak"])
    assert found["share_of_peak"] > 0.9
    assert "summarise" in [frame["function"] for frame in found["threads"][0]["stack"]]
    assert found["notes"][-1] == "The program ended with status 0."
    assert [str(each) for each in (tmp_path / "kept").iterdir()] == [found["file"]]


def test_ctrl_c_reports_on_a_running_process_and_leaves_it_alone(start):
    target = start(sys.executable, PEAKS, "brief")
    with peak(target.pid) as running:
        wait_until(lambda: copies_and_clones(target, running))
        running.send_signal(signal.SIGINT)
        output, _ = running.communicate(timeout=120)
    assert running.returncode == 0
    assert ROWS in output
    assert f"summarise() at {line_marked(PEAKS, 'at its peak')}" in output
    assert target.ask() == "ready"


def copies_and_clones(target, running):
    return [child for pid in (target.pid, running.pid) for child in psutil.Process(pid).children()]


def test_an_instant_is_walked_after_the_process_has_gone(start, method):
    target, kept = start(sys.executable, PEAKS, "brief"), []
    first = HeldCapture(target.pid, kept.append, method=method)
    wait_until(lambda: first.instant or first.is_over)
    assert target.ask() == "ready"
    second = HeldCapture(target.pid, kept.append, method=method)
    wait_until(lambda: second.instant or second.is_over)
    second.drop()
    wait_until(lambda: second.is_over)
    target.process.kill()
    target.process.wait()
    first.walk()
    wait_until(lambda: first.is_over)
    assert (first.failure, second.failure) == (None, None)
    (snapshot,) = kept
    assert Listing(Heap(snapshot)).whole(1).holders[0].path == ROWS


def test_above_a_size_it_touches_nothing_until_then_and_ends_when_the_peak_is_over(start):
    target = start(sys.executable, PEAKS, "later")
    with peak(target.pid, "--above", "100MB", "--json") as running:
        until(running, "Waiting until RSS is above 100.0 MB")
        assert not copies_and_clones(target, running)
        target.ask()
        until_snapshot_of(running, 100)
        target.ask()
        found = result(running)
    assert found["holders"][0]["path"] == ROWS
    assert target.is_alive


@pytest.mark.parametrize("is_inside", [False, True], ids=["from outside", "under the same limit"])
def test_a_process_that_a_limit_kills_leaves_a_snapshot(start, tmp_path, is_inside):
    folder, saved = own_cgroup("memory") / f"leakhunt-test-{os.getpid()}", tmp_path / "last.leakhunt"
    folder.mkdir()
    group = Group(folder)
    try:
        group.file("memory.max", "memory.limit_in_bytes").write_text(str(500_000_000))
        for no_swap in ("memory.swappiness", "memory.swap.max"):
            if (folder / no_swap).exists():
                group.set(no_swap, 0)
        target = start(*group.prefix, sys.executable, PEAKS, "leak")
        with peak(target.pid, "--above", "85%", "--save", saved, prefix=group.prefix * is_inside) as running:
            until(running, "Waiting until it is above 85% of its limit of")
            while procfs.anonymous_rss(target.pid) < (140e6 if is_inside else 430e6):
                target.ask()
            until_snapshot_of(running, 50 if is_inside else 400)
            target.tell()
            while target.process.stdout.readline():
                target.tell()
        assert target.process.wait() == -signal.SIGKILL
    finally:
        target.process.kill()
        group.remove()
    assert leakhunt_json("top", saved)["holders"][0]["path"] == "__main__.KEPT"


def test_a_threshold_that_is_never_reached_is_status_3(start):
    done = leakhunt("peak", start(sys.executable, PEAKS, "later").pid, "--above", "1GB", "--for", "0.2s", status=3)
    assert "Give a lower --above" in done.stderr


@pytest.mark.parametrize("above", ["85", "0%", "100%", "lots"])
def test_a_threshold_must_be_a_size_or_a_share(above):
    assert "neither a size" in leakhunt("peak", os.getpid(), "--above", above, status=2).stderr


def test_a_hunt_mentions_a_peak_that_no_snapshot_saw(start):
    target = start(sys.executable, PEAKS, "brief")
    target.ask()
    notes = leakhunt_json("hunt", target.pid, "--rounds", 3, *QUICKLY, status=None)["notes"]
    assert any(re.search(r"peaked at 1[56]\d\.\d MB.*`leakhunt peak`", note) for note in notes)
