"""The rounds of a hunt of many workers. Its clock and its CPU time move only when a wait or a round says so."""

from dataclasses import replace
from itertools import pairwise
from types import SimpleNamespace

import pytest

from leakhunt.diagnose.proof import NEARLY
from leakhunt.heap.dump import dumped_process
from leakhunt.hunt import pacing, schedule

MASTER, AN_HOUR = 0, 3600


class Service:
    root = MASTER

    def __init__(self, workers=8, cpu_each=0.5, growth=0, life=None, others=0, youngest=AN_HOUR):
        """With `life`, all workers are replaced each time that so many seconds of the hunt have passed."""
        self.now = self.cpu = 0.0
        self.workers, self.cpu_each, self.growth, self.life, self.others = workers, cpu_each, growth, life, others
        self.youngest, self.seen, self.said = youngest, {}, []

    def running(self):
        first = 1 + 100 * int(self.now // self.life) if self.life else 1
        return [MASTER, *range(first, first + self.workers), *range(-self.others, 0)]

    def wait(self, seconds):
        self.now += seconds

    def hunt(self, monkeypatch):
        """Returns each round with its time."""
        for module in (pacing, schedule):
            monkeypatch.setattr(module, "time", SimpleNamespace(monotonic=lambda: self.now, sleep=self.wait))
        monkeypatch.setattr(pacing, "_cpu_seconds", lambda: self.cpu)
        monkeypatch.setattr(pacing, "_anonymous_bytes", lambda _: self.growth * self.now)
        pace, rounds = pacing.Pace(self, lambda: list(self.seen.values()), self.said.append), []
        for due in pace.rounds(lambda seconds: schedule.timed_rounds(self, seconds, 3, lambda _: False), 3, {}):
            rounds.append((self.now, due))
            for pid in (pid for pid in due.pids if pid >= 0):
                started = -self.youngest if pid == 1 else -AN_HOUR
                process = dumped_process("boot", "python", self.now, pid)
                self.seen[pid] = replace(process, started=started, uptime=self.now, memory_room=10**9)
                self.cpu += self.cpu_each
                self.now += self.cpu_each
        return rounds


@pytest.mark.parametrize("cpu_each", [0.05, 0.3, 0.6, 1.2])
def test_whenever_it_may_end_it_has_had_three_rounds_within_a_quarter_of_a_core(monkeypatch, cpu_each):
    rounds = (service := Service(cpu_each=cpu_each)).hunt(monkeypatch)
    assert not any(due.may_be_last for number, (now, due) in enumerate(rounds, 1) if number < 3 or now < 12)
    # Mere growth is a leak only once the planned time is nearly up, which must not be before the fifth round.
    assert all(now < NEARLY * due.planned_seconds for now, due in rounds[1:4])
    assert rounds[-1][1].may_be_last
    assert rounds[-1][0] >= rounds[-1][1].planned_seconds
    assert all(number * 9 * cpu_each <= now / 4 for number, (now, due) in enumerate(rounds, 1) if due.may_be_last)
    assert rounds[-1][0] >= 90
    assert len(rounds) == 5 or (rounds[-2][0] < 90 and len(rounds) <= 13)
    assert len(service.said) == 1


def test_however_many_workers_there_are_a_verdict_comes_in_five_minutes(monkeypatch):
    times = [now for now, _ in Service(workers=32, cpu_each=1).hunt(monkeypatch)]
    assert [later - earlier for earlier, later in pairwise(times)] == pytest.approx([75] * 4, abs=1)


@pytest.mark.parametrize(
    "service",
    [Service(workers=2), Service(workers=0, others=5), Service(growth=10**6), Service(youngest=100)],
    ids=["few workers", "other programs", "memory runs out", "a worker was replaced"],
)
def test_it_does_not_rest_where_that_saves_little_or_would_cost_the_answer(monkeypatch, service):
    rounds = service.hunt(monkeypatch)
    assert rounds[4][0] < 40
    assert rounds[-1][0] < 100
    assert not service.said


def test_once_a_worker_has_ended_the_next_ones_are_seen_at_the_usual_pace(monkeypatch):
    rounds = Service(cpu_each=0.2, life=23).hunt(monkeypatch)
    assert sum(101 in due.pids for _, due in rounds) >= 5
    assert 90 <= rounds[-1][0] < 100
