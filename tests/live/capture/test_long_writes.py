"""A stop in the middle of a long write loses none of the target's output."""

import fcntl
import os
import select
import signal
import subprocess
import sys
import threading

import pytest
from attaching import (
    wait_until,
    wait_until_asleep,
)
from harness import TARGETS

from leakhunt.capture import transfers
from leakhunt.capture.attach import take_snapshot
from leakhunt.capture.copy.halting import Halt, Sparing, halted
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.tracing import as_tracer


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
