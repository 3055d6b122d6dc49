"""Long copies and many workers make a hunt take fewer snapshots. The clock moves only when a test or a wait says so."""

from dataclasses import replace
from itertools import islice, pairwise
from types import SimpleNamespace

import pytest

from leakhunt.heap.dump import dumped_process
from leakhunt.hunt import budget, schedule


class Family:
    def __init__(self):
        self.now, self.pids = 0.0, [1, 2]

    def running(self):
        return self.pids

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


def hunt_of_workers(family, monkeypatch, workers, cpu_each, growth=0, room=10**9):
    """Returns the CPU seconds used, and the time of each round with whether it may be the last."""
    family.pids, family.cpu, rounds = list(range(workers)), 0.0, []
    monkeypatch.setattr(budget, "time", schedule.time)
    monkeypatch.setattr(budget, "_cpu_seconds", lambda: family.cpu)
    monkeypatch.setattr(budget, "_sizes_of", lambda pids: dict.fromkeys(pids, growth * family.now))
    monkeypatch.setattr(budget, "limit_and_room", lambda _: (None, room))
    for due in schedule.timed_rounds(family, 90, 3, lambda _: False, budget=budget.Budget()):
        assert due.pids == family.pids
        rounds.append((family.now, due.may_be_last))
        family.cpu += cpu_each * workers
        family.now += cpu_each * workers
    return family.cpu, rounds


@pytest.mark.parametrize("cpu_each", [0.1, 0.3, 0.6, 2])
def test_many_workers_get_five_snapshots_within_a_quarter_of_a_core_whenever_the_hunt_ends(
    family, monkeypatch, cpu_each
):
    _, rounds = hunt_of_workers(family, monkeypatch, 9, cpu_each)
    assert [may_be_last for _, may_be_last in rounds[:5]] == [False] * 4 + [True]
    assert all(number * 9 * cpu_each <= now / 4 for number, (now, _) in enumerate(rounds, 1) if number > 1)
    assert rounds[-1][0] >= 90
    assert len(rounds) == 5 or rounds[-2][0] < 90


@pytest.mark.parametrize(("workers", "growth"), [(3, 0), (9, 10**6)])
def test_few_workers_or_a_shortage_of_memory_are_not_kept_waiting(family, monkeypatch, workers, growth):
    cpu, rounds = hunt_of_workers(family, monkeypatch, workers, 0.6, growth)
    assert rounds[4][0] < 45
    assert rounds[-1][0] < 100
    assert cpu > rounds[-1][0] / 5
