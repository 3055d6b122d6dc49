"""Leaks, or does not, under tracemalloc. `traced.py NAME` runs the function of that name."""

import collections
import ctypes
import sys
import tracemalloc

from answering import answer

COUNT = 5000
kept, recent = [], collections.deque(maxlen=5 * COUNT)
ctypes.pythonapi.Py_IncRef.argtypes = [ctypes.py_object]


def lost():
    for number in range(COUNT):
        ctypes.pythonapi.Py_IncRef(number + 0.5)


def retained():
    kept.extend(number + 0.5 for number in range(COUNT))


def bounded():
    recent.extend(number + 0.5 for number in range(COUNT))


tracemalloc.start(5)
answer({"work": globals()[sys.argv[1]], "tables": tracemalloc.get_tracemalloc_memory})
