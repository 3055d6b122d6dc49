"""The pause for each GB of heap, of a copy and of a clone, beside a full collection of the same heap.

    python benchmarks/pauses.py [--megabytes 1000] [--snapshots 5] [--python EXE] [--priority]

The target runs Python all the while, since one that sleeps is not paused by a copy at all. It also notes the longest
time for which it stood still, which is the pause as it feels it. Each figure is a median.
"""

import argparse
import gc
import json
import os
import select
import statistics
import subprocess
import sys
import time

BYTES_PER_RECORD = 390
# A process that has forked shares its pages, which a copy must then read in a slower way.
HEAPS = ("own", "shared_with_a_fork")


def serve(megabytes, heap):
    """Each byte that comes is answered with the longest stall since the last, or for `c` with a collection's time."""
    gc.disable()
    records = [{"id": n, "name": f"record {n}", "tags": [n]} for n in range(megabytes * 10**6 // BYTES_PER_RECORD)]
    reader, writer = os.pipe()
    if heap != "own" and not os.fork():
        os.close(writer)
        os._exit(len(os.read(reader, 1)))
    print(0, flush=True)
    longest, before = 0.0, time.monotonic()
    while records:
        for _ in range(1000):
            pass
        longest, before = max(longest, time.monotonic() - before), time.monotonic()
        if select.select([0], [], [], 0)[0]:
            if os.read(0, 1) == b"c":
                gc.collect()
                longest = time.monotonic() - before
            print(longest, flush=True)
            longest, before = 0.0, time.monotonic()


def measure(heap, options):
    from leakhunt.capture.attach import take_snapshot

    command = [options.python, __file__, "--megabytes", str(options.megabytes), "--serve", heap]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as target:

        def ask(request):
            os.write(target.stdin.fileno(), request)
            return float(target.stdout.readline())

        try:
            target.stdout.readline()
            runs = {"copy": [], "clone": []}
            for _ in range(options.snapshots):
                for method, figures in runs.items():
                    ask(b"?")
                    began = time.monotonic()
                    process = take_snapshot(target.pid, method=method, max_pause=60).process
                    figures.append((process.pause_ms, 1e3 * ask(b"?"), 1e3 * (time.monotonic() - began)))
            collection = statistics.median(1e3 * ask(b"c") for _ in range(3))
        finally:
            target.kill()
    gigabytes = process.anonymous / 1e9
    result = {"heap": heap, "gigabytes": round(gigabytes, 2), "collection_ms_per_gb": round(collection / gigabytes)}
    for method, figures in runs.items():
        pause, felt, whole = (statistics.median(column) for column in zip(*figures))  # noqa: B905
        result[method] = {
            "pause_ms_per_gb": round(pause / gigabytes),
            "felt_ms_per_gb": round(felt / gigabytes),
            "share_of_a_collection": round(pause / collection, 3),
            "whole_snapshot_ms_per_gb": round(whole / gigabytes),
        }
    return result


def put_copies_first():
    """This stands in for free cores on a busy machine: leakhunt and its helper run in real time during a copy."""
    from leakhunt.capture.copy.helper import Helper

    def switching(method, policy, priority):
        def switch(helper, *arguments):
            method(helper, *arguments)
            os.sched_setscheduler(helper.pid, policy, os.sched_param(priority))
            os.sched_setscheduler(0, policy, os.sched_param(2 * priority))

        return switch

    Helper.__init__ = switching(Helper.__init__, os.SCHED_RR, 1)
    Helper.end_orders = switching(Helper.end_orders, os.SCHED_OTHER, 0)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", type=int, default=1000)
    parser.add_argument("--snapshots", type=int, default=5)
    parser.add_argument("--python", default=sys.executable, help="the target's interpreter")
    parser.add_argument("--priority", action="store_true", help="let the copy go before other work; needs root")
    parser.add_argument("--serve", choices=HEAPS, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.serve:
        return serve(options.megabytes, options.serve)
    if options.priority:
        put_copies_first()
    for heap in HEAPS:
        print(json.dumps(measure(heap, options)), flush=True)


if __name__ == "__main__":
    main()
