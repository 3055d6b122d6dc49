"""Programs whose memory peaks. The argument names one."""

import os
import sys


def summarise():
    rows = []
    while len(rows) < 1500:
        rows.append(os.urandom(100_000))
    print("ready", flush=True)
    input()  # at its peak
    return len(rows)


def brief():
    """It stays at its peak, and then after it, until it gets a line."""
    summarise()
    print("ready", flush=True)
    input()


def later():
    print("ready", flush=True)
    input()
    brief()


def leak():
    """It gains 10 MB for each line."""
    print("ready", flush=True)
    for _ in sys.stdin:
        KEPT.extend(os.urandom(100_000) for _ in range(100))
        print("ready", flush=True)


KEPT = []
globals()[sys.argv[1]]()
