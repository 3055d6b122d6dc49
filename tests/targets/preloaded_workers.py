"""A master that loads its data and then forks workers, which leak. Its arguments are ROWS and WORKERS."""

import gc
import os
import select
import sys

rows, workers = map(int, sys.argv[1:])
catalogue = [{"name": str(number), "prices": [number]} for number in range(rows)]
gc.freeze()
kept = []

for _ in range(workers):
    if os.fork() == 0:
        # Its input closes when the master is stopped.
        while not select.select([sys.stdin], [], [], 0.02)[0]:
            kept.append(bytes(4000))
        os._exit(0)
print("ready", flush=True)
sys.stdin.read()
