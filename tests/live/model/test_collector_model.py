"""The model of the collector, alone and against real interpreters."""

import sys
from dataclasses import replace
from functools import cache

import pytest
from hypothesis import given
from hypothesis import strategies as st

from leakhunt.capture.recorders.collector import run_programs
from leakhunt.errors import LeakhuntError
from leakhunt.heap.snapshot import Collector
from leakhunt.model.collector import free_lists, schedule
from leakhunt.model.collector.heap import ModelHeap
from leakhunt.model.collector.objects import ObjectKind
from leakhunt.model.collector.rules import rules_for
from leakhunt.model.collector.schedule import Schedule, forecast
from leakhunt.verify import collector_replay
from leakhunt.verify.collector_replay import compare_collector

DEFAULT = Collector(True, 0, False, [700, 10, 10], [0, 0, 0], [], 4000, 0, None)


@cache
def runs_here():
    runs = run_programs(sys.executable, seed=2)
    if rules_for(runs.version).incremental:
        pytest.skip("needs three generations")
    return runs


def failures(runs):
    return [check for check in compare_collector(runs) if not check.ok]


def test_the_model_agrees_with_the_real_collector(python):
    runs = run_programs(python)
    checks = compare_collector(runs)
    assert [check for check in checks if not check.ok] == []
    assert all(check.real for check in checks), "a check compared nothing"
    if not rules_for(runs.version).incremental:
        assert len(checks) == 9
        assert all(runs.schedules[0].collections[:2])
        assert all(all(run.collections) for run in runs.schedules[1:])


def test_a_wrong_share_in_the_25_percent_rule_fails_the_check(monkeypatch):
    monkeypatch.setattr(schedule, "LONG_LIVED_DIVISOR", 5)
    assert "automatic collections at 7/1/1" in [check.name for check in failures(runs_here())]


def test_a_free_list_that_is_one_too_short_fails_the_check(monkeypatch):
    capacities = list(free_lists.CAPACITIES)
    capacities[free_lists.LISTS] -= 1
    monkeypatch.setattr(free_lists, "CAPACITIES", capacities)
    assert any("after step" in check.note for check in failures(runs_here()))


def test_a_wrong_tracking_rule_fails_the_check(monkeypatch):
    rules = rules_for(runs_here().version)
    wrong = replace(rules, tracks_every_dict=not rules.tracks_every_dict)
    monkeypatch.setattr(collector_replay, "rules_for", lambda version: wrong)
    assert "unreachable in generation 0" in [check.name for check in failures(runs_here())]


@pytest.mark.parametrize("program", ["true", "false", "/no/such/python"])
def test_what_is_not_python_is_refused(program):
    with pytest.raises(LeakhuntError, match="failed to run"):
        run_programs(program)


def test_one_free_cascades_down_a_long_chain():
    heap = ModelHeap(rules_for("3.13.0"))
    head = heap.new(0, ObjectKind.LIST)
    for name in range(5000):
        head, previous = heap.new(name, ObjectKind.LIST, [head]), head
        heap.decref(previous)
    heap.decref(head)
    assert not any(heap.generations)


@pytest.mark.parametrize("version", ["3.11.0", "3.12.0"])
def test_an_immortal_object_keeps_what_it_holds(version):
    heap = ModelHeap(rules_for(version))
    held = heap.new(0, ObjectKind.LIST)
    holder = heap.new(1, ObjectKind.LIST, [held])
    heap.immortalize(holder)
    heap.decref(held, holder)
    assert heap.collect().collectable == []
    assert held.refcount == 1


def test_a_finalizer_resurrects_only_once():
    heap, rescued = ModelHeap(rules_for("3.12.0")), []
    obj = heap.new(0, ObjectKind.OTHER)
    obj.finalizer = lambda dying: (heap.incref(dying), rescued.append(dying))
    heap.decref(obj)
    assert (obj.refcount, rescued) == (1, [obj])
    heap.decref(obj)
    assert (obj.refcount, rescued) == (0, [obj])


@given(
    thresholds=st.tuples(st.integers(1, 9), st.integers(0, 4), st.integers(0, 4)),
    counts=st.tuples(st.integers(0, 12), st.integers(0, 6), st.integers(0, 6)),
    total=st.integers(0, 2000),
    pending=st.integers(0, 300),
)
def test_the_forecast_is_where_steady_growth_takes_the_schedule(thresholds, counts, total, pending):
    stepped = Schedule(thresholds, counts=list(counts), long_lived_total=total, long_lived_pending=pending)
    first, allocations = {}, 0
    while 2 not in first:
        stepped.allocated()
        allocations += 1
        if (generation := stepped.due()) is not None:
            first = dict.fromkeys(range(generation + 1), allocations) | first
            stepped.begin(generation)
            stepped.survived(generation, (thresholds[0] + 1) * (thresholds[1] + 2))
    collector = replace(
        DEFAULT, thresholds=list(thresholds), counts=list(counts), long_lived_total=total, long_lived_pending=pending
    )
    assert {each.generation: each.allocations for each in forecast(collector, "3.11.2")} == first


@pytest.mark.parametrize(
    ("changes", "version", "allocations", "obstacle"),
    [
        ({}, "3.11.2", 93_233, None),
        ({"long_lived_total": 4_000_000}, "3.11.2", 1_001_729, schedule.QUARTER_RULE),
        ({"enabled": False}, "3.11.2", None, schedule.OFF),
        ({"thresholds": [0, 10, 10]}, "3.11.2", None, schedule.ZERO_THRESHOLD),
        ({"long_lived_total": None, "long_lived_pending": None}, "3.14.2", None, schedule.INCREMENTAL),
    ],
)
def test_the_forecast_says_what_holds_back_a_full_collection(changes, version, allocations, obstacle):
    full = forecast(replace(DEFAULT, **changes), version)[2]
    assert (full.allocations, full.obstacle) == (allocations, obstacle)
