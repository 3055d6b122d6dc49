"""Holds memory in every way that a path can spell. It answers commands as answering.py says."""

import collections
import contextvars
import ctypes
import functools
import gc
import os
import threading

from answering import answer

commands = {}


def command(function):
    commands[function.__name__] = function
    return function


class Order:
    def __init__(self, size=1000):
        self.receipt = bytes(size)


class Slotted:
    __slots__ = ("cargo",)


class Registry:
    entries = [Order() for _ in range(3)]  # noqa: RUF012


class Link:
    def __init__(self, previous):
        self.previous, self.payload = previous, bytes(100)


class Parent:
    def __init__(self):
        self.children = [Child(self)]


class Child:
    def __init__(self, parent):
        self.parent = parent


def make_listener(body):
    def on_paid():
        return body

    return on_paid


def remember(order, seen=[]):  # noqa: B006
    seen.append(order)


@functools.cache
def render(number):
    return Order()


def produce():
    backlog = [Order(), Order()]
    while True:
        yield len(backlog)


def fail():
    evidence = Order()
    raise ValueError(len(evidence.receipt))


def work(started):
    history = [Order(400_000)]
    started.release()  # has started
    threading.Event().wait()  # waits
    return history, latest


def chain(length, make):
    return functools.reduce(lambda previous, _: make(previous), range(length), None)


def lose_a_reference():
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(Order()))


gc.disable()
KEYS = ["plain", "two words", "it's", 'say "hi"', "a x 3", "...", "]", "line\nbreak", "naïve ☃", b"\xff", -7, 12]
BY_KEY = {key: [Order(2000 + 100 * number)] for number, key in enumerate(KEYS)}
AUDIT = [Order() for _ in range(50)]
ALIAS = AUDIT
listeners = [make_listener(Order()) for _ in range(5)]
head, nested, mixed = chain(300, Link), chain(40, lambda inner: [inner]), chain(50, lambda inner: Link([inner]))
ways = iter(str(3**130))
winding = chain(60, lambda inner: [Link(inner), [inner], {"step": inner}][int(next(ways)) % 3])
slotted, queue, as_keys = Slotted(), collections.deque([Order()]), {Order(): 1}
slotted.cargo = functools.partial(print, Order())
generator, variable = produce(), contextvars.ContextVar("variable")
next(generator), variable.set(Order()), remember(Order()), render(1), render(2), lose_a_reference(), Parent(), Parent()
latest = bytes(300_000)
for number in range(40):
    globals()[f"_out{number}"] = bytes(300_000 if number < 30 else 3000) if number else latest
try:
    fail()
except ValueError as raised:
    error = raised
started = threading.Semaphore(0)
for _ in range(3):
    threading.Thread(target=work, args=[started], daemon=True).start()
    started.acquire()


@command
def add_orders(count):
    AUDIT.extend(Order() for _ in range(int(count)))
    return True


@command
def fork_workers():
    """Each has 40 MB of its own, and shares the master's 60 MB. It ends when the master does."""
    global PRELOADED, PRIVATE
    PRELOADED = [os.urandom(1_000_000) for _ in range(60)]
    (lifeline, kept), (done, told), pids = os.pipe(), os.pipe(), []
    for _ in range(2):
        if not (pid := os.fork()):
            os.close(kept)
            PRIVATE = [os.urandom(1_000_000) for _ in range(40)]
            os.write(told, b"!")
            os.read(lifeline, 1)
            os._exit(0)
        os.read(done, 1)
        pids.append(pid)
    return pids


PRELOADED = PRIVATE = None
answer(commands)
