"""Where the resident bytes are, and the conservative scan."""

import ctypes.util
import os
import re
import sys

import numpy as np
import psutil
import pytest
from harness import TARGETS, leakhunt_json

from leakhunt.capture.linux import procfs
from leakhunt.diagnose.footprint import measure_footprint
from leakhunt.heap.graph.paths import UNOWNED
from leakhunt.heap.graph.spelling import spell_path

MB = 1_000_000
PLANTS = {
    "objects": "Python objects",
    "garbage": "cyclic garbage",
    "pymalloc_free": "pymalloc free",
    "malloc_in_use": "malloc in use",
    "malloc_free": "malloc free",
    "other_anonymous": "other anonymous",
    "thread_stacks": "thread stacks",
    "files": "code and files",
    "shared_memory": "shared memory",
    "never_touched": None,
}


def rows_of(target):
    footprint = measure_footprint(target.heap())
    return dict(footprint.rows) | {"unexplained": footprint.unexplained}


@pytest.mark.parametrize("plant", PLANTS)
def test_100_mb_of_one_kind_moves_that_row_and_no_other(start, plant):
    target = start(sys.executable, TARGETS / "fragmented_pools.py")
    before = rows_of(target)
    # A temporary folder may be in memory, where a file counts as shared memory.
    target.ask(f"files {TARGETS}" if plant == "files" else plant)
    moved = {name: size - before[name] for name, size in rows_of(target).items()}
    assert moved == pytest.approx({name: 100 * MB * (name == PLANTS[plant]) for name in moved}, abs=5 * MB)


@pytest.mark.parametrize("count", [1, procfs.RUNS_PER_SCAN + 1])
def test_guard_pages_inside_a_mapping_are_not_read(start, count):
    target = start(sys.executable, TARGETS / "fragmented_pools.py")
    before = rows_of(target)
    if tuple(map(int, re.findall(r"\d+", os.uname().release)[:2])) < (6, 15):
        pytest.skip("Linux tells of guard pages from 6.15")
    target.ask(f"guarded_stacks {count}")
    moved = {name: size - before[name] for name, size in rows_of(target).items()}
    assert moved == pytest.approx({name: 100 * MB * (name == "thread stacks") for name in moved}, abs=5 * MB)


def test_the_rows_add_up_to_the_rss_that_the_kernel_reports(start, python):
    target = start(python, TARGETS / "fragmented_pools.py")
    for plant in ("pymalloc_free", "malloc_free"):
        target.ask(plant)
    document = leakhunt_json("memory", target.pid)
    assert sum(row["bytes"] for row in document["rows"]) + document["unexplained"] == document["rss"]
    assert document["rss"] == pytest.approx(psutil.Process(target.pid).memory_info().rss, abs=MB)
    assert abs(document["unexplained"]) < 2 * MB
    assert document["malloc_trim"] == pytest.approx(100 * MB, rel=0.05)
    assert document["survivors"][0]["path"] == "__main__.kept[*][*]"
    assert document["survivors"][0]["arenas"] > 0.9 * document["arenas"]


@pytest.mark.parametrize(
    ("offset", "distance", "is_kept"), [(8, 0, True), (8, 1001, True), (3, 0, False), (8, 3400 * 300, False)]
)
def test_only_an_aligned_pointer_into_a_block_keeps_it(start, python, offset, distance, is_kept):
    target = start(python, TARGETS / "fragmented_pools.py")
    target.ask(f"pointer {offset} {distance}")
    heap = target.heap()
    # malloc hands out a free chunk whole if what would be left of it is too small.
    blocks = np.flatnonzero(heap.snapshot.of_types("native block of 3336 B", "native block of 3352 B"))
    owned = sum(spell_path(heap.paths, block).startswith("__main__.kept[*]") for block in blocks.tolist())
    assert len(blocks) >= 200
    assert owned == (200 if is_kept else 0)
    # A stale word on a stack may still point to the last few.
    assert is_kept or (heap.paths.parent_edge[blocks] == UNOWNED).sum() > 190


@pytest.mark.parametrize(("allocator", "is_walked"), [("malloc", True), ("debug", True), ("mimalloc", False)])
def test_objects_are_counted_under_any_pythonmalloc(start, python, allocator, is_walked):
    version = start(python, TARGETS / "fragmented_pools.py").ask("imports sys")
    if allocator == "mimalloc" and int(version.split(".")[1]) < 13:
        pytest.skip("mimalloc came with 3.13")
    target = start(python, TARGETS / "fragmented_pools.py", env=os.environ | {"PYTHONMALLOC": allocator})
    before = rows_of(target)
    target.ask("objects")
    footprint = measure_footprint(target.heap())
    assert footprint["Python objects"] - before["Python objects"] == pytest.approx(100 * MB, rel=0.05)
    assert (footprint.not_walked is None) == is_walked


@pytest.mark.parametrize(
    ("library", "name"), [("jemalloc", "jemalloc"), ("tcmalloc_minimal", "tcmalloc"), ("mimalloc", "mimalloc")]
)
def test_another_malloc_is_named_and_asked_for_its_own_total(start, library, name):
    if not (found := ctypes.util.find_library(library)):
        assert not os.environ.get("LEAKHUNT_TEST_ALL"), f"{library} is not installed"
        pytest.skip(f"{library} is not installed")
    target = start(sys.executable, TARGETS / "fragmented_pools.py", env=os.environ | {"LD_PRELOAD": found})
    target.ask("malloc_in_use")
    document = leakhunt_json("memory", target.pid)
    assert document["malloc"] == name
    assert f"{name}'s heap cannot be walked" in document["not_walked"]
    assert abs(document["unexplained"]) < 2 * MB
    assert name == "mimalloc" or document["allocator_total"] == pytest.approx(105 * MB, rel=0.1)


def test_references_that_no_owner_explains_are_counted(start, python):
    target = start(python, TARGETS / "fragmented_pools.py")
    target.ask("lose_references")
    overcounted = leakhunt_json("memory", target.pid)["overcounted"]
    assert overcounted == [{"path": "__main__.kept[*]", "type": "bytearray", "unexplained": 25_000}]
