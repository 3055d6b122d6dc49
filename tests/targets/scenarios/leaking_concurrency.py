"""Tasks, futures, threads and queues that pile up."""

import asyncio
import concurrent.futures
import contextvars
import queue
import socket
import sys
import threading
import types

from workload import payload, serial, serve

futures = {}
tasks = set()
jobs = queue.Queue()
local = threading.local()
current = contextvars.ContextVar("current")
loop = asyncio.new_event_loop()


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


def backlog():
    jobs.put(payload())  # backlog


services = types.SimpleNamespace(shutdown=loop.create_future())


def configure(name, value):
    """Adds to what the next one's holder is inside, and must not be blamed for it."""
    setattr(services, name, value)


def future_callback():
    configure("level", 1)
    body = payload()
    services.shutdown.add_done_callback(lambda _: body)  # future_callback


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


def context_variable():
    contextvars.ContextVar("made").set(payload())  # context_variable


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


long_queue = queue.Queue(100_000)


def bounded_backlog():
    long_queue.put(payload())  # bounded_backlog


serve(globals())
