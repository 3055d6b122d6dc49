"""leaks.py NAME: each function here leaks in one way, or looks as if it did. A comment marks the line to blame."""

import abc
import asyncio
import atexit
import collections
import concurrent.futures
import contextlib
import contextvars
import functools
import gc
import heapq
import io
import itertools
import logging
import queue
import re
import socket
import sys
import threading
import types
import warnings
import weakref

from answering import answer

CALLS_A_ROUND = 60
serial = itertools.count(1000)


def payload():
    return bytes(2000 + next(serial) % 2)  # payload


class Item:
    def __init__(self, data=None, previous=None):
        self.data = data
        self.previous = previous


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

    @functools.lru_cache(maxsize=None)  # noqa: B019, UP033  # cached_method
    def look_up(self, key):
        return key


class Unrelated:
    def __init__(self):
        self.items = []

    def add(self, item):
        self.items.append(item)
        self.items.clear()


store, unrelated = Store(), Unrelated()
cache, everything, heap_of_timers, callbacks, errors, readers, futures, tasks = {}, [], [], [], [], [], {}, set()
in_order, by_number, views, handlers, records, numbers, classes = [], {}, [], [], [], [], []
jobs, local, current = queue.Queue(), threading.local(), contextvars.ContextVar("current")
loop = asyncio.new_event_loop()
live = weakref.WeakSet()
TIMED_OUT = TimeoutError()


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


def unbounded_cache():
    cache[next(serial)] = payload()  # unbounded_cache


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


@functools.cache  # cached_function
def render(key):
    return payload()


def cached_function():
    render(next(serial))


def cached_method():
    instance = Store()
    instance.items.append(payload())
    instance.look_up(1)


@functools.lru_cache(maxsize=100_000)  # large_bound
def large(key):
    return payload()


def large_bound():
    large(next(serial))


def closure():
    body = payload()
    callbacks.append(lambda: len(body))  # closure


def bound_method():
    instance = Store()
    instance.text = "x" * (2000 + next(serial) % 2)
    handlers.append(instance.push)  # bound_method


def fail(body):
    raise ValueError(len(body))


def stored_exception():
    try:
        fail(payload())
    except ValueError as error:
        errors.append(error)  # stored_exception


def time_out(body):
    raise TIMED_OUT  # raised_again


def raised_again():
    with contextlib.suppress(TimeoutError):
        time_out(payload())


def read(page):
    yield from page


def generator():
    next(reader := read(payload()))
    readers.append(reader)  # generator


async def wait_for_ever(body):
    await loop.create_future()


def task():
    tasks.add(loop.create_task(wait_for_ever(payload())))  # task
    loop.run_until_complete(asyncio.sleep(0))


def future():
    made = futures[next(serial)] = loop.create_future()  # future
    made.set_result(payload())


def context():
    current.set(payload())
    loop.call_later(3600, print)  # context


def thread_local():
    if not hasattr(local, "seen"):
        local.seen = []
    local.seen.append(payload())  # thread_local


def idle(body):
    threading.Event().wait()


def thread():
    if next(serial) % 3 == 0:
        threading.Thread(target=idle, args=(bytes(20_000),), daemon=True).start()  # thread


def logger():
    logging.getLogger(f"job{next(serial)}")  # logger


def log_handler():
    logging.getLogger().addHandler(logging.StreamHandler(io.BytesIO(payload())))  # log_handler


def warning():
    warnings.showwarning = lambda *_: None
    warnings.warn(f"{next(serial):2000}", stacklevel=1)  # warning


def exit_handler():
    atexit.register(len, payload())  # exit_handler


def mutable_default(seen=[]):  # noqa: B006
    seen.append(payload())  # mutable_default


def made_class():
    classes.append(type(f"Made{next(serial)}", (Item,), {}))  # made_class


def backlog():
    jobs.put(payload())  # backlog


def memory_view():
    views.append(memoryview(bytes(20_000))[:4])  # memory_view


def new_module():
    module = types.ModuleType(f"plugin{next(serial)}")
    module.data = payload()
    sys.modules[module.__name__] = module  # new_module


def wrapped_again():
    original, body = unrelated.add, payload()
    unrelated.add = lambda item: original(body)  # wrapped_again


def keep_in(container, item):
    container.append(item)  # parameter


passed, history = [], ()


def parameter():
    keep_in(passed, payload())


def replaced():
    global history
    history = (*history, payload())  # replaced


services = types.SimpleNamespace(shutdown=loop.create_future())


def configure(name, value):
    """Adds to what the next one's holder is inside, and must not be blamed for it."""
    setattr(services, name, value)


def future_callback():
    configure("level", 1)
    body = payload()
    services.shutdown.add_done_callback(lambda _: body)  # future_callback


notes = weakref.WeakKeyDictionary()


def weak_keys():
    item = Item(payload())
    notes[item] = [item]  # weak_keys


def finalizer():
    item = Item(payload())
    weakref.finalize(item, print, item)  # finalizer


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


deep, in_flight = [[[[Server()]]]], []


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


class Base(abc.ABC):  # noqa: B024
    pass


subclasses = [type("Subclass", (Base,), {}) for _ in range(20)]
strangers = [type("Stranger", (), {}) for _ in range(500)] if "abc_cache" in sys.argv else []


def abc_cache():
    issubclass(strangers[next(serial) % 500], Base)


resources = contextlib.ExitStack()


def exit_stack():
    with contextlib.ExitStack() as brief:
        brief.enter_context(io.BytesIO())
    resources.enter_context(io.BytesIO(payload()))  # exit_stack


pool = concurrent.futures.ThreadPoolExecutor(1)


def executor():
    pool.submit(idle, payload())  # executor


def timer():
    loop.run_until_complete(asyncio.sleep(1e-9))
    loop.call_later(3600, len, payload())  # timer


subscribers = []
if "unsent" in sys.argv:
    ours, stalled = socket.socketpair()
    subscribers.append(loop.run_until_complete(asyncio.open_connection(sock=ours))[1])
    subscribers[0].write(bytes(1_000_000))


def unsent():
    for writer in subscribers:
        writer.write(payload())  # unsent


inboxes = {1: [], 2: []}


def each_in_turn():
    for inbox in inboxes.values():
        inbox.append(bytes(2000))  # each_in_turn


read_branch, unread_branch = itertools.tee(iter(payload, None))


def tee():
    """A round reads a whole number of tee's blocks, which have 57 items."""
    for _ in range(19):
        next(read_branch)


def context_variable():
    contextvars.ContextVar("made").set(payload())  # context_variable


def replaced_twice():
    global history
    history = (*history, payload())  # replaced_twice
    if len(sys.argv) > 2:
        history = history[-10:]


class Cache:
    def __init__(self, max_size):
        self.max_size = max_size
        self.entries, self.ages = collections.OrderedDict(), {}

    def put(self, key, value):
        self.entries[key] = value  # large_limit
        if len(self.entries) > self.max_size:
            self.entries.popitem(last=False)


class Slotted:
    __slots__ = ("_capacity", "data")


class SlottedLRU(Slotted):
    __slots__ = ()


class LruDict(dict):
    pass


roomy, tiny, huge, slotted, lru_dict = Cache(1000), Cache(10), Cache(100_000), SlottedLRU(), LruDict()
slotted._capacity, slotted.data = 1000, {}
lru_dict.maxsize = 1000
no_cache = Slotted()
no_cache._capacity, no_cache.data = 1000, {}


def large_limit():
    huge.put(next(serial), payload())


def half_evicted():
    tiny.put(next(serial), None)
    tiny.ages[next(serial)] = payload()  # half_evicted


def high_water_mark():
    roomy.ages[next(serial)] = payload()  # high_water_mark
    roomy.max_size = len(roomy.ages) + 1


def limit_of_no_cache():
    no_cache.data[next(serial)] = payload()  # limit_of_no_cache


def unseen_limit():
    cache[next(serial)] = payload()
    if len(cache) > 1000:
        cache.popitem()  # unseen_limit


by_user = collections.defaultdict(list)


def new_keys():
    by_user[next(serial)].append(payload())  # new_keys


def registry_of(name):
    return globals()[name]


def through_a_call():
    chain, item = registry_of("records"), Item(payload())
    chain.insert(0, item)  # through_a_call


class Upload:
    def __init__(self):
        self.body = payload()

    def finish(self):
        pass

    def abort(self):
        pass


def one_of_two_callbacks():
    upload = Upload()
    services.shutdown.add_done_callback(upload.finish)
    services.shutdown.add_done_callback(upload.abort)  # one_of_two_callbacks
    services.shutdown.remove_done_callback(upload.finish)


long_queue, short_queue = queue.Queue(100_000), queue.Queue(1000)


def bounded_backlog():
    long_queue.put(payload())  # bounded_backlog


def beside_a_full_cache():
    while len(roomy.entries) < roomy.max_size:
        roomy.put(next(serial), None)
    roomy.ages[next(serial)] = payload()  # beside_a_full_cache


class Decoder:
    def __init__(self):
        self.body = payload()
        self.dispatch = {0: self.run}  # dispatch_table

    def run(self, depth):
        return depth and self.dispatch[0](depth - 1)


def dispatch_table():
    gc.disable()
    Decoder().run(1)


def two_callers():
    logging.getLogger("always the same")
    logging.getLogger(f"job{next(serial)}")  # two_callers


def exception_cycle():
    gc.disable()
    body = payload()
    try:
        fail(body)
    except ValueError as error:
        last_error = error  # exception_cycle
    return last_error is None


def inner_function():
    gc.disable()
    body = payload()

    def visit(depth):  # inner_function
        return visit(depth - 1) if depth else len(body)

    visit(1)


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
    slotted.data[next(serial)] = payload()


def healthy_cache_that_is_a_dict():
    lru_dict[next(serial)] = payload()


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


def work():
    for _ in range(CALLS_A_ROUND):
        globals()[sys.argv[1]]()


answer(globals())
