"""Leaks under a hail of signals: stepped_over.py [LIBRARY]. For each line that it reads, it says how many have come.

With the library of store_then_call.c, it also keeps writing the list's length just before a system call.
"""

import ctypes
import select
import signal
import sys

kept, ticks = [], 0
rewrite = ctypes.PyDLL(sys.argv[1]).store_then_call if sys.argv[1:] else lambda _: None
length = ctypes.c_void_p(id(kept) + object.__basicsize__)


def tick(*_):
    global ticks
    ticks += 1


signal.signal(signal.SIGALRM, tick)
signal.setitimer(signal.ITIMER_REAL, 0.003, 0.003)
print("ready", flush=True)
while True:
    kept.append(bytes(2000))  # adds
    if len(kept) % 8 == 0:
        rewrite(length)
    if select.select([sys.stdin], [], [], 0.002)[0]:
        input()
        print(ticks, flush=True)
