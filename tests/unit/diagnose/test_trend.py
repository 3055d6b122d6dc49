"""What any sound rule of growth must say of a list whose length goes a certain way."""

import pytest
from heaps import SECONDS_A_ROUND, Program, blobs
from hypothesis import given, settings
from hypothesis import strategies as st


def diagnosis_of(lengths, size=2000):
    program, stock = Program(items=[]), blobs(max(lengths), size)
    for number in program.rounds(len(lengths)):
        program.main.items[:] = stock[: lengths[number]]
    return program.diagnose()


@settings(max_examples=15)
@given(first=st.integers(0, 100), step=st.integers(20, 60), rounds=st.integers(8, 12))
def test_even_growth_is_a_leak_at_its_true_rate(first, step, rounds):
    diagnosis = diagnosis_of([first + step * number for number in range(rounds)])
    assert diagnosis.verdict == "leak"
    (finding,) = diagnosis.findings
    assert finding.bytes_per_second == pytest.approx(step * 2000 / SECONDS_A_ROUND, rel=0.02)


@settings(max_examples=15)
@given(st.lists(st.integers(40, 60), min_size=8, max_size=12))
def test_growth_that_varies_a_little_is_a_leak(steps):
    assert diagnosis_of([sum(steps[:count]) for count in range(len(steps))]).verdict == "leak"


@settings(max_examples=15)
@given(before=st.integers(2, 6), after=st.integers(4, 6), jump=st.integers(20, 300))
def test_one_jump_is_no_leak(before, after, jump):
    assert diagnosis_of([10] * before + [10 + jump] * after).verdict != "leak"


@pytest.mark.parametrize(
    "lengths",
    [
        pytest.param([200] * 8, id="flat"),
        pytest.param([400, 350, 300, 250, 200, 150, 100, 50], id="shrinking"),
        pytest.param([100, 140, 90, 150, 100, 130, 95, 120], id="wavering"),
        pytest.param([0, 50, 100, 150, 200] * 3, id="a batch that empties"),
        pytest.param([50, 150, 250, 300, 300, 300, 300, 300, 300, 300], id="a cache that levels off"),
        pytest.param([0, 100, 200, 280, 340, 380, 395, 399, 400, 401, 401, 401], id="a cache that nears its limit"),
    ],
)
def test_what_does_not_keep_growing_is_no_leak(lengths):
    assert diagnosis_of(lengths).verdict != "leak"


def test_a_few_hundred_bytes_in_a_whole_hunt_are_no_leak():
    assert diagnosis_of(range(8), size=40).verdict != "leak"
