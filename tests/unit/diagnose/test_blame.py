"""Which line is blamed. Lines count from the first of each source."""

import sys

import pytest
from heaps import SCRIPT, Program, blobs

LIBRARY = """
    class Registry:
        def __init__(self):
            self._entries = []

        def register(self, entry):
            self._entries.append(entry)
"""


def finding_of(source):
    program = Program(source)
    (finding,) = program.run(program.main.work).diagnose().findings
    return finding


def test_the_line_that_adds_is_blamed_and_not_one_that_reads():
    finding = finding_of("""
        items = []
        def work():
            items.count(None)
            items.append(bytes(2000))
    """)
    assert finding.source == (SCRIPT, 4)


def test_a_local_name_for_the_holder_is_followed():
    finding = finding_of("""
        items = []
        def work():
            target = items
            target.append(bytes(2000))
    """)
    assert finding.source == (SCRIPT, 4)


def test_an_attribute_of_the_same_name_in_another_class_is_not_blamed():
    finding = finding_of("""
        class Batch:
            def add(self, item):
                self.items.append(item)
        class Store:
            def add(self, item):
                self.items.append(item)
        batch, store = Batch(), Store()
        store.items = []
        def work():
            batch.items = []
            batch.add(bytes(2000))
            store.add(bytes(2000))
    """)
    assert finding.source == (SCRIPT, 6)


def test_a_line_that_only_updates_a_key_is_not_blamed():
    finding = finding_of("""
        sessions = {}
        def refresh(key):
            sessions[key] = max(sessions[key], b"")
        def work():
            key = len(sessions)
            sessions[key] = bytes(2000)
            refresh(key)
    """)
    assert finding.source == (SCRIPT, 6)


@pytest.mark.skipif(sys.version_info < (3, 11), reason="only specialised bytecode shows what has run")
def test_a_function_that_never_ran_is_not_even_mentioned():
    finding = finding_of("""
        items = []
        def unused():
            items.append(bytes(2000))
        def work():
            items.append(bytes(2000))
    """)
    assert finding.source == (SCRIPT, 5)
    assert f"{SCRIPT}:3" not in [each.text for each in finding.evidence]


def test_no_line_is_blamed_where_none_adds_to_the_holder():
    program = Program("def work():\n    others.append(len(items))\n    others.clear()", items=[], others=[])
    for _ in program.rounds(8):
        program.main.work()
        program.main.items += blobs(50)
    (finding,) = program.diagnose().findings
    assert finding.source is None


def test_the_users_call_is_blamed_and_not_the_librarys_line():
    program = Program("def work():\n    registry.register(bytes(2000))")
    program.main.registry = program.load("library", LIBRARY).Registry()
    (finding,) = program.run(program.main.work).diagnose().findings
    assert finding.source == (SCRIPT, 2)
    assert "a part of library.Registry" in finding.advice.cause
