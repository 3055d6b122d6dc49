"""A monkey-patched gevent program. For each line that it reads, it repeats the step that its argument names."""

# ruff: noqa: E402
from gevent import monkey

monkey.patch_all()

import json
import sys
import time

import gevent
import greenlet
from gevent.queue import Queue
from gevent.socket import wait_read

STEPS, SIZE = 40, 6000
receipts, sessions = [], []
orders = Queue()


def writer(outbox):
    page = bytearray(SIZE)
    for message in outbox:
        page[: len(message)] = message


def forgotten():
    outbox = Queue()
    gevent.spawn(writer, outbox)  # forgotten
    outbox.put(b"hello")
    return outbox


def healthy():
    forgotten().put(StopIteration)


def heartbeat():
    state = bytearray(SIZE)
    while state:
        time.sleep(1000)


def sleeping():
    gevent.spawn(heartbeat)  # sleeping


class Session(gevent.Greenlet):
    def _run(self):
        # C calls back into Python here, which leaves a link to the C stack among the frames.
        sorted([bytearray(SIZE)], key=self.serve)

    def serve(self, request):
        Queue().get()


def listed():
    sessions.append(Session())  # listed
    sessions[-1].start()


def pager():
    page = bytearray(SIZE)
    greenlet.getcurrent().parent.switch(len(page))


def bare():
    sessions.append(greenlet.greenlet(pager))  # bare
    sessions[-1].switch()


def abandoned():
    each = greenlet.greenlet(pager)
    each.itself = each
    each.switch()


def carrying():
    sessions.append(gevent.spawn(gevent.sleep, 1000))  # carrying
    sessions[-1].payload = bytearray(4 * SIZE)


def ended():
    sessions.append(gevent.spawn(bytearray, SIZE))  # ended


def auditor():
    history = []
    for order in orders:
        history.append(bytearray(order))  # local


def local():
    orders.put(SIZE)


def charge():
    receipts.append(bytearray(SIZE))  # in_global


def in_global():
    gevent.spawn(charge)


def read_line():
    wait_read(0)
    return sys.stdin.readline()


def main(step):
    gevent.spawn(auditor)
    print("ready", flush=True)
    while read_line():
        for _ in range(STEPS):
            step()
            gevent.sleep(0)
        gevent.idle()
        print(json.dumps(STEPS * SIZE), flush=True)


main(globals()[sys.argv[1]])
