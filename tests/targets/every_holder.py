"""One of every kind of holder, and the interpreter's own word on what is in memory."""

import array
import asyncio
import collections
import contextlib
import contextvars
import dataclasses
import datetime
import decimal
import functools
import gc
import io
import re
import sys
import threading
import tracemalloc
import weakref

from answering import answer


class Marker:
    """Each is held in one way only."""


markers = {}


def mark(name):
    marker = Marker()
    markers[name] = id(marker)
    return marker


class Plain:
    def __init__(self, held=None):
        self.first = 1
        self.held = held


class Slotted:
    __slots__ = ("__weakref__", "other", "slot")


class Both(Slotted):
    pass


class Mapping(dict):
    pass


class Sequence(list):
    pass


class Text(str):
    pass


class Pair(tuple):
    pass


class Registry:
    shared = mark("class attribute")

    def method(self):
        return Registry.shared


@dataclasses.dataclass
class Link:
    previous: object


def make_closure(captured):
    def inner():
        return captured

    return inner


def with_defaults(first, second=mark("default"), *, third=mark("keyword default")):  # noqa: B008
    return first, second, third


def rows():
    page = mark("generator")
    for number in (1, 2):
        yield page is None, number


async def waiting():
    request = mark("coroutine")
    await asyncio.sleep(0)
    return request


async def streaming():
    chunk = mark("async generator")
    yield
    yield chunk


def failing():
    lost = mark("traceback")
    raise ValueError(lost is None)


def worker(started, never):
    """It makes no object once it has signalled, since the tests count them."""
    history = mark("thread")
    started.release()
    never.acquire()
    return history


def attributes(holder, **values):
    for name, value in values.items():
        setattr(holder, name, value)
    return holder


gc.disable()
frozen = [mark("frozen")]
gc.freeze()
a_global = mark("global")
inline = Plain(mark("attribute"))
materialised = Plain(mark("attribute in a dict"))
vars(materialised)
slotted = attributes(Slotted(), slot=mark("slot"))
both = attributes(Both(), held=mark("attribute beside slots"), slot=1)
mapping = attributes(Mapping({1: mark("dict subclass")}), held=mark("attribute of a dict"))
sequence = attributes(Sequence([mark("list subclass")]), held=mark("attribute of a list"))
text = attributes(Text("text"), held=mark("attribute of a str"))
pair = attributes(Pair([mark("tuple subclass"), 2]), held=mark("attribute of a tuple"))
keyed = {"held": mark("named key"), mark("key"): None, "no name": mark("unnamed key")}
ordered = collections.OrderedDict(first=1, held=mark("ordered dict"))
defaulting = collections.defaultdict(list, {3: [mark("defaultdict")]})
queue = collections.deque([mark("deque")], maxlen=7)
bag = {mark("set")}
closure = make_closure(mark("closure"))
bound = attributes(Registry(), held=mark("bound method")).method
partial = functools.partial(print, mark("partial"))
generator, coroutine, stream = rows(), waiting(), streaming()
next(generator)
coroutine.send(None)
with contextlib.suppress(StopIteration):
    stream.asend(None).send(None)
try:
    failing()
except ValueError as error:
    kept = error
cached = functools.lru_cache(maxsize=5)(mark)
cached("lru_cache")
variable = contextvars.ContextVar("variable")
context = contextvars.Context()
context.run(variable.set, mark("context"))
strongly = [[[mark("weakly and strongly")]]]
weakly = weakref.ref(strongly[0][0][0])
chain = functools.reduce(lambda previous, _: Link(previous), range(2000), mark("chain"))
started, never = threading.Lock(), threading.Lock()
started.acquire()
never.acquire()
threading.Thread(target=worker, args=(started, never), daemon=True).start()
started.acquire()
gc.collect(0)
middle_aged = [[]]
gc.collect(0)
young = [[]]

MAKERS = {
    "instance": lambda n: Plain(n + 0.5),
    "instance with a dict": lambda n: (lambda made: (vars(made), made)[1])(Plain()),
    "slots": lambda n: Slotted(),
    "str": lambda n: "x" * (n % 300) + str(n),
    "wide str": lambda n: chr(1000 + n % 70_000 // 2) * (n % 90 + 2),
    "str subclass": lambda n: Text(n),
    "bytes": lambda n: bytes(n % 900 + 2),
    "bytearray": lambda n: bytearray(n % 900),
    "int": lambda n: n * 7,  # a parsed one asks for 4 bytes less, which nothing in the object shows
    "list": lambda n: [None for _ in range(n % 70)],
    "tuple": lambda n: (None,) * (n % 30 + 2),
    "dict": lambda n: dict.fromkeys(range(n % 50)),
    "set": lambda n: set(range(n % 50)),
    "ordered dict": lambda n: collections.OrderedDict.fromkeys(range(n % 20)),
    "deque": lambda n: collections.deque(range(n % 200)),
    "array": lambda n: array.array("d", range(n % 100)),
    "BytesIO": lambda n: io.BytesIO(bytes(n % 500 + 2)),
    "closure": make_closure,
    "generator": lambda n: (each for each in (n,)),
    "class": lambda n: type("Made", (), {}),
    "exception": lambda n: ValueError(n),
    "datetime": lambda n: datetime.timedelta(n),
    "decimal": lambda n: decimal.Decimal("7" * (n % 200 + 1)),
    "match": lambda n: re.match("(a)(b)", "ab"),
}
made = []


def referents():
    gc.unfreeze()
    everything = gc.get_objects()
    return [(id(each), list(map(id, gc.get_referents(each)))) for each in everything if each is not everything]


def generations():
    return [[id(each) for each in gc.get_objects(number)] for number in range(3)]


def counts():
    import objgraph

    return objgraph.typestats(shortnames=False)


def kinds():
    return list(MAKERS)


def make(*words):
    """Returns how many bytes tracemalloc saw asked for, and sys.getsizeof of the objects themselves."""
    maker = MAKERS[" ".join(words)]
    maker(1)
    gc.collect()
    tracemalloc.start()
    # A free-threaded collector keeps the buffers that it worked in.
    gc.collect()
    before = tracemalloc.get_traced_memory()[0]
    made.append([maker(number) for number in range(1000, 5000)])
    gc.collect()
    traced = tracemalloc.get_traced_memory()[0] - before
    tracemalloc.stop()
    return traced, sum(map(sys.getsizeof, made[-1]))


answer(globals(), markers)
