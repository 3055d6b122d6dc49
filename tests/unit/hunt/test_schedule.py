"""A long copy makes a hunt take fewer snapshots. The clock is one that moves only when the hunt waits."""

from dataclasses import replace
from itertools import islice, pairwise
from types import SimpleNamespace

import pytest

from leakhunt.heap.dump import dumped_process
from leakhunt.hunt import schedule


class Family:
    def __init__(self):
        self.now = 0.0

    def running(self):
        return [1, 2]

    def wait(self, seconds):
        self.now += seconds


@pytest.fixture
def family(monkeypatch):
    family = Family()
    monkeypatch.setattr(schedule, "time", SimpleNamespace(monotonic=lambda: family.now))
    return family


def test_process_that_is_copied_slowly_rests_and_the_others_do_not(family):
    times = {1: [], 2: []}
    for due in schedule.timed_rounds(family, 90, 3, lambda _: True, {1: 19.0}):
        for pid in due.pids:
            times[pid].append(family.now)
    assert all(later - earlier >= 19 for earlier, later in pairwise(times[1]))
    assert 3 <= len(times[1]) <= 6 < len(times[2]) < 15


def test_counted_rounds_are_all_taken_with_the_rest_between(family):
    times = [family.now for _ in islice(schedule.counted_rounds(family, 4, 3, {2: 19.0}), 4)]
    assert [later - earlier for earlier, later in pairwise(times)] == [19] * 3


@pytest.mark.parametrize(("method", "pause_ms", "rest"), [("copy", 1000, 19), ("copy", 90, 0), ("clone", 1000, 0)])
def test_only_a_long_copy_earns_a_rest(method, pause_ms, rest):
    assert schedule.rest_after(replace(dumped_process("", "", 0), method=method, pause_ms=pause_ms)) == rest
