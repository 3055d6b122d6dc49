"""When a check ends, given what the counters say of each run."""

import itertools
from pathlib import Path

import pytest
from test_check_policy import result

from leakhunt.gate import output
from leakhunt.gate.measure import check, doubt
from leakhunt.gate.measure.containers import Container
from leakhunt.gate.measure.counters import Counters
from leakhunt.gate.measure.experience import Experience
from leakhunt.gate.measure.growers import Grower, Growers, Window
from leakhunt.gate.measure.runs import Runs


class Examined(Exception):
    pass


def runs_until_clean(monkeypatch, rises, share_seconds=0):
    """None if the check would go on to look for the holder."""

    def window(self, runs):
        yield from self.repeat(runs)
        sizes = list(itertools.islice(rises, runs))
        self.cost = 1
        return Window(runs, Counters(sum(map(bool, sizes)), 0, sum(sizes), 0), {})

    def examine(self):
        raise Examined

    monkeypatch.setattr(Runs, "window", window)
    monkeypatch.setattr(check.Check, "_finds_harmless_growers", examine)
    try:
        return check.Check("test", share_seconds=share_seconds).run(int).runs
    except Examined:
        return None


@pytest.mark.parametrize(("first", "runs"), [([500], 2), ([50_000], 2), ([1_000_000], 3), ([500, 50_000], 4)])
def test_a_large_rise_is_cleared_by_two_still_runs(monkeypatch, first, runs):
    assert runs_until_clean(monkeypatch, itertools.chain(first, itertools.repeat(0))) == runs


@pytest.mark.parametrize(("first", "share_seconds"), [([], 10), ([500], 0)])
def test_a_leak_on_every_second_run_is_not_cleared(monkeypatch, first, share_seconds):
    assert runs_until_clean(monkeypatch, itertools.chain(first, itertools.cycle([10_000, 0])), share_seconds) is None


@pytest.mark.parametrize(("steady", "runs"), [(0, 8), (300, None)])
def test_counters_that_only_waver_are_cleared_without_a_search(monkeypatch, steady, runs):
    wavering = itertools.chain([500, 200, -80, 80], itertools.cycle([0, 80, 0]))
    assert runs_until_clean(monkeypatch, (steady + each for each in wavering)) == runs


@pytest.mark.parametrize(("repeats", "is_told"), [(None, True), (2, True), (30, False)])
def test_the_reports_say_when_a_rare_leak_could_have_been_missed(monkeypatch, repeats, is_told):
    monkeypatch.setattr(Counters, "since", lambda self, earlier: Counters(0, 0, 0, 0))
    results = [check.Check("test", repeats, share_seconds=0).run(int)]
    assert ("1 passing test had too few repeats" in output.markdown(results, Path())) == is_told


@pytest.mark.parametrize(("keys", "verdict"), [(5, "clean"), (10**6, "leak")])
def test_a_known_holder_that_levels_off_is_no_leak(monkeypatch, keys, verdict):
    cache, serial = {}, itertools.count()
    grower = Grower([Container(cache)], leak=result("test_a", cache=100).leaks[0])
    experience = Experience(lambda subject, leak: True, Growers([grower]))
    # Neither the machine's speed nor the other threads of this process may decide.
    monkeypatch.setattr(doubt, "undisturbed_seconds", lambda: 0)
    monkeypatch.setattr(doubt, "threads", lambda: 0)
    monkeypatch.setattr(Counters, "since", lambda self, earlier: Counters(0, 0, 0, 0))
    checked = check.Check("test_b", experience=experience, share_seconds=0)
    assert checked.run(lambda: cache.setdefault(next(serial) % keys)).verdict == verdict
