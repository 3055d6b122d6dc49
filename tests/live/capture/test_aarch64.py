"""What is different on aarch64. tools/test_aarch64.sh runs these from another processor."""

import os
import platform
import random
import select
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from attaching import CONTROLLED, assert_carries_on, refusal, wait_until, wait_until_asleep
from harness import FIXTURES, QUICKLY, TARGETS, leakhunt_json, line_marked
from other_tools import program
from watching import is_traced, measure, suspects_in

from leakhunt.capture.attach import capture
from leakhunt.capture.copy.halting import Halt, Sparing, halted
from leakhunt.capture.linux.tracing import as_tracer
from leakhunt.capture.watch.watchpoints import Watchpoints

pytestmark = pytest.mark.skipif(platform.machine() != "aarch64", reason="needs aarch64")
STEPPED_OVER = TARGETS / "stepped_over.py"
KILLS = int(os.environ.get("LEAKHUNT_TEST_KILLS", "8"))


def built(name, folder):
    library = folder / f"{name}.so"
    subprocess.run([program("cc"), "-shared", "-fPIC", "-O1", TARGETS / f"{name}.c", "-o", library], check=True)
    return library


def assert_line_is_measured(target):
    (finding,) = measure(target.pid)
    assert (finding.source_basis, str(finding.source)) == ("measured", line_marked(STEPPED_OVER, "adds"))
    assert target.ask() > 0


def method_if_large(pid):
    with capture(pid, short_pause=0) as taken:
        return taken.snapshot.process.method


def test_only_a_process_that_listens_is_cloned(start):
    target = start(sys.executable, CONTROLLED)
    assert "On aarch64, only a process that listens can be cloned" in refusal(target.pid, "clone")
    assert method_if_large(target.pid) == "copy"
    target.ask("listen")
    assert method_if_large(target.pid) == "clone"
    assert_carries_on(target)


@pytest.mark.parametrize(("stream", "threads"), [("stdout", 0), ("stderr", 1)])
def test_unbuffered_output_that_a_stop_cuts_short_is_finished_on_its_own_descriptor(start, any_python, stream, threads):
    """Only the code that called write() still knows the descriptor, and each build has other code."""
    script = f"""
import _thread, sys, time
for _ in range({threads}):
    _thread.start_new_thread(time.sleep, (1000,))
print("ready", flush=True)
input()
sys.{stream}.write("a" * 2_000_000)"""
    target = start(any_python, "-u", "-c", script, stderr=subprocess.PIPE)
    target.tell()
    with target.process.stderr, ThreadPoolExecutor(1) as reader:
        output = getattr(target.process, stream)
        select.select([output], [], [])
        wait_until_asleep(target.pid)

        def stop_and_go():
            with halted(Halt(target.pid), Sparing({}, writers=False)):
                return reader.submit(output.read)

        assert len(as_tracer(stop_and_go, 1).result()) == 2_000_000


def test_killing_the_watcher_at_any_step_leaves_the_process_running_and_fit_to_be_watched(start):
    target, chance = start(sys.executable, STEPPED_OVER), random.Random(0)
    heap, suspects = suspects_in(target.pid)
    for _ in range(KILLS):
        with Watchpoints() as watchpoints:  # which ends by killing its watcher
            watchpoints.start(heap, suspects)
            wait_until(lambda: is_traced(target.pid))
            time.sleep(chance.uniform(0, 0.02))
        assert target.ask() > 0
    assert_line_is_measured(target)


def test_a_write_just_before_a_system_call_is_not_followed_into_it(start, tmp_path):
    assert_line_is_measured(start(sys.executable, STEPPED_OVER, built("store_then_call", tmp_path)))


def test_fragmentation_is_found_in_a_program_that_leakhunt_starts():
    """The fixture's memory stops growing in the time that an emulator takes to start a hunt."""
    document = leakhunt_json("run", *QUICKLY, "--", sys.executable, FIXTURES / "sampler.py")
    assert [(each["kind"], each["path"]) for each in document["findings"]] == [("fragmentation", "__main__.sample[*]")]


def test_a_stack_with_signed_return_addresses_is_unwound(start, extension):
    if "paca" not in Path("/proc/cpuinfo").read_text().split():
        pytest.skip("the processor lacks pointer authentication")
    environment = extension(sys.executable, "-mbranch-protection=standard")
    target = start(sys.executable, FIXTURES / "extension.py", "lost_malloc", env=environment)
    finding, *_ = measure(target.pid, hits=3)
    assert "checksum" in [frame.function for frame in finding.stacks[0].frames]


def test_a_process_whose_malloc_tags_its_pointers_is_refused(start, tmp_path):
    environment = os.environ | {"LD_PRELOAD": str(built("tagging_malloc", tmp_path))}
    target = start(sys.executable, "-Suc", "print('ready'); print(input())", env=environment)
    assert "tags its pointers" in refusal(target.pid)
    assert target.ask("7") == 7
