"""Several threads that run varied code from the standard library, and hand over the GIL as often as they can."""

import argparse
import ast
import asyncio
import collections
import contextlib
import dataclasses
import decimal
import difflib
import email.message
import enum
import functools
import gc
import inspect
import json
import pickle
import random
import sys
import threading
import time
import weakref

from answering import answer

SOURCE = inspect.getsource(contextlib)
PARSING = threading.Lock()


class Yielding:
    """Lets go of the GIL in the middle of whatever makes, compares or frees it."""

    def __init__(self):
        time.sleep(0)

    def __hash__(self):
        time.sleep(0)
        return 1

    def __eq__(self, other):
        time.sleep(0)
        return False

    def __lt__(self, other):
        time.sleep(0)
        return False

    def __del__(self):
        time.sleep(0)


def parse():
    with PARSING:  # two at once fail in early 3.11
        tree = ast.parse(SOURCE)
    ast.unparse(tree)
    compile(SOURCE, "source", "exec")


def define():
    dataclasses.make_dataclass("Row", ["a", "b"], order=True)(1, 2)
    collections.namedtuple("Pair", "a b")(1, 2)
    enum.Enum("Colour", "red green")
    gc.collect(1)


def serialise():
    message = email.message.EmailMessage()
    message.set_content(json.dumps({"prices": [str(decimal.Decimal(n) / 7) for n in range(50)]}, indent=1))
    pickle.loads(pickle.dumps(message)).as_string()
    argparse.ArgumentParser().format_help()
    list(difflib.ndiff(SOURCE.split()[:99], SOURCE.split()[9:99]))


def free():
    for make in (list, tuple, set, frozenset, sorted, collections.deque, dict.fromkeys, collections.Counter):
        make(Yielding() for _ in range(5))
    collections.OrderedDict.fromkeys(Yielding() for _ in range(5)).clear()
    cached = functools.lru_cache(2)(lambda _: Yielding())
    for _ in range(4):
        cached(Yielding())
    loop = Yielding()
    loop.itself, loop.weakly = loop, weakref.ref(loop, lambda _: time.sleep(0))


def unwind():
    def generate():
        with contextlib.suppress(KeyError):
            held = Yielding()
            yield held, Yielding()
            raise KeyError(Yielding(), sys._getframe())

    for _ in range(5):
        next(generate())
        list(generate())


def schedule():
    async def step():
        await asyncio.sleep(0, Yielding())

    async def main():
        await asyncio.gather(*(step() for _ in range(10)))

    thread = threading.Thread(target=asyncio.run, args=[main()])
    thread.start()
    thread.join()


def work(seed):
    choose = random.Random(seed).choice
    while True:
        choose([parse, define, serialise, *[free, unwind, schedule] * 3])()


sys.setswitchinterval(1e-5)
for seed in range(4):
    threading.Thread(target=work, args=[seed], daemon=True).start()
answer({})
