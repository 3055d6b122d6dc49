"""A seeded random program that exercises pymalloc, run under allocator.c with the arguments SEED and CALLS.

It runs in the interpreter under test, so it keeps to Python 3.9 and the standard library.
"""

import ctypes
import gc
import sys
from collections import deque
from collections.abc import Callable
from random import Random

LARGEST = 640  # bytes: somewhat past what pymalloc serves


class Node:
    def __init__(self, size: int) -> None:
        self.name = str(size)
        self.link = self if size % 4 == 0 else None  # some wait for the collector


def grown_list(size: int) -> object:
    items: list[None] = []
    for _ in range(size // 8):
        items.append(None)
    return items


def shrunk_list(size: int) -> object:
    items = [None] * (size // 4)
    while len(items) > size % 16:
        del items[len(items) * 2 // 3 :]
    return items


def resized_buffer(size: int) -> object:
    buffer = bytearray(size)
    del buffer[size // 3 :]
    buffer.extend(bytes(size % 97))
    return buffer


def grown_text(size: int) -> object:
    text = str(size)
    while len(text) < size:
        text += "-" * (size // 5 + 1)
    return text


MAKERS: list[Callable[[int], object]] = [
    bytes,
    float,
    Node,
    grown_list,
    shrunk_list,
    resized_buffer,
    grown_text,
    lambda size: "é" * size,
    lambda size: 1 << 8 * size,
    lambda size: (size,) * (size // 8),
    lambda size: tuple(filter(None, range(size // 8))),  # guesses a length, then shrinks to fit
    lambda size: dict.fromkeys(range(size // 32)),
    lambda size: set(range(size // 64)),
    lambda size: deque([size]),
    lambda size: lambda: size,
    lambda size: (letter for letter in str(size)),
    lambda size: ValueError(size),
]


def fill(random: Random) -> list[object]:
    """Several arenas' worth: a few kinds of object, then bytes, which take the most room for the fewest calls."""
    makers = random.sample(MAKERS, 6)
    objects = [random.choice(makers)(random.randrange(LARGEST)) for _ in range(2_000)]
    return objects + [bytes(random.randrange(128, 480)) for _ in range(random.randrange(12_000, 24_000))]


def churn(random: Random, objects: list[object]) -> None:
    """Replaces objects here and there, which reopens full pools."""
    for _ in range(2_000):
        objects[random.randrange(len(objects))] = random.choice(MAKERS)(random.randrange(LARGEST))


def thin(random: Random, objects: list[object]) -> None:
    """Frees runs of neighbours, which leaves the arenas with different numbers of free pools."""
    for _ in range(40):
        start = random.randrange(len(objects))
        del objects[start : start + random.randrange(len(objects) // 20)]


def phase(random: Random, kept: list[object]) -> None:
    """Fills arenas, makes holes in them, fills those, and lets nearly everything go."""
    drained = fill(random)
    if random.random() < 0.5:
        random.shuffle(drained)
    drained.clear()
    gc.collect()
    objects = fill(random)
    thin(random, objects)
    churn(random, objects)
    kept[:] = random.sample(objects, random.choice([1, 3, 10, 300]))  # these pin their arenas in the next phase


def main(seed: int, calls: int) -> None:
    recorder = ctypes.PyDLL(None)
    recorder.leakhunt_recorded_calls.argtypes = ()
    recorder.leakhunt_recorded_calls.restype = ctypes.c_uint64
    recorder.leakhunt_finish_recording.argtypes = (ctypes.py_object,)
    recorder.leakhunt_finish_recording.restype = None
    random = Random(seed)
    kept: list[object] = []
    phase(random, kept)
    while recorder.leakhunt_recorded_calls() < calls:
        phase(random, kept)
    recorder.leakhunt_finish_recording(sys._debugmallocstats)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
