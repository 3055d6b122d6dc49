"""Containers that are still filling. A comment marks the line that limits one, and the `leaks_` ones have no limit."""

import asyncio
import collections
import logging.handlers
import queue

from workload import payload, serial, serve

MOST = 1000
ACCOUNT_NUMBER = 987_654_321
table, rows, by_shard = {}, [], {0: [], 1: []}
alarms = []


class Shelf:
    width = 1000

    def __init__(self, depth=1000):
        self.depth, self.things = depth, collections.OrderedDict()

    def by_instance(self):
        self.things[next(serial)] = payload()
        while len(self.things) > self.depth:  # instance
            self.things.popitem(last=False)

    def by_class(self):
        things, width = self.things, self.width
        if width <= len(things):  # class_and_aliases
            del things[next(iter(things))]
        things[next(serial)] = payload()

    def by_helper(self):
        self.things[next(serial)] = payload()
        if len(self.things) >= self.depth or not self.depth:  # helper
            self.ship()

    def ship(self):
        self.things = collections.OrderedDict()


class Slots:
    __slots__ = ("_n", "things")

    def __init__(self):
        self._n, self.things = 1000, []

    @property
    def n(self):
        return self._n

    def put(self):
        if len(self.things) >= self.n:  # slots_and_property
            raise OverflowError
        self.things.append(payload())


class Recent(dict):
    def __setitem__(self, key, value):
        super().__setitem__(key, value)
        if len(self) > MOST:  # subclass
            super().__delitem__(next(iter(self)))


class MemoryCacheQueue:
    def __init__(self):
        self.capacity = self.maxsize = 1000
        self.readers, self.journal = [], []

    def publish(self):
        if len(self.readers) >= self.capacity:
            self.readers.pop()
        self.journal.append(payload())


def keeper(most):
    kept = []

    def keep():
        kept.append(payload())
        if len(kept) > most:  # enclosed
            kept[:] = kept[-10:]

    return keep


shelf, slots, recent, bus, enclosed = Shelf(), Slots(), Recent(), MemoryCacheQueue(), keeper(1000)
instance, class_and_aliases, helper, slots_and_property = shelf.by_instance, shelf.by_class, shelf.by_helper, slots.put
leaks_despite_its_names = bus.publish
asyncio.set_event_loop(asyncio.new_event_loop())
waiting, awaited, endless = queue.PriorityQueue(1000), asyncio.Queue(1000), queue.Queue()
handler = logging.handlers.MemoryHandler(1000)


def subclass():
    recent[next(serial)] = payload()


def literal():
    table[next(serial)] = payload()
    if len(table) > 1000:  # literal
        table.clear()


def refusal():
    key = next(serial)
    if len(table) >= MOST and key not in table:  # refusal
        return
    table[key] = payload()


def each_item():
    shard = by_shard[len(by_shard[0]) > len(by_shard[1])]
    if len(shard) < 500:  # each_item
        shard.append(payload())


def standard_queue():
    waiting.put(payload())


def asyncio_queue():
    awaited.put_nowait(payload())


def memory_handler():
    handler.handle(logging.makeLogRecord({"msg": payload(), "levelno": logging.INFO}))


def leaks_in_a_queue_with_no_maxsize():
    endless.put(payload())


def leaks_with_a_warning():
    if len(rows) > MOST:
        alarms.append(ACCOUNT_NUMBER)
    rows.append(payload())


def leaks_with_a_warning_and_other_removals():
    table[next(serial)] = payload()
    if len(table) > MOST:
        alarms.append(ACCOUNT_NUMBER)
    table.pop(None, None)


def leaks_with_the_test_reversed():
    table[next(serial)] = payload()
    if len(table) < MOST:
        table.pop(None, None)


def leaks_past_its_limit():
    table[next(serial)] = payload()
    if len(table) > 100:
        table.pop(None, None)


def leaks_as_nothing_calls_the_sweep():
    rows.append(payload())


def sweep():
    if len(rows) > MOST:
        rows.clear()


def leaks_past_a_refusal():
    refusal()
    table[next(serial)] = payload()


def leaks_as_its_limit_rises():
    shelf.depth = len(shelf.things) + 10
    shelf.by_instance()


serve(globals())
