"""When `peak` takes an instant, on made-up climbs."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakhunt.hunt.peak.pace import Pace

MB, TICK = 1_000_000, 0.005


def follow(heights, seconds_per_gb):
    """The heights at which instants were taken, and the seconds that they cost."""
    pace, taken, spent = Pace(0.0), [0], 0.0
    for tick, height in enumerate(heights, 1):
        pace.note_height(tick * TICK, height)
        if pace.is_worth_an_instant(height, taken[-1], spent):
            pace.note_request()
            taken.append(height)
            spent += seconds_per_gb * height / 1e9
    return taken[1:], spent


def climb(to, seconds):
    ticks = round(seconds / TICK)
    return [10 * MB + (to - 10 * MB) * tick // ticks for tick in range(1, ticks + 1)]


@given(st.integers(500 * MB, 4000 * MB))
def test_cheap_instants_come_near_a_peak_that_is_gone_at_once(peak):
    taken, _ = follow([*climb(peak, 5), 10 * MB], seconds_per_gb=0.001)
    assert taken[-1] >= 0.86 * peak


@given(st.integers(500 * MB, 4000 * MB))
def test_dear_instants_have_half_of_such_a_peak_and_all_of_one_that_lasts(peak):
    assert follow([*climb(peak, 1), 10 * MB], seconds_per_gb=10)[0][-1] >= peak / 2
    assert follow([*climb(peak, 1), *[peak] * 30], seconds_per_gb=10)[0][-1] >= peak - MB


def test_a_steady_climb_keeps_near_the_budget():
    _, spent = follow(climb(2000 * MB, 10), seconds_per_gb=0.2)
    assert 0.08 < spent / 10 < 0.14


@pytest.mark.parametrize(("gain", "is_taken"), [(1.02, False), (1.04, True)])
def test_a_second_standstill_needs_a_gain_of_three_percent(gain, is_taken):
    first = [990 * MB, *[1000 * MB] * 30]
    taken, _ = follow([*first, *[round(gain * 1000 * MB)] * 30], seconds_per_gb=0.001)
    assert (taken[-1] > 1000 * MB) == is_taken


def test_a_pause_is_no_standstill():
    pace = Pace(0.0)
    pace.note_height(0.0, 100 * MB)
    pace.note_pause(0.3)
    pace.note_height(0.35, 100 * MB)
    assert not pace.is_still
    pace.note_height(0.45, 100 * MB)
    assert pace.is_still
