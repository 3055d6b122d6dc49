"""Leaks whose holders are of the standard library. All but the last are the work of site-packages/pager.py."""

import contextlib
import os
import sys
import weakref

sys.path.append(os.path.join(os.path.dirname(__file__), "site-packages"))

import pager
from workload import Item, payload, serial, serve

client, notes, items = pager.Client(), weakref.WeakKeyDictionary(), [Item() for _ in range(300)]
unnoted = iter(items)


def threads():
    if next(serial) % 3 == 0:
        client.poll()


def finalizers():
    for _ in range(5):
        pager.subscribe()


def cache():
    pager.template(next(serial))


def exception():
    with contextlib.suppress(OSError):
        pager.ring()


def loggers():
    pager.log_for(next(serial))


def weak_keys():
    notes[next(unnoted)] = payload()


serve(globals())
