"""The helper that holds a copy has no rights, and does not outlive leakhunt."""

import os
import sys
import time
from pathlib import Path

import psutil
from attaching import (
    CONTROLLED,
    build_meddling,
    confined,
    gcore,
    markers_in,
    run_leakhunt,
    wait_until,
)

from leakhunt.capture.attach import capture
from leakhunt.capture.files import snapshot_in
from leakhunt.capture.linux import procfs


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
