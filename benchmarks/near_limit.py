"""Takes snapshots of processes that write to their heaps near a cgroup's memory limit, and counts who dies.

    sudo python benchmarks/near_limit.py [--snapshots 60] [--megabytes 800] [--filled 0.97] [--listen] [--only WORKLOAD]

With --listen, leakhunt does without ptrace, and so has to clone. Each snapshot is checked for the target's markers.
Needs a cgroup of its own that it may make a child of. Exits with status 1 if a target is killed.
"""

import argparse
import collections
import contextlib
import ctypes
import gc
import mmap
import os
import subprocess
import sys
import threading
import time
from pathlib import Path

PAGE = 4096
MARKERS = 1000
REFUSALS = {"gave up": "refused", "ended early": "cut short"}


def rewrite(size):
    """One long C call after another, under the GIL."""
    heap, ones = bytearray(size), b"\1" * (size // PAGE)
    while True:
        heap[::PAGE] = ones
        yield


def collect(size):
    """A full collection writes to every object."""
    heap = [[] for _ in range(size // 72)]
    while heap:
        gc.collect()
        yield


def without_gil(size):
    """Two threads in C, at the top of the heap, which a dying process frees last."""
    heap = ctypes.create_string_buffer(size)
    ctypes.memset(heap, 1, size)

    def write(start):
        while True:
            ctypes.memset(start, 1, size // 14)

    for part in (1, 2):
        threading.Thread(target=write, args=[ctypes.addressof(heap) + size - part * (size // 14)], daemon=True).start()
    while True:
        yield
        time.sleep(1)


def churn(size):
    """Takes page faults all the time, but copies nothing. This one should be read."""
    heap = b"\1" * size
    while heap:
        with mmap.mmap(-1, 1 << 20, mmap.MAP_PRIVATE) as buffer:
            buffer[::PAGE] = b"\1" * 256
        time.sleep(0.005)
        yield


WORKLOADS = {each.__name__: each for each in (rewrite, collect, without_gil, churn)}


class Marker:
    pass


def serve(name, megabytes, listens):
    if listens == "True":
        __import__("leakhunt").listen()
    Marker.instances = [Marker() for _ in range(MARKERS)]
    steps = WORKLOADS[name](int(megabytes) << 20)
    next(steps)
    print("ready", flush=True)
    collections.deque(steps, maxlen=0)


def first_of(folder, *names):
    return next(folder / name for name in names if (folder / name).exists())


@contextlib.contextmanager
def running(*command):
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


@contextlib.contextmanager
def near_its_limit(name, options):
    from leakhunt.capture.linux.cgroups import cgroups_of

    folder = Path(cgroups_of(os.getpid(), "memory")[0].folder, f"leakhunt-near-limit-{os.getpid()}")
    folder.mkdir()
    try:
        enter = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', folder]
        with running(*enter, sys.executable, __file__, "--serve", name, options.megabytes, options.listen) as target:
            target.stdout.readline()
            if options.together:
                (folder / "memory.oom.group").write_text("1")
            usage = int(first_of(folder, "memory.current", "memory.usage_in_bytes").read_text())
            first_of(folder, "memory.max", "memory.limit_in_bytes").write_text(str(int(usage / options.filled)))
            yield target, first_of(folder, "memory.events", "memory.oom_control")
    finally:
        while (folder / "cgroup.procs").read_text():
            time.sleep(0.01)
        folder.rmdir()


def measure(name, options):
    from leakhunt.capture.attach import take_snapshot
    from leakhunt.errors import LeakhuntError, ProcessGone

    counts, left = collections.Counter(), options.snapshots
    while left:
        with near_its_limit(name, options) as (target, events):
            while left and target.poll() is None:
                left -= 1
                try:
                    snapshot = take_snapshot(target.pid, max_pause=options.max_pause)
                    is_exact = snapshot.of_types("__main__.Marker").sum() == MARKERS
                    is_whole = is_exact and not snapshot.process.unreadable_objects
                    counts[f"read by {snapshot.process.method}" if is_whole else "read in part"] += 1
                except ProcessGone:
                    target.wait()
                except LeakhuntError as error:
                    counts[next((what for words, what in REFUSALS.items() if words in str(error)), str(error))] += 1
            words = events.read_text().split()
            counts["OOM kills"] += int(words[words.index("oom_kill") + 1])
            counts["targets killed"] += target.poll() is not None
    return counts


def do_without_ptrace():
    from leakhunt.capture.clone import access

    def refuse(pid):
        raise PermissionError

    access._through_ptrace = refuse


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--snapshots", type=int, default=60)
    parser.add_argument("--megabytes", type=int, default=800)
    parser.add_argument("--filled", type=float, default=0.97, help="the share of its limit that a target uses")
    parser.add_argument("--rivals", type=int, default=2, help="how many processes spin meanwhile")
    parser.add_argument("--listen", action="store_true", help="reach the target through leakhunt.listen()")
    parser.add_argument("--together", action="store_true", help="set memory.oom.group, which needs cgroup v2")
    parser.add_argument("--max-pause", type=float, default=2.0)
    parser.add_argument("--only", choices=WORKLOADS)
    parser.add_argument("--serve", nargs=3, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        serve(*options.serve)
    if options.listen:
        do_without_ptrace()
    killed = 0
    with contextlib.ExitStack() as stack:
        for _ in range(options.rivals):
            stack.enter_context(running(sys.executable, "-c", "while True: pass"))
        for name in [options.only] if options.only else WORKLOADS:
            counts = measure(name, options)
            killed += counts["targets killed"]
            print(f"{name:12}", ", ".join(f"{what}: {count}" for what, count in counts.items()), flush=True)
    sys.exit(bool(killed))


if __name__ == "__main__":
    main()
