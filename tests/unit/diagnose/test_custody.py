"""Advice says whose code keeps a leak, and tells nobody to rewrite a library."""

import pytest
from heaps import STANDARD_LIBRARY, Program

COURIER = """
    class Sender:
        def __init__(self):
            self._sent, self._hooks, self._routes = [], [], {}

        def send(self):
            self._sent.append(bytes(2000))

        def subscribe(self, hook):
            self._hooks.append(hook)

    class Shelf:
        def __init__(self):
            self._slots = []

        def __setitem__(self, key, value):
            self._slots.append(value)

    class Parcel:
        def __init__(self):
            self.label, self.body = Label(self), bytes(20_000)

    class Label:
        def __init__(self, parcel):
            self._parcel = parcel

    def remember(seen=[]):
        seen.append(bytes(2000))

    def at_exit(register):
        body = bytes(2000)
        register(lambda: body)
"""
APP = """
    class Relay(courier.Sender):
        pass

    sender, relay, shelf, orders = courier.Sender(), Relay(), courier.Shelf(), []

    def own_list():
        orders.append(bytes(2000))

    def own_list_of_a_librarys_objects():
        orders.append(courier.Parcel())

    def librarys_list():
        sender.send()

    def inherited_list():
        relay.send()

    def librarys_default():
        courier.remember()

    def own_callbacks():
        body = bytes(2000)
        sender.subscribe(lambda: body)

    def larger_copies():
        global sender
        old, sender = sender, courier.Sender()
        for name in ("_sent", "_hooks"):
            setattr(sender, name, [*getattr(old, name), bytes(2000)])

    def librarys_collection():
        shelf[0] = bytes(2000)
"""
STANDARD_TABLE = "table = []"


def program_with(source=APP):
    program = Program()
    program.main.courier = program.load("courier", COURIER)
    return program, vars(program.load("__main__", source, program.main.__file__, courier=program.main.courier))


def advice_for(name):
    program, names = program_with()
    (finding,) = program.run(names[name], calls=20).diagnose().findings
    return finding.advice


@pytest.mark.parametrize("name", ["own_list", "own_list_of_a_librarys_objects"])
def test_the_users_own_container_is_for_the_user_to_trim(name):
    cause, fix = advice_for(name)
    assert cause.endswith("This is in your own code.")
    assert "deque(maxlen" in fix and "pgrade" not in fix


@pytest.mark.parametrize("name", ["librarys_list", "inherited_list", "librarys_default"])
def test_a_librarys_own_container_is_a_reason_to_call_it_differently_or_upgrade_it(name):
    cause, fix = advice_for(name)
    assert "It is courier that keeps them" in cause
    assert fix.startswith("Call courier differently") and fix.endswith("upgrade courier.")


def test_a_librarys_object_that_the_user_replaces_by_a_larger_one_is_one_leak_of_the_users():
    cause, fix = advice_for("larger_copies")
    assert cause.startswith("sender is replaced by an ever larger Sender")
    assert cause.endswith("This is in your own code.") and "pgrade" not in fix


def test_a_library_is_not_at_fault_for_the_callbacks_that_the_user_gives_it():
    assert advice_for("own_callbacks").fix.startswith("Register each only once")


def test_a_librarys_collection_is_filled_by_whoever_has_it():
    cause, fix = advice_for("librarys_collection")
    assert "courier that keeps" not in cause and not fix.startswith("Call courier")


def test_a_table_of_the_standard_librarys_is_filled_by_the_library_whose_callbacks_are_in_it():
    program, names = program_with("")
    table = program.load("sched", STANDARD_TABLE, f"{STANDARD_LIBRARY}/sched.py").table
    (finding,) = program.run(lambda: names["courier"].at_exit(table.append), calls=20).diagnose().findings
    assert finding.advice.fix.endswith("upgrade courier.")


def test_a_cycle_of_a_librarys_objects_is_not_for_the_user_to_weaken():
    program, names = program_with("")
    program.collector_is_on = False
    (finding,) = program.run(lambda: program.unowned.append(names["courier"].Parcel()), calls=20).diagnose().findings
    assert finding.advice.fix == "Upgrade courier. Until then, set Label._parcel to None when the object is done with."


def test_a_library_in_a_namespace_is_named_with_it():
    program = Program()
    program.load("cloud").__file__ = None
    program.main.sender = program.load("cloud.courier", COURIER).Sender()
    (finding,) = program.run(program.main.sender.send, calls=20).diagnose().findings
    assert finding.advice.fix.endswith("upgrade cloud.courier.")
