"""Prints how many blocks known holders leave unexplained. It needs a process in which no other thread allocates."""

import collections
import ctypes
import functools
import itertools
import json
import random
import weakref

from leakhunt.gate.measure.containers import with_its_table
from leakhunt.gate.measure.counters import only_new_objects_collected
from leakhunt.gate.measure.growers import Grower, Growers
from leakhunt.gate.measure.runs import Runs

serial, others = itertools.count(1000), [None]


class Node:
    def __init__(self, parts):
        self.parts, self.me = parts, self


def build(chance, depth=3):
    if not depth or chance.random() < 0.3:
        return bytes(chance.randrange(2, 2000))
    parts = [build(chance, depth - 1) for _ in range(chance.randrange(4))]
    return chance.choice([list, tuple, set_of_keys, Node, by_key])(parts)


def by_key(parts):
    return {f"key {next(serial)}": part for part in parts}


def set_of_keys(parts):
    return set(by_key(parts))


def unexplained(holder, run, counter="blocks"):
    """In the last of a few runs."""
    runs, rests = Runs(Growers([Grower(with_its_table(holder))])), []

    def steps():
        for _ in range(4):
            rests.append(getattr((yield from runs.window(1)).rest, counter))

    with only_new_objects_collected():
        for _ in steps():
            run()
    return rests[-1]


def alone_and_with_one_more(holder, add):
    return [
        unexplained(holder, lambda: add(holder)),
        unexplained(holder, lambda: (add(holder), others.append(object()))),
    ]


def add_and_share(holder):
    holder.append(bytes(50))
    others.append(holder[-1])


def of_any_makeup(seed):
    holder = [None]
    return unexplained(holder, lambda: holder.append(build(random.Random(seed))))


simple = {
    "list": ([None], lambda holder: holder.append(weakref.ref(Node, print))),
    "dict": ({"": None}, lambda holder: holder.setdefault(f"key {next(serial)}", [bytes(50)])),
    "set": (set(range(100)), lambda holder: holder.add(next(serial))),
    "deque": (collections.deque(maxlen=100), lambda holder: holder.append((bytes(50), next(serial)))),
    "lru_cache": (functools.lru_cache(100)(str.encode), lambda holder: holder(f"key {next(serial)}")),
}
shared, huge = [None], collections.deque(maxlen=1_000_000)
pages, malloc = [None] * 1000, ctypes.CDLL(None).malloc
# This leaves the list room, so that it is not resized.
del pages[900:]
document = {
    "bytes alone": unexplained(pages, lambda: pages.append(bytes(10_000)), "allocated"),
    "bytes beside a block": unexplained(pages, lambda: (pages.append(bytes(10_000)), malloc(200)), "allocated"),
    "simple": {name: alone_and_with_one_more(*each) for name, each in simple.items()},
    "shared": unexplained(shared, lambda: add_and_share(shared)),
    "too large when full": unexplained(huge, lambda: huge.append(bytes(400))),
    "any makeup": list(map(of_any_makeup, range(200))),
}
print(json.dumps(document))
