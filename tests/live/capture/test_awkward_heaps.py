"""Heaps that the walk could misread: stale pointers, half-made objects, and threads that are caught anywhere."""

import sys

import numpy as np
from harness import TARGETS

MB = 1_000_000
SNAPSHOTS = 2


def whole_snapshot(target):
    snapshot = target.heap().snapshot
    assert snapshot.process.unreadable_objects == 0
    assert snapshot.size.max() < 100 * MB
    return snapshot


def test_a_pointer_into_an_object_is_not_taken_for_another_object(start, any_python):
    target = start(any_python, TARGETS / "interior_pointers.py")
    snapshot = whole_snapshot(target)
    ghosts = np.flatnonzero(np.isin(snapshot.address, target.greeting) & snapshot.is_object)
    assert [snapshot.type_name(ghost) for ghost in ghosts] == []


def test_a_thread_may_be_caught_in_a_constructor(start, any_python):
    snapshot = whole_snapshot(start(any_python, TARGETS / "constructing.py"))
    assert snapshot.of_types("__main__.Waiting").sum() == 1


def test_every_c_type_of_the_standard_library_is_read(start, any_python, tmp_path):
    target = start(any_python, TARGETS / "c_type_instances.py", cwd=tmp_path)
    snapshot = whole_snapshot(target)
    assert snapshot.of_types("_pickle.Pickler").any()
    assert np.isin(target.greeting, snapshot.address[snapshot.is_object]).all()


def test_threads_may_be_caught_anywhere(start, any_python):
    target = start(any_python, TARGETS / "busy_threads.py")
    for _ in range(SNAPSHOTS):
        whole_snapshot(target)


def test_an_object_may_be_caught_halfway_off_the_collectors_list(start):
    target = start(sys.executable, TARGETS / "half_untracked.py")
    assert target.greeting in whole_snapshot(target).address
