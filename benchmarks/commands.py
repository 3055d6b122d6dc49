"""Every command, the API and the pytest plugin, on regular and irregular heaps of two sizes, beside guppy3.

python benchmarks/commands.py [--heaps json,graph] [--jobs why,hunt] [--rounds N]

A job's cost is its time for each snapshot that it reads, over that of `top` on the same heap. `run` and `tune`
are left out: they take as long as the program that they start.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import suppress
from pathlib import Path
from subprocess import PIPE, STDOUT

import psutil

from leakhunt.capture.linux import procfs

TARGET = Path(__file__).resolve().with_name("real_heaps.py")
# For each heap: a type for `why`, and how many times as fast as guppy3 `top` should be.
HEAPS = {
    "imports": ("function", 5),
    "json": ("dict", 10),
    "syntax": ("ast.Call", 10),
    "graph": ("Vertex", 10),
    "regular": ("Record", 15),
    "orders": ("Order", 10),
    "tasks": ("_asyncio.Task", 10),
}
SCALES = SMALL, LARGE = 0.1, 1
MOST_COST, MOST_SCALING = 5, 13
MB = 1e6
GAPS = []  # each figure over its limit, and what it is
HUNT = "hunt {pid} --every 10ms --rounds"
# Each job's arguments, and how many snapshots it reads. The process leaks from the first hunt on.
COMMANDS = {
    "top PATH": ("top {pid} __main__.DATA", 1),
    "top --html": ("top {pid} --html page.html", 1),
    "why": ("why {pid} {type}", 1),
    "why --graph": ("why {pid} {type} --graph paths.dot", 1),
    "gc": ("gc {pid}", 1),
    "memory": ("memory {pid}", 1),
    "verify": ("verify {pid}", 1),
    "peak": ("peak {pid} --above 1MB --for 100ms", 1),
    "ps": ("ps", 1),
    "snapshot": ("snapshot {pid} -o saved", 1),
    "top FILE": ("top saved", 1),
    "report FILE": ("report saved", 1),
    "diff": ("diff saved {pid}", 2),
    "export folded": ("export saved --format folded -o folded", 1),
    "export heapsnapshot": ("export saved --format heapsnapshot -o heapsnapshot", 1),
    "export parquet": ("export saved --format parquet -o parquet", 1),
    "hunt": (f"{HUNT} 5", 5),
    "hunt --html --save": (f"{HUNT} 5 --html page.html --save rounds", 5),
    "report": ("report rounds", 5),
}
# These run in the process that has the heap. They are timed from when that is built, and it counts their snapshots.
IN_PROCESS = {
    "API snapshot": f"{TARGET} api_snapshot",
    "API assertion": f"{TARGET} api_assertion",
    "check": f"-m leakhunt check {TARGET}:leak",
    "pytest": f"-m pytest -qs -p no:cacheprovider -c /dev/null --leakhunt {TARGET}::test_leak",
}
FAILED = re.compile(r"^Error: |^Traceback|^Usage: ", re.MULTILINE)


class Heap:
    def __init__(self, name, scale, folder):
        self.name, self.type = name, HEAPS[name][0]
        self._how = {"cwd": folder, "env": os.environ | {"HEAP": name, "SCALE": str(scale)}, "text": True}

    def __enter__(self):
        self._target = subprocess.Popen([sys.executable, TARGET], stdin=PIPE, stdout=PIPE, **self._how)
        assert self._target.stdout.readline().startswith("ready")
        self.pid = self._target.pid
        return self

    def __exit__(self, *_):
        self._target.kill()
        self._target.communicate()

    def ask(self, function):
        """Returns the seconds that it took."""
        start = time.time()
        print(function, file=self._target.stdin, flush=True)
        assert self._target.stdout.readline()
        return time.time() - start

    def start(self, words):
        command = [sys.executable, *words.format(pid=self.pid, type=self.type).split()]
        return subprocess.Popen(command, stdout=PIPE, stderr=STDOUT, **self._how)

    def time(self, words, snapshots=1):
        """Returns the seconds for each snapshot."""
        start, output = time.time(), self.start(words).communicate()[0]
        assert not FAILED.search(output), output
        if own := re.search(r"ready ([\d.]+).*snapshots (\d+)", output, re.DOTALL):
            start, snapshots = float(own[1]), int(own[2])
        return (time.time() - start) / snapshots

    def peaks(self, words):
        """The most memory that leakhunt has had itself, and the most that a copy has: 0 if the target is cloned."""
        with self.start(words) as process:
            reader, own, copy = threading.Thread(target=process.stdout.read), 0, 0
            reader.start()
            while reader.is_alive():
                with suppress(OSError, psutil.Error):
                    own = max(own, procfs.size_in(procfs.status(process.pid), "VmHWM"))
                    children = [procfs.status(each.pid) for each in psutil.Process(process.pid).children()]
                    copies = [each for each in children if each["Name"] == "leakhunt=copy"]
                    copy = max([copy, *(procfs.size_in(each, "RssAnon") for each in copies)])
                time.sleep(0.02)
        return own, copy


def measure(heap, jobs, rounds):
    """Returns each job's seconds for a snapshot."""
    about = json.loads(heap.start("-m leakhunt top {pid} --json").communicate()[0])
    print(f"\n{heap.name}: {about['objects']:,} objects, RSS {about['rss'] / MB:,.0f} MB")
    seconds = {"top": statistics.median(heap.time("-m leakhunt top {pid}") for _ in range(3))}
    for job in jobs:
        if job == "hunt":
            heap.ask("start_leaking")
        if job in IN_PROCESS:
            seconds[job] = heap.time(IN_PROCESS[job])
        else:
            seconds[job] = heap.time(f"-m leakhunt {COMMANDS[job][0]}", COMMANDS[job][1])
    print("  " + ", ".join(f"{job} {each:.2f} s" for job, each in seconds.items()), flush=True)
    if rounds:
        heap.ask("start_leaking")
        weigh_hunt(heap, rounds, "a small leak")
        heap.ask("leak_the_heap")
        weigh_hunt(heap, rounds, "the whole heap leaked")
    return seconds


def weigh_hunt(heap, rounds, case):
    allowed = 1.5 * psutil.Process(heap.pid).memory_info().rss + 100 * MB
    own, copy = heap.peaks(f"-m leakhunt {HUNT} {rounds}")
    print(f"  {case}: a hunt peaks at {own / MB:,.0f} MB of {allowed / MB:,.0f}; the copy has {copy / MB:,.0f} MB")
    GAPS.append((own / allowed, f"a hunt's memory on {heap.name}, with {case}"))


def compare(name, jobs, rounds):
    seconds = {}
    for scale in SCALES:
        with tempfile.TemporaryDirectory() as folder:
            with Heap(name, scale, folder) as heap:
                seconds[scale] = measure(heap, jobs, rounds if scale == LARGE else 0)
            # guppy3 leaves much in the process, so it gets one of its own.
            with Heap(name, scale, folder) as heap:
                lead = (theirs := heap.ask("guppy3")) / seconds[scale]["top"]
            print(f"  guppy3 {theirs:.2f} s, or {lead:.1f} times as long as top", flush=True)
    GAPS.append((HEAPS[name][1] / lead, f"top beside guppy3 on {name}"))
    print(f"\n  {name:<22}small  large  large over small")
    for job in seconds[LARGE]:
        costs = [seconds[scale][job] / seconds[scale]["top"] for scale in SCALES]
        scaling = seconds[LARGE][job] / seconds[SMALL][job]
        print(f"  {job:<22}{costs[0]:>5.1f}{costs[1]:>7.1f}{scaling:>7.1f}")
        GAPS.append((max(costs) / MOST_COST, f"the cost of {job} on {name}"))
        GAPS.append((scaling / MOST_SCALING, f"the scaling of {job} on {name}"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--heaps", default=",".join(HEAPS))
    parser.add_argument("--jobs", default=",".join([*COMMANDS, *IN_PROCESS]), help="`snapshot` saves what others read")
    parser.add_argument("--rounds", type=int, default=20, help="of the hunt whose memory is measured; 0 for none")
    options = parser.parse_args()
    for name in options.heaps.split(","):
        compare(name, list(filter(None, options.jobs.split(","))), options.rounds)
    GAPS.sort(reverse=True)
    print("\nFigures over their limits, worst first:" if GAPS[0][0] > 1 else "\nThe figure nearest to its limit:")
    for gap, what in [each for each in GAPS if each[0] > 1] or GAPS[:1]:
        print(f"  {gap:.2f} times: {what}")


if __name__ == "__main__":
    main()
