"""What the tests of attaching share: the controlled target, and ways to see that it is as it was."""

import json
import os
import runpy
import signal
import struct
import subprocess
import sys
import sysconfig
import time
from contextlib import contextmanager
from types import SimpleNamespace

import psutil
import pytest
from harness import LEAKHUNT, TARGETS, Target
from other_tools import missing, program

from leakhunt.capture.attach import take_snapshot
from leakhunt.capture.linux import procfs
from leakhunt.errors import LeakhuntError

CONTROLLED = TARGETS / "controlled.py"
SOAK = TARGETS.parent.parent / "benchmarks" / "soak.py"
soak = SimpleNamespace(**runpy.run_path(str(SOAK)))
METHODS = ("copy", "clone")
LIKE_DOCKER = "mount=deny,keyctl=deny,unshare=deny,bpf=deny,new_namespace=deny,clone3=absent"


def confined(rules):
    return [sys.executable, TARGETS / "confined.py", rules]


def need_root():
    if os.geteuid():
        missing("needs root")


def build_thread_states(folder):
    library = folder / "thread_states.so"
    subprocess.run([program("cc"), "-shared", "-fPIC", "-O1", TARGETS / "thread_states.c", "-o", library], check=True)
    return library


def build_meddling(folder):
    flags = ["-shared", "-fPIC", "-O1", "-Wl,--build-id", f"-I{sysconfig.get_path('include')}"]
    subprocess.run([program("cc"), *flags, TARGETS / "meddling.c", "-o", folder / "meddling.so"], check=True)
    return folder


@contextmanager
def traced_by_another(pid):
    """It seizes the main thread, as a debugger would, and stops nothing."""
    script = f"""
from leakhunt.capture.linux.ptrace import Tracee
Tracee({pid})
print("ready", flush=True)
input()"""
    tracer = Target([sys.executable, "-c", script])
    try:
        yield tracer
    finally:
        tracer.stop()


def gcore(pid, folder):
    subprocess.run([program("gcore"), "-o", folder / "gcore", str(pid)], check=True, capture_output=True)
    return folder / f"gcore.{pid}"


def python_graph(snapshot):
    """By address: each object's type, size, count and place, and its references to objects with their kinds."""
    addresses, is_object = snapshot.address.tolist(), snapshot.is_object.tolist()
    targets, kinds = snapshot.edge_target.tolist(), snapshot.labels[["kind", "flags"]][snapshot.edge_label].tolist()
    columns = (snapshot.size.tolist(), snapshot.refcount.tolist(), snapshot.flags.tolist())
    return {
        addresses[row]: (
            snapshot.type_name(row),
            *(column[row] for column in columns),
            sorted((addresses[targets[edge]], kinds[edge]) for edge in snapshot.edges(row) if is_object[targets[edge]]),
        )
        for row in range(len(snapshot))
        if is_object[row]
    }


def wait_until_asleep(pid):
    wait_until(lambda: "running" not in procfs.threads(pid, "syscall").values())


def wait_until(condition, every=0.002):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(every)


def helper_threads(pid):
    return [name for name in procfs.threads(pid, "comm").values() if name.startswith("leakhunt")]


def assert_sees_markers(pid, method="auto", **options):
    snapshot = take_snapshot(pid, method=method, **options)
    assert snapshot.of_types("__main__.Marker").sum() == 1000
    return snapshot


def assert_carries_on(target, pid=None):
    pid = pid or target.pid
    assert target.ask("ping") == "pong"
    wait_until(lambda: not helper_threads(pid))
    assert psutil.Process(pid).children() == []


def allowing(interpreter, faults):
    """Stands for a leakhunt that finds memory tight, sets the limit on page faults once, and is then killed."""
    limit = struct.pack("<q", procfs.page_faults(interpreter.pid) + faults)
    return lambda address: interpreter.memory.write(address, limit)


def refusal(pid, method="auto", **options):
    with pytest.raises(LeakhuntError) as raised:
        take_snapshot(pid, method=method, **options)
    return str(raised.value)


def run_leakhunt(prefix, *arguments, **options):
    command = map(str, [*prefix, *LEAKHUNT, *arguments])
    return subprocess.run(list(command), capture_output=True, text=True, timeout=120, **options)


def markers_in(top):
    assert top.returncode == 0, top.stderr
    return {row["name"]: row["count"] for row in json.loads(top.stdout)["types"]}["__main__.Marker"]


@contextmanager
def during(target, activity):
    assert target.ask(f"during {activity}") == "ready"
    yield
    os.kill(target.pid, signal.SIGUSR1)
    assert target.read() is True


def nudge(target):
    """One byte, for a target that waits in read()."""
    os.write(target.process.stdin.fileno(), b"\n")
    return target.read()
