"""What the standard library keeps on a program's behalf."""

import abc
import atexit
import contextlib
import io
import itertools
import logging
import sys
import types
import warnings
import weakref

from workload import Item, payload, serial, serve

classes = []


def logger():
    logging.getLogger(f"job{next(serial)}")  # logger


def log_handler():
    logging.getLogger().addHandler(logging.StreamHandler(io.BytesIO(payload())))  # log_handler


def warning():
    warnings.showwarning = lambda *_: None
    warnings.warn(f"{next(serial):2000}", stacklevel=1)  # warning


def exit_handler():
    atexit.register(len, payload())  # exit_handler


def made_class():
    classes.append(type(f"Made{next(serial)}", (Item,), {}))  # made_class


def new_module():
    module = types.ModuleType(f"plugin{next(serial)}")
    module.data = payload()
    sys.modules[module.__name__] = module  # new_module


notes = weakref.WeakKeyDictionary()


def weak_keys():
    item = Item(payload())
    notes[item] = [item]  # weak_keys


def finalizer():
    item = Item(payload())
    weakref.finalize(item, print, item)  # finalizer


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


read_branch, unread_branch = itertools.tee(iter(payload, None))


def tee():
    """A round reads a whole number of tee's blocks, which have 57 items."""
    for _ in range(19):
        next(read_branch)


def two_callers():
    logging.getLogger("always the same")
    logging.getLogger(f"job{next(serial)}")  # two_callers


serve(globals())
