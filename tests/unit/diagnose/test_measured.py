"""From hits to a finding's line, on built heaps."""

import pytest
from heaps import SCRIPT, SITE_PACKAGES, STANDARD_LIBRARY, Program, blobs
from hypothesis import given
from hypothesis import strategies as st

from leakhunt.heap import file
from leakhunt.heap.hits import hits_in, record_hits
from leakhunt.heap.stacks import Act, Frame, Hit

HOOKS = Frame(f"{SITE_PACKAGES}/courier/hooks.py", 142, "register")
LOOP = Frame(f"{STANDARD_LIBRARY}/asyncio/base_events.py", 600, "BaseEventLoop.run_forever")


def own(line):
    return Frame(SCRIPT, line, "work")


def finding_with(*hits, removals=False, source=""):
    """Each is a stack, how many additions it made, and whether their items stayed."""
    program = Program(source, items=[], others=[])
    for _ in program.rounds(6):
        program.main.items += blobs(50)
    holder, items = program.address(program.main.items), map(program.address, program.main.items)
    recorded = [
        Hit(Act.ADDED, stack, 1, holder, None, next(items) if stayed else 0)
        for stack, count, stayed in hits
        for _ in range(count)
    ]
    recorded += [Hit(Act.ADDED, (own(99),), 1000, program.address(program.main.others), None, 0)]
    record_hits(program.snapshots[-1], recorded + [Hit(Act.REMOVED, (), 1, holder, None, 0)] * removals)
    (finding,) = program.diagnose().findings
    return finding


def shares(finding):
    return [(stack.source.line, stack.share) for stack in finding.stacks]


def test_the_users_innermost_line_is_blamed_and_not_generated_code():
    finding = finding_with(((HOOKS, Frame("<string>", 3, "__init__"), own(29), own(50)), 10, True))
    assert (finding.source, finding.source_basis) == ((SCRIPT, 29), "measured")
    assert finding.stacks[0].inside == (Frame("courier/hooks.py", 142, "register"),)


def test_the_line_that_started_the_event_loop_is_not():
    assert finding_with(((HOOKS, LOOP, own(50)), 10, True)).source == HOOKS[:2]


def test_where_items_leave_only_those_that_stay_count():
    hits = ((own(1),), 30, False), ((own(2),), 10, True)
    assert shares(finding_with(*hits, removals=True)) == [(2, 1)]
    assert shares(finding_with(*hits)) == [(1, 0.75), (2, 0.25)]


def test_a_line_whose_items_all_leave_is_not_blamed():
    assert finding_with(((own(1),), 30, False), ((own(1),), 1, True), removals=True).stacks == []


def test_nor_is_one_that_runs_a_loop_written_in_c():
    source = "def work(loop):\n    loop.run_forever()\n    loop.send()"
    assert finding_with(((HOOKS, own(2)), 10, True), source=source).source == HOOKS[:2]
    assert finding_with(((HOOKS, own(3)), 10, True), source=source).source == (SCRIPT, 3)


@pytest.mark.parametrize(("through_library", "direct", "first"), [(6, 4, 2), (7, 3, 1), (120, 80, 1)])
def test_the_nearer_line_comes_first_only_where_the_hits_cannot_tell(through_library, direct, first):
    assert finding_with(((HOOKS, own(1)), through_library, True), ((own(2),), direct, True)).source.line == first


def test_a_line_with_a_tiny_share_is_left_out():
    assert shares(finding_with(((own(1),), 99, True), ((own(2),), 1, True))) == [(1, 0.99)]


names = st.text(st.characters(codec="utf-8"), min_size=1, max_size=8)
frames = st.builds(Frame, names, st.none() | st.integers(1, 10**6), st.none() | names)
words = st.integers(1, 2**62)
any_hits = st.builds(
    Hit, st.sampled_from(Act), st.lists(frames, max_size=4).map(tuple), words, words, st.none() | names, words
)


@given(st.lists(any_hits, max_size=5))
def test_hits_come_back_from_a_file_as_they_were(tmp_path_factory, hits):
    snapshot, path = Program().snapshot(), tmp_path_factory.getbasetemp() / "hits.leakhunt"
    record_hits(snapshot, hits)
    file.save(snapshot, path)
    assert hits_in(file.load(path)) == hits
