"""The model of pymalloc against real interpreters."""

import dataclasses
import os
import subprocess
import sys
from array import array
from bisect import insort_right
from itertools import islice

import pytest

from leakhunt.capture.recorders import allocator as recorder
from leakhunt.diagnose.allocator_replay import AllocatorReplay, check_allocator, compare_stats
from leakhunt.errors import LeakhuntError
from leakhunt.model.pymalloc import Operation, Pymalloc, geometry_for, parse_debugmallocstats
from leakhunt.model.pymalloc.allocator import Arena
from leakhunt.model.pymalloc.geometry import GEOMETRIES

MILLION = 1_000_000
CALLS = {Operation.MALLOC, Operation.REALLOC, Operation.FREE}


@pytest.fixture(scope="module")
def trace(python):
    return recorder.record(python, seed=1, calls=MILLION)


@pytest.fixture(scope="module")
def own_trace():
    trace = recorder.record(sys.executable, seed=2, calls=MILLION)
    assert not failures(check_allocator(trace))
    return trace


def failures(checks):
    return {check.name: check.note for check in checks if not check.ok}


def test_a_million_calls_replay_to_the_address(trace):
    operations = trace.words[::4]
    assert sum(map(operations.count, CALLS)) >= MILLION
    assert operations.count(Operation.REALLOC) > 10_000
    assert len(trace.stats.classes) == 32

    checks = {check.name: check for check in check_allocator(trace)}

    assert not failures(checks.values())
    assert checks["small block addresses"].model > 0.4 * MILLION
    assert checks["arena releases"].model == operations.count(Operation.UNMAP_ARENA) >= 4


def test_a_model_started_in_mid_run_predicts_the_rest(trace):
    operations = trace.words[::4]
    # Soon after a release, when the arenas are unevenly filled; and not between an arena's event and its call.
    cut = operations.index(Operation.UNMAP_ARENA, len(operations) // 3) + 2
    geometry, events = geometry_for(trace.version), trace.events()
    first = AllocatorReplay(geometry)
    first.run(islice(events, cut))

    second = AllocatorReplay(geometry, first.model.state())
    second.run(events)

    releases = second.compare_freed_arenas()
    assert not failures([second.compare_addresses(), releases, *compare_stats(second.model.stats(), trace.stats)])
    assert releases.real > 0


@pytest.mark.parametrize(
    "constant",
    [{"pool_size": 8192}, {"arena_size": 1 << 19}, {"header_size": 64}, {"alignment": 8}, {"largest_request": 496}],
    ids=lambda constant: next(iter(constant)),
)
def test_a_wrong_constant_fails(own_trace, monkeypatch, constant):
    for release, geometry in GEOMETRIES.items():
        monkeypatch.setitem(GEOMETRIES, release, dataclasses.replace(geometry, **constant))
    assert "small block addresses" in failures(check_allocator(own_trace))


def always_reset(self, pool, size_class, reuse=Pymalloc._reuse_pool):
    pool.size_class = None
    reuse(self, pool, size_class)


WRONG_RULES = {
    "_stays_in_place": lambda self, size, block_size: 0 < size <= block_size,
    "_reopen_full_pool": lambda self, pool: self._partial_pools[pool.size_class].setdefault(pool),
    "_reuse_pool": always_reset,
    "_file_arena": lambda self, arena: insort_right(self._usable_arenas, arena, key=Arena.free_pools),
}


@pytest.mark.parametrize("rule", WRONG_RULES)
def test_a_wrong_rule_fails(own_trace, monkeypatch, rule):
    monkeypatch.setattr(Pymalloc, rule, WRONG_RULES[rule])
    assert "small block addresses" in failures(check_allocator(own_trace))


@pytest.mark.parametrize("spared", [True, False])
def test_sparing_every_arena_or_none_fails(own_trace, monkeypatch, spared):
    monkeypatch.setattr(Pymalloc, "_is_spared", lambda self, arena: spared)
    assert failures(check_allocator(own_trace))["arena releases"].startswith("model: ")


def test_a_release_in_another_call_fails(own_trace):
    words = array("Q", own_trace.words)
    at = 4 * words[::4].index(Operation.UNMAP_ARENA)
    words[at : at + 8] = words[at + 4 : at + 8] + words[at : at + 4]
    assert list(failures(check_allocator(dataclasses.replace(own_trace, words=words)))) == ["arena releases"]


def test_equal_totals_do_not_hide_unequal_size_classes(own_trace):
    real = own_trace.stats
    swapped = dataclasses.replace(real, classes=real.classes | {0: real.classes[3], 3: real.classes[0]})
    assert failures(compare_stats(swapped, real))["blocks in use"].startswith("size class 0: ")


def test_the_environment_cannot_change_the_allocator(monkeypatch):
    for name, value in {"PYTHONMALLOC": "malloc", "PYTHONMALLOCSTATS": "1", "PYTHONTRACEMALLOC": "1"}.items():
        monkeypatch.setenv(name, value)
    checks = check_allocator(recorder.record(sys.executable, calls=1))
    assert not failures(checks)
    assert checks[1].real > 0, "even the shortest recording releases an arena"


def test_a_wrapper_script_is_seen_through(tmp_path):
    wrapper = tmp_path / "python"
    wrapper.write_text(f'#!/bin/sh\nexec "{sys.executable}" "$@"\n')
    wrapper.chmod(0o700)
    assert recorder.record(wrapper, calls=1).version == sys.version_info[:3]


@pytest.mark.parametrize(
    ("executable", "calls", "problem"),
    [
        ("true", 1, "is not CPython"),
        ("no-such-python", 1, "Cannot run"),
        (sys.executable, 0, "Cannot record"),
        (sys.executable, recorder.MAX_CALLS + 1, "Cannot record"),
    ],
    ids=["not Python", "missing", "no calls", "too many calls"],
)
def test_bad_input_is_refused(executable, calls, problem):
    with pytest.raises(LeakhuntError, match=problem):
        recorder.record(executable, calls=calls)


def test_the_recorder_stops_at_its_limit(monkeypatch):
    monkeypatch.setattr(recorder, "CALL_LIMIT", 1000)
    with pytest.raises(LeakhuntError, match="reached its limit"):
        recorder.record(sys.executable)


def test_statistics_without_pymalloc_are_refused():
    command = [sys.executable, "-c", "import sys; sys._debugmallocstats()"]
    printed = subprocess.run(command, env=os.environ | {"PYTHONMALLOC": "malloc"}, capture_output=True, text=True)
    with pytest.raises(LeakhuntError, match="no table of pools"):
        parse_debugmallocstats(printed.stderr)
