"""Leaks whose lines bytecode alone cannot tell: watched.py NAME... runs those. A comment marks each one's line."""

import asyncio
import collections
import functools
import gc
import importlib.util
import io
import itertools
import sys
import threading
import time

serial = itertools.count()
by_route, sessions, tallies = {}, {}, collections.defaultdict(bytes)
handed_on, jobs, replies, spawned, fetched, pending = [], [], [], [], [], []
TEXTE_ÉTÉ, transcript = "", io.StringIO()


def payload():
    return bytes(2000)


def shelf(name):
    return by_route.setdefault(name, [])


def put(values, value):
    values.append(value)  # helpers


def helpers():
    put([], payload())
    put(shelf("home"), payload())


def default_dict():
    len(tallies[f"{next(serial):02000}"])  # default_dict


keep = functools.partial(list.append, handed_on)


def partial():
    keep(payload())  # partial


def work_for_ever(add):
    while True:
        add()
        time.sleep(0.01)


def add_often():
    for _ in range(3):
        jobs.append(payload())  # threads


def add_seldom():
    jobs.append(payload())  # threads, seldom


@functools.lru_cache(None)
def threads():
    for add in (add_often, add_seldom):
        threading.Thread(target=work_for_ever, args=[add], daemon=True).start()


def short_lived():
    spawned.append(payload())  # new_threads


def new_threads():
    thread = threading.Thread(target=short_lived)
    thread.start()
    thread.join()


async def reply():
    await asyncio.sleep(0)
    replies.append(payload())  # coroutine


loop = asyncio.new_event_loop()


def coroutine():
    loop.run_until_complete(reply())


def what_stays():
    for _ in range(5):
        key = next(serial)
        sessions[key] = payload()
        del sessions[key]
    sessions[next(serial)] = payload()  # what_stays


def what_stays_listed():
    for _ in range(5):
        pending.append(payload())
        pending.pop()
    pending.append(payload())  # what_stays_listed


def stream():
    print(f"{next(serial):02000}", file=transcript)  # stream


def fetch():
    while True:
        fetched.append(payload())  # green
        fetcher.parent.switch()


def green():
    global fetcher
    if "fetcher" not in globals():
        import greenlet

        fetcher = greenlet.greenlet(fetch)
    fetcher.switch()


class Log:
    def __init__(self):
        self.latest = self.text = ""


class Chain:
    __slots__ = ("data", "head")


log, chain = Log(), Chain()
chain.head = None


def attribute():
    log.latest = str(next(serial))
    setattr(log, "text", log.text + "x" * 2000)  # noqa: B010  # attribute


def slot():
    link = Chain()
    link.head, link.data = chain.head, payload()
    chain.head = link  # slot


def module_global():
    globals()["TEXTE_ÉTÉ"] = TEXTE_ÉTÉ + "y" * 2000  # module_global


def make_cell():
    text = b""

    def cell():
        nonlocal text
        text += payload()  # cell

    return cell


def grow_local():
    text = b""
    while True:
        text += payload()  # local
        yield


cell, local = make_cell(), grow_local().__next__


class Session:
    def __init__(self):
        self.buffer = bytes(5000)


def lost_reference():
    for _ in range(20):
        text = f"{next(serial):0300}"  # lost_reference, made
        len(f"{next(serial):0300}")
        leaky.measure(text, False)  # lost_reference


def lost_large_reference():
    text = f"{next(serial):09000}"
    leaky.measure(text, False)  # lost_large_reference


def lost_malloc():
    for _ in range(5):
        leaky.checksum(3000, True)
        leaky.checksum(3000, False)  # lost_malloc


def lost_malloc_in_threads():
    def request():
        leaky.checksum(3000, True)
        leaky.checksum(3000, False)  # lost_malloc_in_threads

    thread = threading.Thread(target=request)
    thread.start()
    thread.join()


def static_table():
    for _ in range(5):
        leaky.remember(1500, False)  # static_table


def static_objects():
    leaky.subscribe(Session(), False)  # static_objects


def no_traverse():
    session = Session()
    session.handle = leaky.Handle(session)  # no_traverse


def tp_del():
    session = Session()
    session.cursor = leaky.Cursor(session)
    del session
    gc.collect(0)  # tp_del


if __name__ == "__main__":
    steps = [globals()[name] for name in sys.argv[1:]]
    if importlib.util.find_spec("leaky"):
        import leaky
    for turn in itertools.count():
        for step in steps:
            step()
        if turn == 5:
            print("ready", flush=True)
        time.sleep(0.01)
