"""leakhunt beside guppy3, pympler, objgraph and a bare fork, on one heap, in one run.

python benchmarks/large_heap.py [--instances N] [--alone]
"""

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil

from leakhunt.capture.linux import procfs
from leakhunt.diagnose.crosscheck import plan_cuts
from leakhunt.heap import file
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.holders import largest_holders
from leakhunt.model.freeing import Simulation

REPEATS = 3
MB = 1e6


@contextmanager
def target(script, *arguments):
    """Yields the process's id, and a way to ask it something."""
    command = [sys.executable, Path(__file__).with_name(script), *map(str, arguments)]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:

        def ask(name):
            print(name, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        try:
            assert process.stdout.readline() == "ready\n"
            yield process.pid, ask
        finally:
            process.kill()


def leakhunt(*arguments):
    """Its JSON, its time from start to finish, and its peak memory."""
    start = time.perf_counter()
    # A small parent, because a child's peak starts from that of the process that it was forked from.
    measure = "import os, sys; print(os.wait4(os.spawnv(os.P_NOWAIT, sys.argv[1], sys.argv[1:]), 0)[2].ru_maxrss)"
    command = [sys.executable, "-Sc", measure, sys.executable, "-m", "leakhunt", *map(str, arguments), "--json"]
    document, peak = subprocess.check_output(command, text=True, cwd=tempfile.gettempdir()).strip().rsplit("\n", 1)
    return json.loads(document), time.perf_counter() - start, int(peak) * 1024


def clone_memory(pid):
    """The most that a clone had to itself, page tables included, while a snapshot was taken."""
    runner, most = threading.Thread(target=leakhunt, args=("top", "--method=clone", pid)), 0
    runner.start()
    while runner.is_alive():
        for clone in psutil.Process(pid).children():
            with suppress(OSError):
                own = procfs.size_in(procfs.status(clone.pid, "smaps_rollup"), "Private_Dirty")
                most = max(most, own + procfs.size_in(procfs.status(clone.pid), "VmPTE"))
        time.sleep(0.02)
    return most


def pause_beside_fork(pid, ask):
    """The pause is the longest that a ticking thread in the target was held up."""
    ask("start_ticking")
    forks, pauses = [], []
    for _ in range(REPEATS):
        forks.append(ask("fork") * 1e3)
        ask("pause")
        leakhunt("top", "--method=clone", pid)
        pauses.append(ask("pause") * 1e3)
    fork, each = statistics.median(forks), ", ".join(f"{pause:.1f}" for pause in pauses)
    allowed = f"twice that plus 10 is {2 * fork + 10:.1f}"
    return f"pause {statistics.median(pauses):.1f} ms ({each}); bare fork {fork:.1f} ms; {allowed}"


def measure_leakhunt(instances):
    with target("big_heap.py", instances) as (pid, ask), tempfile.TemporaryDirectory() as folder:
        runs = [leakhunt("top", "--method=clone", pid) for _ in range(REPEATS)]
        top, seconds, peak = runs[0][0], statistics.median(run[1] for run in runs), max(run[2] for run in runs)
        objects, rss, added = top["objects"], top["rss"], clone_memory(pid)
        print(f"heap: {objects:,} objects, RSS {rss / MB:,.0f} MB, CPython {top['python']}, {os.cpu_count()} cores")
        print(
            f"leakhunt top: {seconds:.2f} s, {seconds / objects * 1e9:.0f} ns an object; first"
            f" {top['holders'][0]['path']}"
        )
        print(f"leakhunt's peak: {peak / MB:,.0f} MB, {peak / objects:.0f} bytes an object")
        print(f"the clone adds: {added / MB:.1f} MB, {added / rss:.1%} of RSS")

        saved = Path(folder, "snapshot")
        leakhunt("snapshot", pid, "-o", saved)
        print(f"file: {saved.stat().st_size / MB:.1f} MB, {saved.stat().st_size / objects:.1f} bytes an object")

        print(pause_beside_fork(pid, ask))
        measure_model(saved)
    return seconds


def measure_model(saved):
    heap = Heap(file.load(saved))
    holder = [largest_holders(heap, 1)[0].obj]
    start = time.perf_counter()
    freed = Simulation(heap.snapshot).free_by_cutting(plan_cuts(heap, np.array(holder), np.empty(0, int)))
    print(
        f"model: emptying it frees {freed.objects.sum():,} objects and {freed.arenas} arenas,"
        f" predicted in {time.perf_counter() - start:.1f} s"
    )


def measure_other(tool, instances, ours):
    with target("big_heap.py", instances) as (pid, ask):
        before, start = procfs.size_in(procfs.status(pid), "VmHWM"), time.perf_counter()
        ask(tool)
        seconds, added = time.perf_counter() - start, procfs.size_in(procfs.status(pid), "VmHWM") - before
        print(
            f"{tool}: {seconds:.1f} s with the target stopped, adding {added / MB:,.0f} MB; {seconds / ours:.1f}"
            " times leakhunt's"
        )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--instances", type=int, default=2_000_000, help="each is six objects")
    parser.add_argument("--alone", action="store_true", help="leave out the other tools")
    options = parser.parse_args()
    ours = measure_leakhunt(options.instances)
    for tool in () if options.alone else ("guppy3", "pympler", "objgraph"):
        measure_other(tool, options.instances, ours)


if __name__ == "__main__":
    main()
