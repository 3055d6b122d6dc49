"""Which holders are reported, and how many findings they make."""

from collections import deque
from types import SimpleNamespace

import pytest
from heaps import STANDARD_LIBRARY, Program, blobs
from hypothesis import given, settings
from hypothesis import strategies as st


def paths_in(program):
    return [finding.path for finding in program.diagnose().findings]


def filling(container, program):
    for _ in program.rounds(8):
        container.extend(blobs(50))
    return program


def test_a_small_bounded_deque_that_is_filling_is_only_noted():
    recent = deque(maxlen=1000)
    diagnosis = filling(recent, Program(recent=recent)).diagnose()
    assert diagnosis.findings == []
    assert "__main__.recent is still filling. It is bounded, and will hold about 2.0 MB." in diagnosis.notes


def test_a_bound_that_allows_gigabytes_is_no_excuse():
    recent = deque(maxlen=1_000_000)
    (finding,) = filling(recent, Program(recent=recent)).diagnose().findings
    assert "will hold 2.0 GB when full" in finding.advice.cause


def test_a_bound_does_not_excuse_what_grows_inside_an_entry():
    program = Program(few=deque([[]], maxlen=20))
    for number in program.rounds(8):
        program.main.few[0] += blobs(50)
        if number == 4:
            program.main.few.append([])
    assert paths_in(program) == ["__main__.few[*][*]"]


def test_a_limit_that_rises_with_the_length_is_none():
    program = Program(recent=deque())
    for _ in program.rounds(8):
        items = [*program.main.recent, *blobs(50)]
        program.main.recent = deque(items, maxlen=len(items) + 1)
    assert paths_in(program) == ["__main__.recent[*]"]


@pytest.mark.parametrize(
    ("module", "step", "paths"),
    [
        pytest.param("re", 50, [], id="within its limit"),
        pytest.param("re", 100, ["re._cache[*]"], id="past its limit"),
        pytest.param("other", 50, ["other._cache[*]"], id="the same name in another module"),
    ],
)
def test_a_known_limit_excuses_only_the_cache_that_keeps_to_it(module, step, paths):
    program, cache = Program(), {}
    program.load(module, file=f"{STANDARD_LIBRARY}/{module}.py", _cache=cache)
    for _ in program.rounds(8):
        cache.update(enumerate(blobs(step), len(cache)))
    assert paths_in(program) == paths


def test_two_holders_of_the_same_objects_are_one_finding_that_names_both():
    program = Program(in_order=[], by_number={})
    for _ in program.rounds(8):
        program.main.in_order += blobs(50)
        program.main.by_number.update(enumerate(program.main.in_order))
    (finding,) = program.diagnose().findings
    (also_in,) = (each.text for each in finding.evidence if each.topic == "also in")
    assert "__main__.in_order" in finding.path + also_in
    assert "__main__.by_number" in finding.path + also_in
    assert finding.cross_check.model.bytes >= 400 * 2000


def test_two_holders_of_different_objects_are_two_findings_with_the_faster_first():
    program = Program(slow=[], fast=[])
    for _ in program.rounds(8):
        program.main.slow += blobs(20)
        program.main.fast += blobs(60)
    assert paths_in(program) == ["__main__.fast[*]", "__main__.slow[*]"]


def test_a_large_holder_that_stays_the_same_is_not_reported_beside_a_leak():
    items = []
    assert paths_in(filling(items, Program(table=blobs(20, 500_000), items=items))) == ["__main__.items[*]"]


@settings(max_examples=15)
@given(st.lists(st.sampled_from([".inner", "[*]", "['key']"]), max_size=5))
def test_a_leak_is_named_by_its_own_holder_however_deep_that_is(hops):
    wrap = {".inner": lambda x: SimpleNamespace(inner=x), "[*]": lambda x: [x], "['key']": lambda x: {"key": x}}
    outer = items = []
    for hop in reversed(hops):
        outer = wrap[hop](outer)
    (finding,) = filling(items, program := Program(outer=outer)).diagnose().findings
    assert finding.holders.tolist() == [program.row(items)]
    assert finding.types[0] == ("bytes", 400, 400 * 2000)
