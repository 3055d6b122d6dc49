"""The edges of the rules that say whether a section is healthy."""

from dataclasses import replace

import pytest
from heaps import Program, blobs

from leakhunt.diagnose import footprint as rows
from leakhunt.diagnose.footprint import Footprint, Row
from leakhunt.explain.collector import describe_collector
from leakhunt.heap.snapshot import Use
from leakhunt.report import health, meanings
from leakhunt.report.html import content

MB = 1_000_000
HEALTHY, LOOK, UNKNOWN = "Healthy", "Worth a look", "Cannot tell"


def footprint(rss, name=rows.FILES, size=0, unexplained=0):
    return Footprint(rss, [Row(rows.OBJECTS, rss - size - unexplained), Row(name, size)], unexplained, None)


@pytest.fixture(scope="module")
def leak():
    program = Program(items=[])
    for _ in program.rounds(8):
        program.main.items += blobs(50)
    return program.diagnose().findings[0]


@pytest.fixture
def collector():
    return describe_collector(Program().heap())


# A part, the whole, and the limit that excuses the part, if any does.
EDGES = [
    (4 * MB - 1, 5 * MB, "4.0 MB"),
    (4 * MB, 5 * MB, None),
    (30 * MB - 1, 100 * MB, "30%"),
    (30 * MB, 100 * MB, None),
]


@pytest.mark.parametrize("name", [rows.GARBAGE, rows.PYMALLOC_FREE, rows.MIMALLOC_FREE, rows.MALLOC_FREE])
@pytest.mark.parametrize(("size", "rss", "excuse"), EDGES)
def test_waste_must_be_both_large_and_a_large_share(name, size, rss, excuse):
    state, reason = health.of_rss(footprint(rss, name, size))
    assert state == (HEALTHY if excuse else LOOK)
    assert (f"under {excuse} is" if excuse else f'"{name}"') in reason


@pytest.mark.parametrize(("size", "state"), [(30 * MB - 1, HEALTHY), (30 * MB, UNKNOWN)])
def test_much_memory_outside_objects_is_not_called_healthy(size, state):
    footprints = [footprint(100 * MB, name, size) for name in (rows.NATIVE, rows.OTHER)]
    footprints += [footprint(100 * MB, unexplained=each) for each in (size, -size)]
    assert {health.of_rss(each).state for each in footprints} == {state}


def test_rss_that_was_not_divided_up_is_not_called_healthy():
    assert health.of_rss(Footprint(MB, [], MB, "The snapshot has nothing on the allocators.")).state == UNKNOWN


def test_rss_that_grows_for_no_known_reason_is_worth_a_look():
    program = Program()
    program.process = replace(program.process, malloc="jemalloc")
    for _ in program.rounds(8):
        program.footprint[Use.STACKS] += 5 * MB
    diagnosis = program.diagnose()
    state, reason = content(diagnosis)["processes"][0]["footprint"]["health"]
    assert (diagnosis.verdict, state) == ("inconclusive", LOOK)
    assert "no holder explains that" in reason


@pytest.mark.parametrize(("free", "whole", "excuse"), EDGES)
def test_arenas_go_by_the_same_limits(free, whole, excuse):
    assert health.of_arenas(whole - free, free).state == (HEALTHY if excuse else LOOK)


@pytest.mark.parametrize(
    ("changes", "state", "words"),
    [
        ({}, HEALTHY, "no garbage waits"),
        ({"unreachable_bytes": 16 * MB - 1}, HEALTHY, "under 16.0 MB"),
        ({"unreachable_bytes": 16 * MB}, LOOK, "16.0 MB of garbage waits"),
        ({"uncollectable_bytes": MB - 1}, HEALTHY, "is on"),
        ({"uncollectable_bytes": MB}, LOOK, "cannot free"),
        ({"garbage": 1}, LOOK, "gc.garbage keeps 1 object,"),
        ({"debug_flags": ["DEBUG_STATS"]}, HEALTHY, "is on"),
        ({"debug_flags": ["DEBUG_SAVEALL"]}, LOOK, "DEBUG_SAVEALL"),
    ],
)
def test_the_collector(collector, changes, state, words):
    found = health.of_collector(replace(collector, **changes))
    assert found.state == state
    assert words in found.reason


@pytest.mark.parametrize("setting", [{"enabled": False}, {"thresholds": [0, 10, 10]}])
def test_a_collector_that_never_runs_is_worth_a_look(collector, setting):
    assert health.of_collector(replace(collector, collector=replace(collector.collector, **setting))).state == LOOK


@pytest.mark.parametrize(
    ("kind", "identity", "states"),
    [
        ("retained", "items", [LOOK, HEALTHY, HEALTHY]),
        ("cycle", "a.b", [LOOK, LOOK, HEALTHY]),
        ("uncollectable", "a.b", [LOOK, LOOK, HEALTHY]),
        ("fragmentation", "malloc", [LOOK, HEALTHY, HEALTHY]),
        ("fragmentation", "pymalloc", [LOOK, HEALTHY, LOOK]),
    ],
)
def test_no_section_is_called_healthy_beside_a_finding_about_it(collector, leak, kind, identity, states):
    own = [replace(leak, kind=kind, identity=identity)]
    found = health.of_rss(footprint(MB), own), health.of_collector(collector, own), health.of_arenas(MB, 0, own)
    assert [each.state for each in found] == states


@pytest.mark.parametrize(
    ("is_free_threaded", "work_to_do", "words"),
    [(False, None, "Long-lived"), (False, 0, "a part at a time"), (True, None, "does not use it")],
)
def test_the_oldest_generation_is_explained_as_its_collector_uses_it(is_free_threaded, work_to_do, words):
    snapshot = Program().snapshot()
    snapshot.process = replace(snapshot.process, is_free_threaded=is_free_threaded)
    snapshot.collector = replace(snapshot.collector, work_to_do=work_to_do)
    assert words in meanings.of_populations(snapshot)["generation 2"]
    assert ("by a quarter" in meanings.of_counters(snapshot)) == (words == "Long-lived")


def test_a_suspect_is_not_called_a_leak(leak):
    reason = health.of_rss(footprint(MB), [replace(leak, is_suspect=True)]).reason
    assert reason == "The report above shows a suspect in this process."
