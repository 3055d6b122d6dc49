"""Keeps objects in the ways that a picture has to cope with. Each line of input adds more.

holders.py [ORDERS]
"""

import ctypes
import gc
import sys
import weakref


class Order:
    __slots__ = ("__weakref__", "body")

    def __init__(self):
        self.body = bytes(100)


class Shop:
    def __init__(self):
        self.orders = []


class Link:
    def __init__(self, previous):
        self.previous = previous


class Shared:
    pass


class Deep:
    pass


class Dead:
    pass


class Lost:
    pass


class Extinct:
    pass


def bury(treasure, depth):
    for level in range(depth):
        box = type(f"Box{level}", (), {})()
        box.inside = treasure
        treasure = box
    return treasure


def work():
    global head
    shop.orders.extend(Order() for _ in range(int(sys.argv[1]) if sys.argv[1:] else 1000))
    for _ in range(500):
        head = Link(head)


gc.disable()
shop, head = Shop(), None
by_position = [Shared() for _ in range(100)]
by_name = dict(enumerate(by_position))
buried = bury(Deep(), 20)
ballast = bytes(1_000_000)
password = "hunter" + str(2 * 21)
for _ in range(7):
    dead = Dead()
    dead.itself = dead
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(Lost()))
del dead
work()
watcher = weakref.ref(shop.orders[0])
print("ready", flush=True)
for _ in sys.stdin:
    work()
    print("ready", flush=True)
