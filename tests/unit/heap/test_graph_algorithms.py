"""The C kernels, against brute force on random graphs and on shapes that would overflow a recursive one."""

import ctypes
from dataclasses import replace
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from leakhunt.heap import arrays, file
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.cuts import Cut, How
from leakhunt.heap.graph.dominators import retained_by
from leakhunt.heap.graph.spelling import spell_path
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import COLUMNS, Collector, Place, Process, Snapshot
from leakhunt.heap.validate import validate
from leakhunt.model.freeing import Simulation

PROCESS = Process(1, 0.0, "boot", "test", "3.12.0", 0.0, 0.0, 0, 0, 0.0, 0, "glibc", None, 0)
COLLECTOR = Collector(True, 0, False, [700, 10, 10], [0, 0, 0], [[0, 0, 0]] * 3, 0, 0, None)


def snapshot_of(count, sources, targets):
    """Object 0 is the root, and every other object has exactly the references that are its edges."""
    order = np.argsort(sources, kind="stable")
    sources, targets = np.array(sources, int)[order], np.array(targets, int)[order]
    columns = {
        "address": np.arange(count) * 16,
        "size": np.arange(count) % 1000,
        "type": np.zeros(count),
        "refcount": np.bincount(targets, minlength=count),
        "flags": np.array([Place.PSEUDO] + [0] * (count - 1)),
        "edge_start": np.searchsorted(sources, np.arange(count + 1)),
        "edge_target": targets,
        "edge_label": sources > 0,
        "labels": [(kind, Flag.SEEN | Flag.OWNS, 0) for kind in (Kind.ROOT, Kind.ATTRIBUTE)],
        "types": [(0, -1, 0, 0, 16, 1)],
        "text_ends": [4],
        "text_bytes": list(b"next"),
    }
    snapshot = Snapshot(
        PROCESS, COLLECTOR, **{name: np.array(columns.get(name, []), dtype) for name, dtype in COLUMNS.items()}
    )
    validate(snapshot)
    return snapshot


@st.composite
def graphs(draw):
    count = draw(st.integers(2, 24))
    edges = draw(st.lists(st.tuples(st.integers(0, count - 1), st.integers(1, count - 1)), max_size=3 * count))
    return count, edges


def reached(edges, starts, without=None):
    found = set(starts) - {without}
    while more := {target for source, target in edges if source in found and target != without} - found:
        found |= more
    return found


def heap_of(count, edges):
    return Heap(snapshot_of(count, [source for source, _ in edges], [target for _, target in edges]))


@settings(max_examples=500)
@given(graphs())
def test_an_object_retains_what_is_unreachable_without_it(graph):
    count, edges = graph
    heap = heap_of(count, edges)
    # What no root reaches hangs from the root, at the objects that the paths chose.
    edges = edges + [(0, obj) for obj in range(1, count) if heap.paths.parent[obj] == 0]
    everything = set(range(count))
    assert reached(edges, [0]) == everything
    dominated = {obj: everything - reached(edges, [0], without=obj) for obj in range(1, count)}
    for obj, below in dominated.items():
        assert heap.dominators.retained[obj] == sum(below)
        assert retained_by(heap.paths, [obj])[0].tolist() == [sum(below)]
        above = [other for other in dominated if obj in dominated[other] and other != obj]
        assert heap.dominators.dominator[obj] == min(above, key=lambda other: len(dominated[other]), default=0)


@given(graphs())
def test_garbage_is_what_no_root_reaches_and_paths_to_the_rest_are_shortest(graph):
    count, edges = graph
    heap, alive = heap_of(count, edges), reached(edges, [0])
    assert set(np.flatnonzero(heap.unreachable)) == set(np.flatnonzero(heap.garbage.dead)) == set(range(count)) - alive
    level, depth = {0}, 0
    seen = set()
    while level := {target for source, target in edges if source in level} - seen:
        depth, seen = depth + 1, seen | level
        assert all(len(heap.paths.ancestry(obj)) == depth for obj in level)


@given(graphs())
def test_components_are_the_objects_that_reach_each_other(graph):
    count, edges = graph
    snapshot = heap_of(count, edges).snapshot
    component = kernels.find_components(snapshot, np.ones(2, bool), np.ones(count, bool))
    reach = [reached(edges, [obj]) for obj in range(count)]
    for one in range(count):
        assert {other for other in reach[one] if one in reach[other]} == set(
            np.flatnonzero(component == component[one])
        )


@given(st.sets(st.integers(1, 2**20) | st.integers(1, 2**43), min_size=1), st.lists(st.integers(1, 2**20)))
def test_addresses_find_their_rows(cells, others):
    addresses = np.array([0, *cells], np.uint64) * np.uint64(16)
    wanted = np.concatenate([addresses, np.array(others, np.uint64) * np.uint64(16)])
    rows = {address: row for row, address in enumerate(addresses.tolist())}
    assert kernels.find_rows(addresses, [wanted])[0].tolist() == [rows.get(address, 0) for address in wanted.tolist()]


@settings(max_examples=25)
@given(graph=graphs(), seed=st.integers(0, 2**32))
def test_a_saved_snapshot_comes_back_the_same(tmp_path_factory, graph, seed):
    snapshot, path = heap_of(*graph).snapshot, tmp_path_factory.mktemp("saved") / "file"
    snapshot = replace(snapshot, address=np.random.default_rng(seed).integers(0, 2**64, len(snapshot), np.uint64))
    file.save(snapshot, path)
    loaded = file.load(path)
    assert (loaded.process, loaded.collector) == (snapshot.process, snapshot.collector)
    assert all(np.array_equal(getattr(loaded, name), getattr(snapshot, name)) for name in COLUMNS)


def test_a_doubly_linked_chain_a_million_deep_needs_no_recursion():
    count = 1_000_001
    forward = np.arange(count - 1)
    heap = Heap(
        snapshot_of(count, np.concatenate([forward, forward[2:]]), np.concatenate([forward + 1, forward[1:-1]]))
    )
    assert heap.dominators.retained[1] == heap.snapshot.size.sum()
    assert spell_path(heap.paths, count - 1) == "next.next x 999,999"
    assert len(heap.shapes.table) == 3
    assert kernels.find_components(heap.snapshot, np.ones(2, bool), np.ones(count, bool)).max() == 3


@pytest.mark.parametrize("labels", [np.ones(2, np.uint32), np.ones(4, bool)[::2]], ids=["wide", "strided"])
def test_a_kernel_refuses_an_array_that_it_would_misread(labels):
    with pytest.raises(ctypes.ArgumentError, match="expected a"):
        kernels.find_components(snapshot_of(2, [0], [1]), labels, np.ones(2, bool))


def test_a_kernel_refuses_edges_of_another_dtype():
    snapshot = replace(snapshot_of(2, [0], [1]), edge_target=np.ones(1, np.uint8))
    with pytest.raises(ctypes.ArgumentError, match="expected an array of uint32, not of uint8"):
        kernels.find_components(snapshot, np.ones(2, bool), np.ones(2, bool))


@given(st.lists(st.integers(0, 9) | st.integers(0, 2**64 - 1)), st.lists(st.integers(0, 9)))
def test_keys_find_their_first_rows(keys, others):
    found = kernels.KeyIndex(np.array(keys, np.uint64)).find(np.array(keys + others, np.uint64))
    assert found.tolist() == [keys.index(key) if key in keys else kernels.ABSENT for key in keys + others]


@given(graphs(), st.sets(st.integers(1, 23)))
def test_the_edges_to_few_objects_or_to_many_are_all_found(graph, wanted):
    snapshot, wanted = heap_of(*graph).snapshot, [obj for obj in wanted if obj < graph[0]]
    expected = [edge for edge, target in enumerate(snapshot.edge_target.tolist()) if target in wanted]
    with mock.patch.object(arrays, "PIECE", 7):
        assert snapshot.edges_to(np.array(wanted * 2, int)).tolist() == expected


@given(graphs(), st.sets(st.integers(1, 23), min_size=1, max_size=4))
def test_holders_that_are_dropped_together_retain_what_is_unreachable_without_them(graph, holders):
    count, edges = graph
    heap, holders = heap_of(count, edges), {obj for obj in holders if obj < count}
    # Holders that are listed together are never below one another.
    holders = {obj for obj in holders if holders.isdisjoint(heap.paths.ancestry(obj)[:-1].tolist())}
    edges = edges + [(0, obj) for obj in range(1, count) if heap.paths.parent[obj] == 0]
    freed = set(range(count)) - reached([edge for edge in edges if edge[1] not in holders], [0])
    assert retained_by(heap.paths, [np.array(sorted(holders), int)])[0].tolist() == [sum(freed)]


@pytest.mark.parametrize("seed", range(8))
def test_a_search_in_batches_takes_the_edges_in_the_order_of_a_plain_one(seed):
    """Some holders have more edges than a batch takes, and many have none."""
    generator, count = np.random.default_rng(seed), 3000
    sources = np.repeat(np.arange(count), generator.choice([0, 0, 1, 2, 7, 8, 9, 700], count, p=[0.14] * 7 + [0.02]))
    sources = np.r_[0, sources[sources > 0]]
    snapshot = snapshot_of(count, sources, generator.integers(1, count, len(sources)))
    order, came_by = [0], {0: None}
    for holder in order:
        for edge in snapshot.edges(holder):
            if (target := int(snapshot.edge_target[edge])) not in came_by:
                came_by[target] = edge
                order.append(target)
    paths = Heap(snapshot).paths
    assert paths.order[: len(order)].tolist() == order
    assert paths.parent_edge[order[1:]].tolist() == [came_by[obj] for obj in order[1:]]
    assert set(np.flatnonzero(Heap(snapshot).unreachable)) == set(range(count)) - set(order)


@given(graphs(), st.lists(st.lists(st.integers(0, 23), max_size=10), max_size=5))
def test_referrers_are_the_same_whatever_was_asked_before(graph, questions):
    snapshot = heap_of(*graph).snapshot
    for question in questions:
        objects = np.array(question, int) % len(snapshot)
        assert snapshot.edges_to(objects).tolist() == np.flatnonzero(np.isin(snapshot.edge_target, objects)).tolist()


@given(graphs(), st.lists(st.integers(1, 23), min_size=1, max_size=4))
def test_emptying_an_object_frees_what_is_then_out_of_reach_and_leaves_the_snapshot_as_it_was(graph, holders):
    count, edges = graph
    snapshot = heap_of(count, edges).snapshot
    simulation, targets, alive = Simulation(snapshot), snapshot.edge_target.tolist(), reached(edges, [0])
    for holder in (1 + each % (count - 1) for each in holders):
        if holder in alive:
            freed = simulation.free_by_cutting([Cut(How.CLEAR, holder)]).objects
            assert set(np.flatnonzero(freed)) == alive - reached([each for each in edges if each[0] != holder], [0])
            assert snapshot.edge_target.tolist() == targets
