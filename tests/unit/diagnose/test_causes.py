"""Each rule of causes answers for its own mechanism, and not for what only resembles it."""

import itertools

import pytest
from heaps import Program

SOURCE = """
    class Node:
        def __init__(self, previous=None):
            self.previous, self.data = previous, bytes(2000)

        def notify(self):
            pass

    items, listeners, handlers, orders, page_cache = [], [], [], {}, {}
    buffer, head, history = bytearray(), None, ()

    def plain_list():
        items.append(bytes(2000))

    def plain_dict():
        orders[next(serial)] = bytes(2000)

    def dict_of_instances():
        orders[next(serial)] = Node()

    def cache():
        page_cache[next(serial)] = bytes(2000)

    def closure():
        body = bytes(2000)
        listeners.append(lambda: body)

    def bound_method():
        listeners.append(Node().notify)

    def default(seen=[]):
        seen.append(bytes(2000))

    def growing_buffer():
        buffer.extend(bytes(2000))

    def chain():
        global head
        head = Node(head)

    def copies():
        global history
        history = (*history, bytes(2000))

    def data_in_listeners():
        listeners.append(bytes(2000))

    def handlers_of_no_logger():
        handlers.append(Node())

    def short_chains():
        items.append(Node(Node(Node(Node()))))
"""


def advice_for(name):
    program = Program(SOURCE, serial=itertools.count())
    (finding,) = program.run(getattr(program.main, name), calls=20).diagnose().findings
    return finding.advice


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("plain_list", "Items are added to items"),
        ("plain_dict", "Keys are added to orders"),
        ("cache", "page_cache is a cache with no size limit"),
        ("closure", "the closure <lambda> captures `body`"),
        ("bound_method", "Bound methods are added to listeners"),
        ("default", "The default of `seen` is made once"),
        ("growing_buffer", "One bytearray, buffer, is added to"),
        ("chain", "Each object keeps another through `previous`"),
        ("copies", "history is replaced by an ever larger tuple"),
    ],
)
def test_a_known_mechanism_is_named(name, cause):
    assert cause in advice_for(name).cause


@pytest.mark.parametrize("name", ["data_in_listeners", "handlers_of_no_logger", "short_chains"])
def test_what_only_resembles_a_known_mechanism_gets_the_plain_cause(name):
    assert advice_for(name).cause.startswith("Items are added to ")


def test_weak_values_are_advised_only_for_objects_that_can_have_weak_references():
    assert "WeakValueDictionary" in advice_for("dict_of_instances").fix
    assert "WeakValueDictionary" not in advice_for("plain_dict").fix
