"""The code that the suites test."""

import collections
import ctypes
import functools
import itertools
import logging

log = logging.getLogger("shop")
libc = ctypes.CDLL(None)
libc.malloc.restype, libc.free.argtypes = ctypes.c_void_p, [ctypes.c_void_p]
serial = itertools.count(1000)

blobs, markers, rare, references, errors, tasks, orders, sizes, slow, watched, cased, methods = ([] for _ in range(12))
awaited, fixture_made = [], []
sessions = {}
history = "-" * 1000
journal = bytearray()
recent = collections.deque(maxlen=5000)
newest = collections.OrderedDict()


class Order:
    def __init__(self, previous=None):
        self.previous = previous
        self.body = bytes(300)

    def on_paid(self):
        pass


class Bus:
    def __init__(self):
        self.listeners = []

    def subscribe(self, listener):
        self.listeners.append(listener)


bus = Bus()
last_order = Order()


def keep_blob(size):
    blobs.append(bytes(size))  # the line to blame


@functools.cache
def price(number):
    return [number] * 20


@functools.lru_cache(maxsize=4096)
def bounded_price(number):
    return [number] * 20


def remember(key, limit):
    newest[key] = bytes(200)
    while len(newest) > limit:
        newest.popitem(last=False)


def audit(entry, trail=[]):  # noqa: B006
    trail.append(entry)
