"""Cycles that pile up while the collector is off."""

import gc

from workload import payload, serve


def fail(body):
    raise ValueError(len(body))


class Decoder:
    def __init__(self):
        self.body = payload()
        self.dispatch = {0: self.run}  # dispatch_table

    def run(self, depth):
        return depth and self.dispatch[0](depth - 1)


def dispatch_table():
    gc.disable()
    Decoder().run(1)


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


serve(globals())
