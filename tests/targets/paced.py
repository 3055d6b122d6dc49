"""paced.py NAME: programs whose timing decides the verdict."""

import mmap
import sys
import threading
import time
import types

kept = []


def idle():
    kept.extend(bytes(100_000) for _ in range(100))
    print("ready", flush=True)
    time.sleep(1000)


def repeat(step, pause=0.01):
    print("ready", flush=True)
    while True:
        step()
        time.sleep(pause)


def busy():
    repeat(lambda: sum(range(2000)))


def even():
    repeat(lambda: kept.append(bytes(5000)))


def bursts():
    repeat(lambda: kept.extend(bytes(50_000) for _ in range(10)), pause=1.3)


def hidden():
    def keep_a_mapping():
        kept.append(mmap.mmap(-1, 100_000, mmap.MAP_PRIVATE))
        kept[-1].write(b"x" * 100_000)
        kept[-1].madvise(mmap.MADV_DONTFORK)

    repeat(keep_a_mapping, pause=0.02)


def threads():
    repeat(lambda: threading.Thread(target=threading.Event().wait, daemon=True).start(), pause=0.02)


def slow_start():
    for number in range(100):
        module = sys.modules[f"module{number}"] = types.ModuleType("module")
        module.table = bytes(50_000)
        time.sleep(0.02)
    busy()


globals()[sys.argv[1]]()
