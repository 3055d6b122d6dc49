"""Greenlets that switch all the time, at many depths of the C stack. Each keeps more and more in a local.

For each line that it reads, it tells how many switches there have been, and after how many a stack was not intact.
"""

import json
import select
import sys

import greenlet

WORKERS, SIZE = 3, 3000
switches = mistakes = rounds = 0


def descend(depth):
    """Each level is a call from C, and the sum comes back through all of them."""
    global switches
    if depth:
        return depth + sum(map(descend, [depth - 1]))
    switches += 1
    greenlet.getcurrent().parent.switch()
    return 0


def worker(depth):
    global mistakes
    history = []
    while True:
        mistakes += descend(depth) != depth * (depth + 1) // 2
        while len(history) < 50 * rounds:
            history.append(bytearray(SIZE))


sys.setswitchinterval(1e-5)  # or a snapshot would always be taken in select()
workers = [greenlet.greenlet(worker) for _ in range(WORKERS)]
print("ready", flush=True)
while True:
    if is_asked := select.select([0], [], [], 0)[0]:
        rounds += 1
    for _ in range(100):
        for number, each in enumerate(workers):
            each.switch(1 + 20 * number)
    if is_asked:
        if not sys.stdin.readline():
            break
        print(json.dumps([switches, mistakes]), flush=True)
