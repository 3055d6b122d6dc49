"""The ledger and its series keep only what changes, and must answer as if they had kept every snapshot whole."""

import random
from types import SimpleNamespace

import numpy as np
import pytest
from heaps import Program, blobs, investigate
from hypothesis import given
from hypothesis import strategies as st

from leakhunt.diagnose.growth import history as histories
from leakhunt.diagnose.growth.ledger import FOLLOWED, Ledger, earlier_keys, measure_shapes
from leakhunt.diagnose.growth.series import Series

NAMES = "abcdef"


def mutate(program, chance):
    """Grows, shrinks, replaces, drops or moves something. Large holders are the ones that are matched by address."""
    boxes = [program.main.one, program.main.other]
    box, name = chance.choice(boxes), chance.choice(NAMES)
    held = vars(box).get(name)
    match chance.randrange(5):
        case 0 | 1 if held:
            held.items[chance.randrange(6) :] = blobs(chance.randrange(6))
        case 2 if held:
            setattr(chance.choice(boxes), chance.choice(NAMES), vars(box).pop(name))
        case 3 if held:
            delattr(box, name)
        case _:
            setattr(box, name, SimpleNamespace(items=blobs(chance.choice([1, 6]))))


def rows_by_key(heap):
    return {row["key"].item(): row for row in measure_shapes(heap)}


def used_with_gone(heap, later_keys):
    """Each shape's bytes go to the first on its way up that has one of the keys."""
    shapes, charged = heap.shapes, dict.fromkeys(later_keys, 0)
    for shape, size in enumerate(measure_shapes(heap)["used"].tolist()):
        while shapes.keys[shape].item() not in charged:
            shape = shapes.parent[shape]
        charged[shapes.keys[shape].item()] += size
    return [charged[key] for key in later_keys]


@pytest.mark.parametrize("seed", range(30))
def test_a_series_is_what_each_whole_snapshot_had(seed):
    chance, program = random.Random(seed), Program(one=SimpleNamespace(), other=SimpleNamespace())
    heaps, ledger = [], None
    for _ in range(9):
        for _ in range(chance.randrange(8)):
            mutate(program, chance)
        heaps.append(program.heap())
        ledger = ledger.with_latest(measure_shapes(heaps[-1])) if ledger else Ledger(measure_shapes(heaps[-1]))
        if len(heaps) > 5:
            del heaps[left_out := chance.randrange(1, 5)]
            ledger = ledger.without(left_out)
    latest = heaps[-1]
    series = ledger.series(latest, doubted=np.zeros(len(latest.shapes.keys), bool))
    for number, heap in enumerate(heaps):
        rows, keys = rows_by_key(heap), earlier_keys(heap, latest).tolist()
        for name in FOLLOWED:
            assert series[name][number].tolist() == [rows[key][name] if key in rows else 0 for key in keys]
        assert series["used_with_gone"][number].tolist() == used_with_gone(heap, keys)
    assert ledger.bytes_gained().sum() == latest.snapshot.size.sum() - heaps[0].snapshot.size.sum()
    first, keys = rows_by_key(heaps[0]), latest.shapes.keys
    assert ledger.at_first(keys, "used").tolist() == [
        first[key]["used"] if key in first else 0 for key in keys.tolist()
    ]


@given(st.integers(1, 6), st.integers(0, 2**32))
def test_a_series_answers_as_the_whole_array_does(snapshots, seed):
    shapes = Program(nested=[[1.5], {"key": [2.5]}]).heap().shapes
    generator, everything = np.random.default_rng(seed), np.arange(len(shapes.keys))
    whole = generator.integers(0, 3, (snapshots, len(everything))) * generator.integers(0, 2, len(everything))
    series, mask = Series(whole[-1], [(everything, row) for row in np.diff(whole, axis=0)]), whole[0] % 2 == 0
    assert np.array_equal(series[:, everything[::-1]], whole[:, ::-1])
    assert np.array_equal([series[number] for number in range(-snapshots, 0)], whole)
    assert (series[:, 2].tolist(), series[0, 2]) == (whole[:, 2].tolist(), whole[0, 2])
    assert np.array_equal(series.swings(), np.ptp(whole, axis=0))
    assert np.array_equal(series.moved, np.flatnonzero(np.ptp(whole, axis=0)))
    assert np.array_equal(series.risen, np.flatnonzero(whole[-1] > whole[0]))
    assert np.array_equal(series.only(mask).sums(), whole[:, mask].sum(axis=1))
    assert np.array_equal(series.totals(shapes)[:, everything], list(map(shapes.totals, whole)))


def wide(count):
    return SimpleNamespace(**{f"name{number}": blobs(1) for number in range(count)})


def test_what_stays_the_same_takes_no_room_however_many_rounds_there_are():
    program = Program(still=wide(200), items=[])
    for _ in program.rounds(20):
        program.main.items += blobs(5)
    (history,) = investigate(program).histories.values()
    # The list and its items change in each of 19 intervals.
    assert history.ledger.repeated_rows == 2 * 18


def test_where_all_changes_all_the_time_fewer_snapshots_are_kept_and_the_leak_is_still_found(monkeypatch):
    monkeypatch.setattr(histories, "CHANGED_ROWS_LIMIT", 1000)
    program = Program(items=[])
    for _ in program.rounds(30):
        program.main.replaced = wide(100)
        program.main.items += blobs(5)
    investigation = investigate(program)
    (history,) = investigation.histories.values()
    assert len(history.censuses) == histories.FEWEST_CENSUSES
    assert [finding.path for finding in investigation.conclude().findings] == ["__main__.items[*]"]


def test_paths_that_come_and_go_leave_nothing_behind():
    program, ledger, sizes = Program(), None, []
    for number in range(12):
        program.main.replaced = SimpleNamespace(**{f"name{number}_{each}": 0.5 + each for each in range(50)})
        rows = measure_shapes(program.heap())
        ledger = ledger.with_latest(rows) if ledger else Ledger(rows)
        ledger = ledger.without(1) if number >= 3 else ledger
        sizes.append(ledger.repeated_rows)
    assert 100 <= sizes[2] == sizes[-1]
    assert sum(map(len, ledger._differences)) < 250
