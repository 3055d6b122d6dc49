"""How a process is followed from one snapshot to the next."""

import weakref
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from heaps import SECONDS_A_ROUND, Program, blobs, investigate

from leakhunt.diagnose.growth.history import CENSUS_LIMIT
from leakhunt.heap import arrays, packing
from leakhunt.heap.snapshot import COLUMNS


def history_of(program):
    (history,) = investigate(program).histories.values()
    return history


def test_a_holder_is_followed_when_its_shortest_path_changes():
    server = SimpleNamespace(results=[])
    program = Program(deep=[[[server]]], in_flight=[])
    for number in program.rounds(8):
        program.main.in_flight[:] = [server] if number % 2 else []
        server.results += blobs(50)
    (finding,) = program.diagnose().findings
    assert finding.path.endswith(".results[*]")


def test_a_variable_that_names_each_holder_in_turn_is_not_the_path():
    tenants = [SimpleNamespace(items=blobs(10)) for _ in range(2)]
    program = Program(tenants=tenants)
    for number in program.rounds(9):
        program.main.tenant = tenants[number % 2]
        tenants[0].items += blobs(50)
    assert [finding.path for finding in program.diagnose().findings] == ["__main__.tenants[*].items[*]"]


def test_a_holder_that_only_moves_is_no_leak():
    table, program = blobs(200), Program()
    for number in program.rounds(8):
        program.main.box = SimpleNamespace(**{f"place{number}": table})
    assert program.diagnose().verdict != "leak"


def test_an_object_is_replaced_only_if_another_had_its_place():
    program = Program(kept=[])
    for _ in program.rounds(3):
        program.main.kept += blobs(5)
        program.main.copied = list(program.main.kept)
    history = history_of(program)
    assert history.is_replaced(program.row(program.main.copied))
    assert not history.is_replaced(program.row(program.main.kept))


def test_a_long_hunt_keeps_a_bounded_and_even_spread_of_censuses_and_still_finds_the_leak():
    program = Program(items=[])
    for _ in program.rounds(2 * CENSUS_LIMIT):
        program.main.items += blobs(2)
    times = [census.process.uptime for census in history_of(program).censuses]
    assert len(times) == CENSUS_LIMIT
    assert (times[0], times[-1]) == (SECONDS_A_ROUND, program.process.uptime)
    assert np.diff(times).max() <= 4 * SECONDS_A_ROUND
    assert program.diagnose().verdict == "leak"


def test_a_new_process_with_an_old_pid_has_a_history_of_its_own():
    first, second = Program(), Program()
    second.process = replace(second.process, started=60.0)
    first.snapshot()
    second.snapshot()
    assert len(investigate(first, second).histories) == 2


def test_a_heap_that_made_room_for_a_snapshot_that_never_came_is_diagnosed_all_the_same(monkeypatch):
    monkeypatch.setattr(packing, "LARGE_COLUMN", 1)
    monkeypatch.setattr(arrays, "PIECE", 7)
    program = Program(items=[])
    for _ in program.rounds(8):
        program.main.items += blobs(50)
    investigation, snapshot = investigate(program), program.snapshots.pop()
    columns, gone = {name: getattr(snapshot, name).copy() for name in COLUMNS}, weakref.ref(snapshot.address)
    del snapshot
    investigation.make_room(program.process.pid, room=0)
    assert gone() is None
    (history,) = investigation.histories.values()
    assert all(np.array_equal(getattr(history.heap.snapshot, name), column) for name, column in columns.items())
    assert [finding.path for finding in investigation.conclude().findings] == ["__main__.items[*]"]
