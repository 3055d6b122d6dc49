"""The benchmarks' target: a dict of instances, each with an int, a str and a list of one float.

    big_heap.py [INSTANCES]     2 million by default, which is 12 million objects

It prints `ready`, and then answers each line of its input, which names a function here, with a line of JSON.
"""

import gc
import json
import os
import sys
import threading
import time


class Record:
    def __init__(self, number):
        self.number = number + 1000
        self.name = f"record {number}"
        self.readings = [number / 2]


gc.disable()
records = {number + 2000: Record(number) for number in range(int(sys.argv[1]) if sys.argv[1:] else 2_000_000)}
gc.enable()
gc.collect()
longest_gap = 0.0


def tick():
    global longest_gap
    before = time.perf_counter()
    while True:
        time.sleep(0.0005)
        now = time.perf_counter()
        longest_gap, before = max(longest_gap, now - before), now


def start_ticking():
    threading.Thread(target=tick, daemon=True).start()


def pause():
    """The longest that the ticking thread was held up since this was last asked."""
    global longest_gap
    time.sleep(0.01)
    gap, longest_gap = longest_gap, 0.0
    return gap


def fork():
    start = time.perf_counter()
    if not (child := os.fork()):
        os._exit(0)
    seconds = time.perf_counter() - start
    os.waitpid(child, 0)
    return seconds


def guppy3():
    """A census, one path and one dominated size."""
    from guppy import hpy

    heapy = hpy()
    str(heapy.heap().bytype)
    str(heapy.iso(records[2000]).shpaths[0])
    return heapy.iso(records).domisize


def pympler():
    """A census."""
    from pympler import muppy, summary

    return len(summary.summarize(muppy.get_objects()))


def objgraph():
    """Counts of the tracked objects, and one path."""
    import objgraph

    objgraph.most_common_types()
    return len(objgraph.find_backref_chain(records[2000], objgraph.is_proper_module))


print("ready", flush=True)
for line in sys.stdin:
    print(json.dumps(globals()[line.strip()]()), flush=True)
