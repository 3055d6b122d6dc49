"""A pool whose workers keep every result. It ends when its input does."""

import multiprocessing
import select
import sys

results = []


def work(size):
    results.append(bytes(size))


if __name__ == "__main__":
    with multiprocessing.get_context("fork").Pool(2) as pool:
        print("ready", flush=True)
        while not select.select([sys.stdin], [], [], 0.01)[0]:
            pool.map(work, [5000] * 4, chunksize=1)
