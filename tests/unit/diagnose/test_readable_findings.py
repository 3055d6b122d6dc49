"""A finding's first lines: where its path starts, what it leads with, and how a long path is folded."""

from types import SimpleNamespace

import pytest
from heaps import Program, blobs
from hypothesis import given
from hypothesis import strategies as st

from leakhunt.diagnose.workers import merged
from leakhunt.report.brevity import LONGEST_PATH, folded
from leakhunt.report.findings import contents

SIGNALS = """
    class Signal:
        sent = []

        def __init__(self):
            self.receivers = []

    saved, hooks = Signal(), []
"""
SHOP = """
    class Order:
        def __init__(self):
            self.lines = {number: bytes(500) for number in range(4)}

        def on_shipped(self):
            pass

    class Tag:
        pass

    kept = []

    def instance():
        kept.append(Order())

    def closure():
        body = bytes(2000)

        def on_paid():
            return body

        kept.append(on_paid)

    def anonymous():
        body = bytes(2000)
        kept.append(lambda: body)

    def method():
        kept.append(Order().on_shipped)

    def detail():
        kept.append((bytes(2000), Tag()))
"""


def leak_in(program, container):
    (finding,) = program.run(lambda: container.extend(blobs(1)), calls=20).diagnose().findings
    return finding


@pytest.mark.parametrize(
    ("name", "holder", "path", "former"),
    [
        ("hooks", lambda hooks: hooks, "web.signals.hooks[*]", "__main__.hooks"),
        ("saved", lambda saved: saved.receivers, "web.signals.saved.receivers[*]", "__main__.saved.receivers"),
        ("Signal", lambda cls: cls.sent, "web.signals.Signal.sent[*]", "__main__.Signal.sent"),
    ],
)
def test_a_path_goes_through_the_module_that_defines_the_holder_and_its_identity_stays(name, holder, path, former):
    program = Program()
    imported = getattr(program.load("web.signals", SIGNALS), name)
    program.load("web", **{name: imported})
    setattr(program.main, name, imported)
    finding = leak_in(program, holder(imported))
    assert (finding.path, finding.identity, finding.former_path) == (path, former, f"{former}[*]")


def test_a_long_way_round_to_a_librarys_global_is_cut_short():
    program = Program()
    hooks = program.load("web.signals", SIGNALS).hooks
    program.main.app = SimpleNamespace(router=SimpleNamespace(view=SimpleNamespace(after=hooks)))
    assert leak_in(program, hooks).path == "web.signals.hooks[*]"


def test_what_the_user_has_lent_to_a_library_keeps_the_users_name():
    program = Program(orders=[])
    program.load("web.state", current=program.main.orders)
    assert leak_in(program, program.main.orders).path == "__main__.orders[*]"


def test_an_item_that_is_also_a_global_does_not_take_the_holder_off_the_path():
    program = Program(orders=[])
    state = program.load("web.state")
    for _ in program.rounds(8):
        program.main.orders += blobs(20)
        state.latest = program.main.orders[-1]
    assert [finding.path for finding in program.diagnose().findings] == ["__main__.orders[*]"]


def test_a_class_whose_variable_is_withheld_goes_by_its_own_name():
    program = Program()
    signals = program.load("web.signals", SIGNALS)
    vars(signals)["no name"] = cls = vars(signals).pop("Signal")
    del signals.saved
    finding = leak_in(program, cls.sent)
    assert (finding.path, finding.identity) == ("web.signals.<class Signal>.sent[*]", "web.signals.*.sent")


def test_three_items_deep_is_not_written_as_a_chain():
    program = Program(routes={1: []})
    program.run(lambda: program.main.routes[1].append((*blobs(1),)), calls=20)
    (finding,) = program.diagnose().findings
    assert (finding.path, finding.former_path) == ("__main__.routes[*][*][*]", "__main__.routes[*] x 3")


def shop_leak(name, **options):
    program = Program(SHOP, **options)
    (finding,) = program.run(getattr(program.main, name), calls=20).diagnose().findings
    return finding


@pytest.mark.parametrize(
    ("name", "start"),
    [
        ("instance", "160 x __main__.Order, 640 x bytes"),
        ("closure", "160 x function on_paid, 160 x bytes"),
        ("anonymous", "<lambda>, 160 x bytes"),
        ("method", "on_shipped, 160 x __main__.Order, 640 x bytes"),
        ("detail", ": 160 x __main__.Tag, 160 x bytes"),
    ],
)
def test_a_finding_leads_with_what_keeps_its_bytes(name, start):
    assert start in contents(shop_leak(name))


def test_the_leads_of_several_workers_are_added_up():
    (finding,) = merged([shop_leak("closure", pid=pid) for pid in (1, 2)])
    assert finding.leads == [("function on_paid", 320, "function")]


def test_a_long_path_keeps_its_start_its_holder_and_its_end():
    holder = "site.urls" + "".join(f".resolver_{number}[*]" for number in range(20)) + ".receivers"
    path = holder + "[*]" + "".join(f" -> closure of wrap_{number} -> cell 'inner'" for number in range(9)) + ".body"
    shown = folded(path, holder)
    assert len(shown) <= LONGEST_PATH < len(path)
    assert shown.startswith("site.urls") and ".receivers[*]" in shown and shown.endswith(".body")
    assert all(part in path for part in shown.split(" ... "))


@given(st.lists(st.sampled_from([".a", "[*]", " -> ", "(", ")", "<", "['", "x" * 70]), max_size=60).map("".join))
def test_any_path_fits_and_a_short_one_is_whole(path):
    assert folded(path) == path if len(path) <= LONGEST_PATH else len(folded(path)) <= LONGEST_PATH


def test_a_loops_variable_is_no_home():
    program = Program(SIGNALS)
    program.main.signals = [program.main.Signal() for _ in range(3)]
    for number in program.rounds(8):
        for signal in program.main.signals:
            signal.receivers += blobs(20)
        program.main.current = program.main.signals[number % 3]
    assert [finding.path for finding in program.diagnose().findings] == ["__main__.signals[*].receivers[*]"]
