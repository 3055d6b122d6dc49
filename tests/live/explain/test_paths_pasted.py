"""Every path that is printed leads back to its objects."""

import random
import sys

import numpy as np
import pytest
from harness import TARGETS, Target
from hypothesis import given, settings
from hypothesis import strategies as st

from leakhunt.errors import LeakhuntError
from leakhunt.explain.collector import describe_collector
from leakhunt.explain.referrers import explain
from leakhunt.explain.selection import NotFound, select
from leakhunt.explain.top import Listing
from leakhunt.heap.graph.hops import objects_of
from leakhunt.heap.graph.lookup import Lookup, values_of
from leakhunt.heap.graph.spelling import spell_edge, spell_path
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import Place
from leakhunt.report.brevity import HOP, folded
from leakhunt.report.terminal import plain

SPELLINGS = TARGETS / "spellings.py"


def heap_under(python):
    target = Target([python, SPELLINGS])
    try:
        return target.heap(with_values=True)
    finally:
        target.stop()


@pytest.fixture(scope="module")
def heap():
    return heap_under(sys.executable)


def leads_to(heap, found, obj):
    """An object that adds nothing to its holder's path, such as a frame or a second native block, goes by that."""
    paths = heap.paths
    chain = paths.ancestry(obj)[::-1].tolist()
    path = spell_path(paths, obj).removesuffix(".__dict__")
    namesakes = [each for each in chain[:3] if spell_path(paths, each).removesuffix(".__dict__") == path]
    if heap.snapshot.place[obj] == Place.NATIVE:
        namesakes += [each for each in chain if heap.snapshot.place[each] == Place.NATIVE]
    return np.isin([*namesakes, *values_of(heap.snapshot, np.array([obj]))], found).any()


def test_the_path_of_any_object_leads_back_to_it(each_release):
    heap, chooser = heap_under(each_release), random.Random(16)
    table = heap.shapes.table[1:]
    own = heap.shapes.below([int(heap.shapes.of[select(heap, "__main__").objects[0]])])[1:]
    # One of each kind of last hop, and then the program's own.
    has_edge = heap.paths.parent_edge[table["last_object"]] < len(heap.snapshot.edge_target)
    last = table["last_object"][has_edge]
    firsts = np.unique(heap.snapshot.kinds(heap.paths.parent_edge[last]), return_index=True)[1]
    objects = [*last[firsts], *chooser.sample(list(table["last_object"][own]), 25), *chooser.sample(list(last), 15)]
    for obj in [*objects, *table["last_object"][~has_edge][:5]]:
        path = plain(spell_path(heap.paths, obj, keys=True)).plain
        assert leads_to(heap, select(heap, path, prefers_path=True).objects, obj), path


@settings(max_examples=50)
@given(data=st.data())
def test_a_path_in_any_style_leads_back_and_so_does_its_ending(heap, data):
    obj = int(heap.shapes.table["last_object"][data.draw(st.integers(1, len(heap.shapes.table) - 1))])
    path = spell_path(heap.paths, obj, keys=data.draw(st.booleans()), counts=data.draw(st.booleans()))
    pasted = data.draw(st.sampled_from([str, folded, lambda text: text.replace("'", ""), " {}\n".format]))(path)
    assert leads_to(heap, select(heap, pasted, prefers_path=True).objects, obj), pasted
    hops = list(filter(None, HOP.findall(path)))
    if len(hops) > 2 and "..." not in path and not path.endswith(".__dict__"):
        ending = "".join(hops[data.draw(st.integers(max(len(hops) - 3, 2), len(hops) - 1)) :])
        meanings = Lookup(heap, ending).endings()
        assert len(meanings) > 1 or leads_to(heap, objects_of(*meanings), obj), (path, ending)


@settings(max_examples=40)
@given(data=st.data())
def test_a_way_that_is_not_the_best_one_leads_back_too(heap, data):
    snapshot = heap.snapshot
    edges = np.flatnonzero(np.isin(snapshot.kinds(np.arange(len(snapshot.edge_target))), (Kind.VALUE, Kind.ATTRIBUTE)))
    edge = int(edges[data.draw(st.integers(0, len(edges) - 1))])
    path, target = spell_edge(heap.paths, edge), snapshot.edge_target[edge]
    assert not target or leads_to(heap, select(heap, path, prefers_path=True).objects, target), path


def test_what_top_why_and_gc_print_can_be_opened_in_turn(heap):
    listing = Listing(heap)
    rows = listing.whole(10).holders
    rows += [child for path in ("__main__", "thread", "Order", "head") for child in opened(heap, path).holders]
    for row in rows:
        assert row.address in heap.snapshot.address[select(heap, row.path, prefers_path=True).objects], row.path
    for group in explain(heap, "Order", 50).groups:
        assert group.example in select(heap, group.path).objects, group.path
        assert all(np.isin(select(heap, path).objects, group.members).any() for path in group.also_held_by)
    (loop,) = [cycle.path for cycle in describe_collector(heap).cycles if "Child" in cycle.path]
    assert len(select(heap, loop).objects) == 2


def opened(heap, path):
    return Listing(heap).inside(select(heap, path, prefers_path=True), 10)


def test_each_key_leads_to_its_own_value(heap):
    rows = Listing(heap).inside(select(heap, "BY_KEY"), 20).holders
    assert len({row.path for row in rows}) == len(rows) == 12
    for row in rows:
        assert heap.snapshot.address[select(heap, plain(row.path).plain).objects].tolist() == [row.address]


@pytest.mark.parametrize(
    ("ending", "path", "count"),
    [
        ("AUDIT", "__main__.AUDIT", 1),
        ("ALIAS[*]", "ALIAS[*]", 50),
        ("Registry.entries", "__main__.Registry.entries", 1),
        ("local 'history'", "thread -> work() -> local 'history'", 3),
        ("local backlog", "__main__.generator -> produce() -> local 'backlog'", 1),
        ("on_paid -> cell “body”", "on_paid -> cell “body”", 5),
        ("head.previous x 7", "head.previous x 7", 300),
    ],
)
def test_a_unique_ending_will_do(heap, ending, path, count):
    selection = select(heap, ending)
    assert (selection.path, len(selection.objects)) == (path, count)


def test_an_ending_of_several_paths_is_refused_with_them(heap):
    with pytest.raises(LeakhuntError, match=r"Several paths end with _cache: .*encodings\._cache"):
        select(heap, "_cache")


@pytest.mark.parametrize(
    "path", ["UDIT", "AUDIT_LOG", "AUDIT.receipt", "BY_KEY['absent']", "thread -> rest() -> local 'x'"]
)
def test_a_path_that_is_nearly_right_leads_nowhere(heap, path):
    with pytest.raises(NotFound):
        select(heap, path)


@settings(max_examples=10)
@given(
    st.lists(st.sampled_from([*"[]*.'\"()\\\0<>", " -> ", " x 3", "...", "AUDIT", "\udcff", ".__dict__"]), max_size=6)
)
def test_any_text_gets_an_answer_or_a_clear_error(heap, parts):
    try:
        assert len(select(heap, "".join(parts)).objects)
    except LeakhuntError as error:
        assert error.remedy
