"""Callbacks, exceptions and generators that are kept, with all that their calls had."""

import contextlib

from workload import payload, serial, serve


class Store:
    def __init__(self):
        self.text = ""

    def push(self):
        pass


class Unrelated:
    def add(self, item):
        pass


unrelated = Unrelated()
callbacks = []
errors = []
readers = []
handlers = []
TIMED_OUT = TimeoutError()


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


def wrapped_again():
    original, body = unrelated.add, payload()
    unrelated.add = lambda item: original(body)  # wrapped_again


serve(globals())
