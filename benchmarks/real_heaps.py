"""A target for commands.py. The environment has its HEAP, and its SCALE, which is 1 or 0.1.

It prints `ready` and the time. Then it calls each function that its arguments name, or else the lines of its input.
"""

import ast
import asyncio
import atexit
import contextvars
import gc
import itertools
import json
import os
import random
import sys
import threading
import time
import uuid
import warnings
from dataclasses import dataclass
from datetime import datetime, timezone
from decimal import Decimal
from importlib import import_module
from pathlib import Path

chance = random.Random(7)


def imports(scale):
    """The scientific libraries: most of their objects have a path of their own."""
    names = ["networkx", "pandas", "scipy.signal", "scipy.stats", "sympy"] if scale == 1 else ["networkx"]
    return [[import_module(name)] for name in names]


def documents(scale):
    """Parsed JSON, up to seven deep. Three keys in ten are common words, and the others seldom repeat."""
    words = ["code", "data", "id", "items", "name", "path", "size", "text", "type", "value"]

    def key():
        return chance.choice(words) if chance.random() < 0.3 else f"field{chance.randrange(5000)}"

    def node(levels):
        kind = chance.choices(["leaf", "object", "array"], [25, 45, 30])[0] if levels else "leaf"
        if kind == "object":
            return {key(): node(levels - 1) for _ in range(chance.randint(1, 5))}
        if kind == "array":
            return [node(levels - 1) for _ in range(chance.randint(0, 5))]
        return chance.choice([None, chance.random(), chance.randrange(10**8), f"text{chance.randrange(10**6)}"])

    return [json.loads(text) for text in [json.dumps([node(7)]) for _ in range(int(2000 * scale))] * 5]


def syntax(scale):
    """The syntax trees of the standard library's modules, four times over."""
    warnings.simplefilter("ignore")
    files = sorted(Path(os.__file__).parent.glob("*.py")) * 4
    return [ast.parse(file.read_bytes()) for file in chance.sample(files, int(len(files) * scale))]


class Vertex:
    __slots__ = ("left", "middle", "right", "weight")


def graph(scale):
    """Three random edges from each vertex."""
    vertices = [Vertex() for _ in range(int(2_000_000 * scale))]
    for vertex in vertices:
        vertex.left, vertex.middle, vertex.right = (chance.choice(vertices) for _ in range(3))
        vertex.weight = chance.random()
    return [vertices[0]]


class Record:
    def __init__(self, number):
        self.number, self.name, self.readings = number + 1000, f"record {number}", [number / 2]


def regular(scale):
    """A dict of like instances, each with an int, a str and a list of one float."""
    return {number + 2000: Record(number) for number in range(int(2_000_000 * scale))}


@dataclass
class Order:
    customer: dict
    placed: datetime
    lines: list
    tags: set


def orders(scale):
    """What an ORM's session holds: rows of dates and decimals, which refer to each other and to shared rows."""
    customers = [{"id": uuid.UUID(int=chance.getrandbits(128)), "orders": []} for _ in range(int(30_000 * scale))]
    for number in range(int(250_000 * scale)):
        customer, placed = chance.choice(customers), datetime.fromtimestamp(chance.randrange(10**9), timezone.utc)
        order = Order(customer, placed, [], {f"tag{chance.randrange(50)}" for _ in range(chance.randrange(3))})
        for _ in range(chance.randint(1, 6)):
            order.lines.append((order, f"item {number}", Decimal(chance.randrange(10**5)) / 100))
        customer["orders"].append(order)
    return customers


def tasks(scale):
    """A server's connections: tasks that wait some calls deep, each with a queue, a closure and a context."""
    loop, current = asyncio.new_event_loop(), contextvars.ContextVar("current")

    async def serve(depth, headers):
        current.set(lambda: headers)
        await (serve(depth - 1, dict(headers, depth=depth)) if depth else asyncio.Queue().get())

    count = int(100_000 * scale)
    waiting = [loop.create_task(serve(chance.randrange(5), {"peer": f"peer {number}"})) for number in range(count)]
    loop.run_until_complete(asyncio.sleep(0))
    return waiting


HEAPS = {each.__name__: each for each in (imports, syntax, graph, regular, orders, tasks)} | {"json": documents}
leaked = []


def leak():
    leaked.append(bytearray(5000))


def start_leaking():
    def keep_leaking():
        while not time.sleep(0.02):
            leak()

    if not leaked:
        leak()
        threading.Thread(target=keep_leaking, daemon=True).start()


def leak_the_heap():
    """As in a service that is about to run out of memory, the leak's holder now has most of it."""
    leaked.extend(DATA.values() if isinstance(DATA, dict) else DATA)
    DATA.clear()


def guppy3():
    """A census, one path and one dominated size."""
    from guppy import hpy

    heapy = hpy()
    str(heapy.heap().bytype)
    str(heapy.iso(next(iter(DATA.values() if isinstance(DATA, dict) else DATA))).shpaths[0])
    return heapy.iso(DATA).domisize


def api_snapshot():
    import leakhunt

    taken = leakhunt.snapshot()
    return len(taken.types()), len(taken.holders())


def api_assertion():
    import leakhunt

    try:
        leakhunt.assert_no_leaks(leak)
    except leakhunt.LeakError as error:
        return len(error.leaks)
    raise AssertionError("the leak was not found")


def test_leak():
    leak()


def count_snapshots():
    """Those that the process takes of itself. It says how many as it ends, and does not stop to free its heap."""
    from leakhunt.capture.clone import cloning

    read_heap, numbers = cloning.read_heap, itertools.count()
    cloning.read_heap = lambda *arguments: (next(numbers), read_heap(*arguments))[1]
    atexit.register(lambda: (print("snapshots", next(numbers), flush=True), os._exit(0)))


gc.disable()
DATA = HEAPS[os.environ["HEAP"]](float(os.environ["SCALE"]))
gc.enable()
gc.collect()
print("ready", time.time(), flush=True)
if sys.argv[1:] or __name__ != "__main__":
    count_snapshots()
if __name__ == "__main__":
    for line in sys.argv[1:] or sys.stdin:
        print(json.dumps(globals()[line.strip()]()), flush=True)
