"""What samples add to snapshots, and how long a finding must be watched."""

import collections
import math
import random
from dataclasses import replace

import numpy as np
import pytest
from heaps import Program, blobs, investigate
from hypothesis import given, settings
from hypothesis import strategies as st
from timed_hunts import hunted

from leakhunt.diagnose.growth.trend import FALSE_LEAKS, Context, Timeline
from leakhunt.diagnose.standing import Standing
from leakhunt.errors import LeakhuntError
from leakhunt.heap.snapshot import Use

SWEEP = """
def sweep():
    items.pop(0)
"""


def with_length(length_at, source="", size=2000, pid=100, **options):
    program = Program(source, pid=pid, items=[])

    def step(seconds):
        items, wanted = program.main.items, int(length_at(seconds))
        del items[wanted:]
        items += blobs(wanted - len(items), size)

    return hunted(program, step, **options)


def test_an_even_leak_that_nothing_removes_from_is_settled_at_the_fifth_snapshot():
    diagnosis = with_length(lambda seconds: 10 * seconds, until=12).diagnose()
    (finding,) = diagnosis.findings
    assert (diagnosis.verdict, diagnosis.is_settled) == ("leak", True)
    assert finding.bytes_per_second == pytest.approx(10 * 2008, rel=0.02)
    assert "120 added and none removed in 12 s" in str(finding.evidence)


@pytest.mark.parametrize(("until", "verdict"), [(12, "inconclusive"), (58, "inconclusive"), (90, "leak")])
def test_code_that_removes_from_a_holder_is_waited_for(until, verdict):
    diagnosis = with_length(lambda seconds: 4 * seconds, SWEEP, until=until).diagnose()
    assert (diagnosis.verdict, diagnosis.is_settled) == (verdict, verdict == "leak")
    assert [finding.path for finding in diagnosis.findings] == ["__main__.items[*]"]


def test_nothing_is_waited_for_if_memory_would_run_out_first():
    program = with_length(lambda seconds: 4 * seconds, SWEEP, until=12)
    program.snapshots[-1].process = replace(program.process, memory_room=500_000)
    assert program.diagnose().verdict == "leak"


@pytest.mark.parametrize("first", [1, 9, 17])
def test_bursts_20_seconds_apart_are_a_leak_at_their_mean_rate(first):
    (finding,) = with_length(lambda seconds: (seconds + 20 - first) // 20, size=500_000).diagnose().findings
    assert not finding.is_suspect and finding.bytes_per_second == pytest.approx(500_000 / 20, rel=0.25)


def test_one_burst_by_half_time_keeps_the_hunt_going():
    assert not with_length(lambda seconds: seconds > 30, size=500_000, until=45.5).diagnose().is_settled


def test_a_leak_under_larger_waves_is_found_by_its_floor():
    (finding,) = with_length(lambda seconds: 110 + 2 * seconds + 100 * math.sin(seconds / 1.1)).diagnose().findings
    assert not finding.is_suspect and finding.bytes_per_second == pytest.approx(2 * 2008, rel=0.25)


@pytest.mark.parametrize(
    "length_at",
    [
        pytest.param(lambda seconds: 5 * min(seconds, 25), id="a short time to live"),
        pytest.param(lambda seconds: 5 * min(seconds, 70), id="a long time to live"),
        pytest.param(lambda seconds: 5 * (seconds % 31), id="a batch"),
        pytest.param(lambda seconds: 300 * (1 - math.exp(-seconds / 15)), id="a cache that warms up"),
        pytest.param(lambda seconds: 200 * (seconds > 40), id="one late load"),
        pytest.param(lambda seconds: 110 + 100 * math.sin(seconds / 3), id="waves"),
    ],
)
def test_what_settles_is_never_a_leak_and_ends_clean(length_at):
    program = with_length(length_at, SWEEP)
    whole = program.snapshots
    for count in range(5, len(whole) + 1):
        program.snapshots = whole[:count]
        assert program.diagnose().verdict != "leak"
    assert program.diagnose().verdict == "clean"


def test_a_cache_that_nothing_evicts_from_is_not_plain_while_it_slows_down():
    program = Program(cache={})

    def step(seconds):
        while len(program.main.cache) < 300 * (1 - math.exp(-seconds / 30)):
            program.main.cache[len(program.main.cache)] = bytes(2000)

    assert hunted(program, step, until=17).diagnose().verdict == "inconclusive"


@pytest.mark.parametrize("seed", range(4))
def test_tables_that_drift_are_no_leak(seed):
    chance, names = random.Random(seed), [f"table{number}" for number in range(10)]
    program = Program(**{name: collections.deque(blobs(40, 20_000)) for name in names})

    def step(_):
        for table in map(vars(program.main).get, names):
            table.append(bytes(20_000)) if chance.random() < 0.5 or not table else table.popleft()

    assert hunted(program, step).diagnose().verdict != "leak"


@pytest.mark.parametrize(("until", "verdict"), [(27, "inconclusive"), (45.5, "clean")])
def test_clean_needs_half_of_the_time(until, verdict):
    diagnosis = with_length(lambda seconds: 5 + seconds % 2, until=until).diagnose()
    assert (diagnosis.verdict, diagnosis.is_settled) == (verdict, verdict == "clean")


@pytest.mark.parametrize(("cpu", "verdict"), [(0, "inconclusive"), (0.01, "clean")])
def test_a_dominant_holder_is_a_suspect_if_the_process_is_idle_and_a_note_if_not(cpu, verdict):
    diagnosis = with_length(lambda _: 20, size=1_000_000, cpu=cpu).diagnose()
    assert diagnosis.verdict == verdict
    assert "__main__.items" in (diagnosis.findings[0].path if diagnosis.findings else " ".join(diagnosis.notes))


def test_a_young_worker_that_fills_what_an_old_one_holds_steadily_is_warming_up():
    young = with_length(lambda seconds: 10 * seconds, until=12, pid=101)
    assert investigate(young, with_length(lambda _: 3, until=12, age=100)).conclude().verdict == "leak"
    assert investigate(young, with_length(lambda _: 300, until=12, age=100)).conclude().findings == []


def test_a_small_leak_does_not_stand_in_for_memory_that_grows_elsewhere():
    program = Program(items=[])
    for _ in program.rounds(8):
        program.main.items += blobs(20)
        program.footprint[Use.OTHER] += 5_000_000
    diagnosis = program.diagnose()
    assert [finding.kind for finding in diagnosis.findings] == ["native", "retained"]
    assert diagnosis.explained_share == pytest.approx(1, abs=0.01)


def test_findings_past_the_limit_are_counted():
    program = Program(**{f"items{number}": [] for number in range(13)})
    for _ in program.rounds(5):
        for number in range(13):
            vars(program.main)[f"items{number}"] += blobs(20)
    diagnosis = program.diagnose()
    assert (len(diagnosis.findings), diagnosis.findings_left_out) == (10, 3)


@settings(max_examples=30)
@given(st.integers(0, 10**6), st.sampled_from([8, 16, 48]))
def test_growth_in_half_of_the_intervals_is_found_however_many_there_are(seed, count):
    steps = np.concatenate([np.random.default_rng([seed, pair]).permutation(2) for pair in range(count // 2)])
    assert Timeline(np.arange(count + 1.0)).grows(np.append(0, np.cumsum(steps)))


def test_random_walks_are_significant_as_seldom_as_is_allowed():
    walks = np.cumsum(np.random.default_rng(0).normal(size=(25, 40_000)), axis=0)
    standing = Timeline(np.arange(25.0)).standing(walks, Context(peers=10**6))
    assert (standing >= Standing.GROWING).mean() == pytest.approx(FALSE_LEAKS, rel=0.25)


def test_a_leak_on_top_of_what_an_older_process_has_loaded_is_no_warm_up():
    young = with_length(lambda seconds: 300 + 10 * seconds, until=12, pid=101)
    assert investigate(young, with_length(lambda _: 300, until=12, age=100)).conclude().verdict == "leak"


def test_ignored_holders_do_not_make_room_for_a_clean_verdict():
    program = Program(**{f"items{number}": [] for number in range(11)})
    for _ in program.rounds(5):
        for number in range(11):
            vars(program.main)[f"items{number}"] += blobs(40 - number)
    investigation = investigate(program)
    investigation.ignored = [f"__main__.items{number}" for number in range(10)]
    assert investigation.conclude().verdict == "inconclusive"


def test_loads_that_ended_long_before_the_hunt_did_are_no_leak():
    program = with_length(lambda seconds: sum(seconds > at for at in (2, 26, 35, 47, 55)), size=1_000_000)
    assert program.diagnose().verdict != "leak"


def test_a_process_that_was_refused_for_most_of_the_hunt_is_not_cleared():
    investigation = investigate(with_length(lambda _: 3), with_length(lambda _: 3, until=9, pid=101))
    assert investigation.conclude([100, 101]).verdict == "clean"
    investigation.failures[101] = LeakhuntError("It is near its limit.", "Raise that.")
    assert investigation.conclude([100, 101]).verdict == "inconclusive"


@pytest.mark.parametrize(
    ("age", "code_bytes", "verdict"), [(1, 100e6, "inconclusive"), (400, 100e6, "leak"), (1, 20e6, "leak")]
)
def test_a_table_that_a_young_service_fills_on_first_use_is_only_in_doubt(age, code_bytes, verdict):
    program = Program(templates={})
    program.footprint[Use.FILES] = int(code_bytes)

    def step(seconds):
        if seconds in (5, 16, 30, 41, 57, 70, 81):
            program.main.templates.update({f"{seconds}/{each}": blob for each, blob in enumerate(blobs(10, 30_000))})

    assert hunted(program, step, age=age).diagnose().verdict == verdict
