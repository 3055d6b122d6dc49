"""Programs that only look as if they leaked."""

import collections
import functools
import gc
import queue
import re
import sys

from cache_classes import Cache, Slotted
from workload import Item, payload, serial, serve


class Store:
    pass


store = Store()
cache = {}
everything = []
records = []


class SlottedLRU(Slotted):
    __slots__ = ()

    def put(self, key, value):
        if len(self.data) < self._capacity:
            self.data[key] = value


class LruDict(dict):
    def put(self, key, value):
        self[key] = value
        if len(self) > self.maxsize:
            del self[next(iter(self))]


roomy = Cache(1000)
slotted = SlottedLRU()
lru_dict = LruDict()
slotted._capacity = 1000
slotted.data = {}
lru_dict.maxsize = 1000
short_queue = queue.Queue(1000)
recent = collections.deque(maxlen=5000)


def healthy_deque():
    recent.append(payload())


@functools.lru_cache(maxsize=5000)
def small(key):
    return payload()


def healthy_lru_cache():
    small(next(serial))


def healthy_cache_class():
    roomy.put(next(serial), payload())


def healthy_cache_with_slots():
    slotted.put(next(serial), payload())


def healthy_cache_that_is_a_dict():
    lru_dict.put(next(serial), payload())


def healthy_queue():
    short_queue.put(payload())


def healthy_batch():
    records.append(payload())
    if len(records) == 140:
        records.clear()


def healthy_steady_cache():
    cache[next(serial) % 50] = payload()


def healthy_cache_that_fills_up():
    if len(cache) < 150:
        cache[next(serial)] = payload()


def healthy_cycles():
    # Unless the second threshold is 0, a free-threaded build may wait so long that the garbage is waste.
    if "t" in sys.abiflags:
        gc.set_threshold(100, 0)
    elif (3, 14) <= sys.version_info < (3, 14, 5):  # so may the incremental collector, at its usual threshold
        gc.set_threshold(100)
    for _ in range(50):
        item = Item()
        item.previous = item


def healthy_regular_expressions():
    re.compile(f"pattern {next(serial)}")


def healthy_method_cache():
    """The interpreter's cache of attribute lookups keeps each name."""
    for _ in range(3):
        getattr(store, f"visit_{next(serial)}", None)


def healthy_one_jump():
    if next(serial) == 1100:
        everything.append(bytes(5_000_000))


serve(globals())
