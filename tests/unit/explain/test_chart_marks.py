"""What the charts say of each holder."""

import collections

import pytest
from heaps import Program, blobs, investigate
from timed_hunts import hunted

from leakhunt.explain.trends import POINT_LIMIT, length_trends, size_trends

LENGTHS = {
    "found": lambda seconds: 10 * seconds,
    "levelled off": lambda seconds: 40 * min(seconds, 20),
    "no trend": lambda seconds: 50 * (seconds % 7),
}


def charts(program, ignored=()):
    investigation = investigate(program)
    investigation.ignored = ignored
    diagnosis = investigation.conclude()
    return [trends(diagnosis.histories[0], diagnosis.findings, 6) for trends in (size_trends, length_trends)]


def resize(items, length):
    del items[int(length) :]
    items += blobs(int(length) - len(items))


def with_length(length_at, **options):
    program = Program(items=[], few=[])

    def step(seconds):
        resize(program.main.items, length_at(seconds))
        program.main.few[:] = [None] * int(seconds % 3)

    return hunted(program, step, **options)


@pytest.mark.parametrize(("course", "length_at"), LENGTHS.items(), ids=list(LENGTHS))
def test_both_charts_agree_and_the_lengths_are_those_sampled(course, length_at):
    (size,), (length,) = charts(with_length(length_at))
    assert {(each.path, each.judgement.course) for each in (size, length)} == {("__main__.items", course)}
    assert 100 < len(length.values) <= POINT_LIMIT
    assert length.values == [length_at(seconds) for seconds in length.seconds]


def test_an_ignored_leak_is_still_shown_to_grow():
    (size,), _ = charts(with_length(LENGTHS["found"], until=12), ignored=["*items*"])
    assert size.judgement.course == "growing"


def test_two_snapshots_are_too_few_to_clear_a_holder():
    (size,), _ = charts(with_length(lambda seconds: 100 - seconds, until=3))
    assert size.judgement.course == "not judged"


@pytest.mark.parametrize(("limit", "course"), [(5000, "bounded"), (10**6, "found")])
def test_a_bounded_holder_is_marked_so_unless_it_is_a_finding(limit, course):
    program = Program(items=collections.deque(maxlen=limit))
    (size,), (length,) = charts(hunted(program, lambda _: program.main.items.extend(blobs(5)), until=27, planned=27))
    assert size.judgement.course == length.judgement.course == course


def test_a_finding_in_one_holder_does_not_colour_its_neighbour():
    program = Program(kept=[], table=[])
    for number in program.rounds(8):
        program.main.kept += blobs(50)
        resize(program.main.table, 100 * min(number, 1))
    sizes, _ = charts(program)
    courses = {each.path: each.judgement.course for each in sizes}
    assert courses == {"__main__.kept": "found", "__main__.table": "levelled off"}
