"""Snapshots of real processes, against what each interpreter says of itself."""

import os
from collections import Counter

import numpy as np
import objgraph
import pytest
from harness import TARGETS, Target

from leakhunt.heap.graph.holders import type_totals
from leakhunt.heap.graph.paths import unexplained_references
from leakhunt.heap.graph.spelling import spell_path
from leakhunt.heap.labels import Flag
from leakhunt.heap.snapshot import Place


@pytest.fixture
def zoo(any_python, tmp_path):
    (tmp_path / "objgraph.py").symlink_to(objgraph.__file__)
    target = Target([any_python, TARGETS / "every_holder.py"], env=os.environ | {"PYTHONPATH": str(tmp_path)})
    yield target
    target.stop()


def rows_by_address(snapshot):
    return {address: row for row, address in enumerate(snapshot.address.tolist())}


def test_the_edges_that_the_collector_sees_are_those_of_get_referents(zoo):
    before, snapshot, after = dict(zoo.ask("referents")), zoo.heap().snapshot, dict(zoo.ask("referents"))
    rows, is_seen = rows_by_address(snapshot), snapshot.labels_with(Flag.SEEN)[snapshot.edge_label]
    unchanged = {address: held for address, held in before.items() if after.get(address) == held}
    assert len(unchanged) > 0.9 * len(before) > 5000
    for address, held in unchanged.items():
        edges = np.array(snapshot.edges(rows[address]), int)
        found = snapshot.address[snapshot.edge_target[edges[is_seen[edges]]]].tolist()
        assert Counter(found) == Counter(held), snapshot.type_name(rows[address])


def test_every_reference_to_a_marker_is_accounted_for_and_none_twice(zoo):
    snapshot = zoo.heap().snapshot
    unexplained = unexplained_references(snapshot)
    assert snapshot.process.unreadable_objects == 0
    assert not unexplained[snapshot.of_types("__main__.Marker", "__main__.Plain", "__main__.Link")].any()
    overcounted = np.flatnonzero((unexplained < 0) & (snapshot.place < Place.UNTRACKED))
    assert list(map(snapshot.type_name, overcounted)) == []


def test_counts_by_type_are_objgraphs(zoo):
    zoo.ask("counts")
    theirs, snapshot = zoo.ask("counts"), zoo.heap().snapshot
    ours = {total.name: total.objects for total in type_totals(snapshot, np.flatnonzero(snapshot.place < Place.FROZEN))}
    compared = [name for name in theirs if name.startswith(("__main__.", "collections.", "threading."))]
    assert len(compared) > 12
    assert {name: ours[name] for name in compared} == {name: theirs[name] for name in compared}
    assert ours["function"] == theirs["builtins.function"]


def test_generations_are_the_interpreters_and_frozen_and_untracked_objects_are_there(zoo):
    snapshot = zoo.heap().snapshot
    rows = rows_by_address(snapshot)
    ours = {address: int(snapshot.place[rows[address]]) for address in zoo.greeting.values()}
    theirs = {address: number for number, found in enumerate(zoo.ask("generations")) for address in found}
    if snapshot.collector.work_to_do is not None:
        ours, theirs = ({address: min(place, 1) for address, place in each.items()} for each in (ours, theirs))
    if snapshot.process.is_free_threaded:
        theirs = dict.fromkeys(theirs, 0)  # it has one generation, and lists that under every number
    assert snapshot.place[rows[zoo.greeting["frozen"]]] == Place.FROZEN
    assert len(common := ours.keys() & theirs.keys()) > 25
    assert {address: ours[address] for address in common} == {address: theirs[address] for address in common}
    never_tracked = ("str", "int") if snapshot.process.is_free_threaded else ("str", "int", "code")
    assert (snapshot.place[snapshot.of_types(*never_tracked)] == Place.UNTRACKED).all()


def test_sizes_add_up_to_what_tracemalloc_saw(zoo):
    zoo.ask("make slots")
    before, errors = zoo.heap().snapshot.object_bytes, {}
    for kind in zoo.ask("kinds"):
        traced, lower_bound = zoo.ask(f"make {kind}")
        after = zoo.heap().snapshot.object_bytes
        errors[kind], grown, before = round((after - before) / traced - 1, 3), after - before, after
        assert grown >= 0.98 * min(lower_bound, traced), kind
    assert {kind: error for kind, error in errors.items() if abs(error) > 0.02} == {}


PATHS = {
    "global": "__main__.a_global",
    "frozen": "__main__.frozen[*]",
    "attribute": "__main__.inline.held",
    "attribute in a dict": "__main__.materialised.held",
    "class attribute": "__main__.Registry.shared",
    "slot": "__main__.slotted.slot",
    "attribute beside slots": "__main__.both.held",
    "dict subclass": "__main__.mapping[*]",
    "attribute of a dict": "__main__.mapping.held",
    "list subclass": "__main__.sequence[*]",
    "attribute of a list": "__main__.sequence.held",
    "attribute of a str": "__main__.text.held",
    "tuple subclass": "__main__.pair[*]",
    "attribute of a tuple": "__main__.pair.held",
    "named key": "__main__.keyed['held']",
    "unnamed key": "__main__.keyed[*]",
    "key": "__main__.keyed.keys()[*]",
    "ordered dict": "__main__.ordered['held']",
    "defaultdict": "__main__.defaulting[*][*]",
    "deque": "__main__.queue[*]",
    "set": "__main__.bag[*]",
    "closure": "__main__.closure -> closure of inner -> cell 'captured'",
    "default": "__main__.with_defaults -> default of argument 'second'",
    "keyword default": "__main__.with_defaults.__kwdefaults__['third']",
    "bound method": "__main__.bound.__self__.held",
    "partial": "__main__.partial.args[*]",
    "generator": "__main__.generator -> rows() -> local 'page'",
    "coroutine": "__main__.coroutine -> waiting() -> local 'request'",
    "async generator": "__main__.stream -> streaming() -> local 'chunk'",
    "traceback": "__main__.kept.__traceback__.tb_next.tb_frame -> failing() -> local 'lost'",
    "thread": "thread -> worker() -> local 'history'",
    "lru_cache": "__main__.cached -> lru_cache of mark[*]",
    "context": "__main__.context -> Context -> hamt -> hamt_bitmap_node -> Marker",
    "weakly and strongly": "__main__.strongly[*][*][*]",
    "chain": "__main__.chain.previous x 2,000",
}


def test_paths_have_the_names_that_the_programmer_wrote(zoo):
    heap = zoo.heap()
    rows = rows_by_address(heap.snapshot)
    assert {name: spell_path(heap.paths, rows[address]) for name, address in zoo.greeting.items()} == PATHS


def test_rows_are_in_the_order_of_the_collector_s_lists(start, each_release):
    """Ties between paths go by row. Any order that is less steady would move shared objects between snapshots."""
    target = start(each_release, TARGETS / "shuffled.py")
    snapshot = target.heap().snapshot
    if snapshot.process.is_free_threaded:
        pytest.skip("this collector has no lists")
    assert target.greeting != sorted(target.greeting)
    assert snapshot.address[snapshot.of_types("__main__.Link")].tolist() == target.greeting
