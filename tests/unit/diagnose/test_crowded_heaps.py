"""Workers whose heaps do not all fit in the room that a hunt has for them."""

import math

import pytest
from heaps import Program, blobs

from leakhunt.diagnose.verdict import Investigation
from leakhunt.heap import packing

WORKERS, ROUNDS = 5, 6


def hunt(heaps_that_fit, leaking):
    workers = [Program(pid=100 + number, items=[], base=blobs(300)) for number in range(WORKERS)]
    investigation, room = Investigation(), math.inf
    for _ in range(ROUNDS):
        for worker in workers:
            worker.main.items += blobs(50 * (worker.process.pid in leaking))
            investigation.make_room(worker.process.pid, room)
            room = heaps_that_fit * investigation.add(worker.snapshot()).slot.size
    return investigation


def summary(diagnosis):
    return diagnosis.verdict, diagnosis.notes, [(each.path, each.pids, each.bytes) for each in diagnosis.findings]


@pytest.fixture
def opened(monkeypatch):
    """The heaps that have been unpacked."""
    heaps, unpack = [], packing.Packed.unpack
    monkeypatch.setattr(packing, "LARGE_COLUMN", 1)
    monkeypatch.setattr(packing.Packed, "unpack", lambda packed: heaps.append(unpack(packed)) or heaps[-1])
    return heaps


@pytest.mark.parametrize("leaking", [(), (100,), (101, 103), range(100, 105)])
@pytest.mark.parametrize("heaps_that_fit", [0, 2.5])
def test_the_diagnosis_is_the_same_however_few_fit(opened, heaps_that_fit, leaking):
    roomy = hunt(math.inf, leaking).conclude()
    assert not opened
    assert sorted(pid for each in roomy.findings for pid in each.pids) == list(leaking)
    crowded = hunt(heaps_that_fit, leaking).conclude()
    assert summary(crowded) == summary(roomy)
    opened.clear()
    assert all(len(history.heap.snapshot) > 300 for history in crowded.histories)
    assert len(opened) >= WORKERS - max(heaps_that_fit, 1)


def test_a_clean_verdict_opens_one_heap_at_the_most(opened):
    assert hunt(0, leaking=()).conclude().verdict == "clean"
    assert len(opened) <= 1
