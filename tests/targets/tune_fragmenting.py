"""Frees 80 MB of buffers that lie between small survivors, then prints the sizes that /proc gives for it.

With `pool` a worker does the work, and is ended by a signal. With `forever` the program then waits.
"""

import json
import os
import sys
import time

survivors = []
held_until_teardown = b"x" * 20_000_000


def work():
    buffers = []
    for _ in range(800):
        buffers.append(b"x" * 100_000)  # below glibc's default mmap threshold
        survivors.append(b"x" * 2_000)  # too large for pymalloc
    survivors.append(b"x" * 60_000)  # fits in no hole, so it pins the top of the heap
    del buffers
    with open("/proc/self/status") as status:
        sizes = {line[:5]: int(line.split()[1]) * 1024 for line in status if line.startswith(("VmHWM", "VmRSS"))}
    with open("/proc/self/maps") as maps:
        libraries = sorted({os.path.basename(line.strip()) for line in maps if ".so" in line})
    variables = {name: value for name, value in os.environ.items() if name.startswith(("MALLOC_", "GLIBC_"))}
    print(json.dumps({"pid": os.getpid(), **sizes, "libraries": libraries, "variables": variables}), flush=True)


if __name__ == "__main__":
    if "pool" in sys.argv:
        import multiprocessing

        with multiprocessing.get_context("fork").Pool(1) as pool:
            pool.apply(work)
            pool.apply_async(time.sleep, [60])
            time.sleep(0.4)
    else:
        work()
    if "forever" in sys.argv:
        time.sleep(600)
