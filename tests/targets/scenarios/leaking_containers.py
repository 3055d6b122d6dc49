"""Containers, buffers and chains that grow, each added to in another way."""

import collections
import heapq
import io
import sys
import weakref

from workload import Item, payload, serial, serve


class Store:
    everything = []  # noqa: RUF012

    def __init__(self):
        self.items = []
        self.by_key = collections.defaultdict(list)
        self.text = ""
        self.head = None
        self.log = io.StringIO()

    def add(self, item):
        self.items.append(item)  # method

    def write(self, text):
        self.text += text  # text

    def push(self):
        self.head = Item(payload(), self.head)  # chain


class Unrelated:
    def __init__(self):
        self.items = []

    def add(self, item):
        self.items.append(item)
        self.items.clear()


store = Store()
unrelated = Unrelated()
cache = {}
everything = []
heap_of_timers = []
in_order = []
by_number = {}
views = []
records = []
numbers = []
live = weakref.WeakSet()


def method():
    unrelated.add(payload())
    store.add(payload())


def class_attribute():
    store.everything.append(payload())  # class_attribute


def nested():
    store.by_key[next(serial) % 3].append(payload())  # nested


def alias():
    target = everything
    target.append(payload())  # alias


def text():
    store.write("x" * 2000)


def string_io():
    store.log.write("x" * 2000 + str(next(serial)))  # string_io


def chain():
    store.push()


def priority_queue():
    heapq.heappush(heap_of_timers, (next(serial), payload()))  # priority_queue


def same_object():
    numbers.extend([7] * 100)  # same_object


def shared():
    item = Item(payload())
    by_number[next(serial)] = item
    in_order.append(item)


def mirrored():
    for _ in range(5):
        everything.append(item := Item(payload()))  # mirrored
        live.add(item)


def mutable_default(seen=[]):  # noqa: B006
    seen.append(payload())  # mutable_default


def memory_view():
    views.append(memoryview(bytes(20_000))[:4])  # memory_view


def keep_in(container, item):
    container.append(item)  # parameter


passed = []
history = ()


def parameter():
    keep_in(passed, payload())


def replaced():
    global history
    history = (*history, payload())  # replaced


tenants = [Store() for _ in range(3)]


def loop_variable():
    """A global names each tenant in turn, and is the shortest way to it."""
    global tenant
    tenant = tenants[next(serial) // 120 % 2]
    tenants[0].items.append(payload())  # loop_variable


class Server:
    def __init__(self):
        self.results = []

    def keep(self):
        self.results.append(payload())  # changing_path


deep = [[[[Server()]]]]
in_flight = []


def changing_path():
    """In every other round, a request in flight is a shorter way to the server."""
    server = deep[0][0][0][0]
    in_flight[:] = [server] * (next(serial) // 120 % 2)
    server.keep()


few = collections.deque([Store()], maxlen=20)


def inside_a_bound():
    if next(serial) % 240 == 200:
        few.append(Store())
    few[0].items.append(payload())  # inside_a_bound


class Audit:
    def __init__(self):
        self._rows = []

    @property
    def rows(self):
        return self._rows

    def never_called(self):
        self._rows.append(payload())


audit = Audit()


def through_a_property():
    audit.rows.append(payload())  # through_a_property


sessions = {}


def refresh(key):
    sessions[key] = max(sessions[key], b"")


def updated_too():
    key = next(serial)
    sessions[key] = payload()  # updated_too
    refresh(key)


def two_with_one_id():
    number = next(serial)
    cache[number] = payload()
    records.append((number, payload()))


def two_of_one_class():
    store.items.append(payload())
    other_store.items.append(payload())


other_store = Store()
inboxes = {1: [], 2: []}


def each_in_turn():
    for inbox in inboxes.values():
        inbox.append(bytes(2000))  # each_in_turn


def replaced_twice():
    global history
    history = (*history, payload())  # replaced_twice
    if len(sys.argv) > 2:
        history = history[-10:]


by_user = collections.defaultdict(list)


def new_keys():
    by_user[next(serial)].append(payload())  # new_keys


def registry_of(name):
    return globals()[name]


def through_a_call():
    chain, item = registry_of("records"), Item(payload())
    chain.insert(0, item)  # through_a_call


serve(globals())
