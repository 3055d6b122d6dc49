"""leakhunt at its extremes: deep, wide and native heaps, and a small one. With --huge, also 100 million objects."""

import statistics
import subprocess
import sys
import time

from large_heap import MB, leakhunt, pause_beside_fork, target

CASES = [("chain", 10_000_000), ("wide_list", 50_000_000), ("native_blocks", 1_000_000), ("native_blocks", 10_000_000)]


def report(name, script, *arguments):
    with target(script, *arguments) as (pid, ask):
        top, seconds, peak = min((leakhunt("top", "--method=clone", pid) for _ in range(2)), key=lambda run: run[1])
        first, objects = top["holders"][0], top["objects"]
        print(
            f"{name}: {objects:,} objects, {seconds:.2f} s ({seconds / objects * 1e9:.0f} ns an object),"
            f" peak {peak / MB:,.0f} MB"
        )
        print(f"  {first['path'][:60]} retains {first['bytes'] / MB:,.0f} MB; {pause_beside_fork(pid, ask)}")


def small_things():
    with target("big_heap.py", 10_000) as (pid, _):
        _, seconds, _ = leakhunt("hunt", pid, "--every", "1ms", "--rounds", "5")
    print(f"a five-round hunt of a small process, with no waits: {seconds:.2f} s")

    def elapsed(*arguments):
        start = time.perf_counter()
        subprocess.run([sys.executable, *arguments], stdout=subprocess.DEVNULL, check=True)
        return time.perf_counter() - start

    helps, bare = (
        statistics.median(elapsed(*words) for _ in range(9)) for words in (["-m", "leakhunt", "--help"], ["-c", ""])
    )
    print(f"leakhunt --help: {helps * 1e3:.0f} ms, of which Python's own start is {bare * 1e3:.0f}")


small_things()
for kind, count in CASES:
    report(f"{kind} of {count:,}", "odd_heaps.py", kind, count)
if "--huge" in sys.argv:
    for instances in (2_000_000, 16_700_000):
        report(f"{instances:,} instances", "big_heap.py", instances)
