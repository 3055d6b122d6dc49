"""Findings about objects that pile up, whether under a root, in gc.garbage or with no owner."""

from dataclasses import replace

import numpy as np

from leakhunt import units
from leakhunt.diagnose.blame.inference import blame
from leakhunt.diagnose.blame.libraries import Libraries
from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.causes import rules
from leakhunt.diagnose.crosscheck import plan_cuts
from leakhunt.diagnose.finding import Advice, Evidence, Finding
from leakhunt.diagnose.growth.growth import Growth
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.search import MOSTLY, find_filling, find_growth
from leakhunt.diagnose.kinds import native, refcount, uncollectable
from leakhunt.diagnose.situation import Situation
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.cuts import Cut
from leakhunt.heap.graph.holders import Holder, largest_holders, type_totals
from leakhunt.heap.graph.spelling import spell_path
from leakhunt.heap.snapshot import ROOT, Array

FINDING_LIMIT = 10
SUSPECT_LIMIT = 5
SMALLEST_SUSPECT = 1_000_000
EXAMPLES = OTHERS_SHOWN = 3
ODD_ONE_IN = 10
STREAMS, STREAM_DEPTH = ("_io.BytesIO", "_io.StringIO"), 3


def findings(history: History, loaded: LoadedCode) -> list[Finding]:
    floor = native.NOISE_FACTOR * history.smallest_leak / history.timeline.span
    of_the_program: list[Finding] = []
    of_the_interpreter: list[Finding] = []
    for growth in find_growth(history)[:FINDING_LIMIT]:
        members = _members(history.heap, growth)
        situation = _with_keeper(loaded, _situation(history, growth, members))
        finding, is_own = _describe(history, loaded, growth, situation, members), native.is_interpreters_own(situation)
        if finding.bytes_per_second >= floor or not (is_own or finding.kind == "native"):
            (of_the_interpreter if is_own else of_the_program).append(finding)
    return of_the_program or of_the_interpreter


def fastest_growing(history: History, limit: int) -> list[tuple[str, float]]:
    """Paths and bytes per second, for a look at a hunt that is still going."""
    return [
        (spell_path(history.heap.paths, _example(history.heap, growth)), float(history.timeline.rate(growth.series)))
        for growth in find_growth(history)[:limit]
    ]


def still_filling(history: History) -> list[str]:
    """Notes on the bounded containers that grew, and are too small to be findings."""
    heap = history.heap
    return [
        f"{spell_path(heap.paths, int(_fullest(heap, growth.holder)[0]), counts=False)} is still filling."
        f" It is bounded, and will hold about {units.size(growth.size_when_full or 0)}."
        for growth in find_filling(history)[:OTHERS_SHOWN]
    ]


def _members(heap: Heap, growth: Growth) -> Array:
    shapes = np.any([each.shapes(heap) for each in (growth, *growth.shared_with)], axis=0)
    return np.flatnonzero(shapes[heap.shapes.of])


def _describe(history: History, loaded: LoadedCode, growth: Growth, situation: Situation, members: Array) -> Finding:
    heap, everything = history.heap, [growth, *growth.shared_with]
    holders = np.array([situation.holder]) if situation.holder_type in STREAMS else _fullest(heap, growth.holder)
    named = growth.holder if growth.holder_swells else growth.items[0]
    identity = spell_path(heap.paths, int(heap.shapes.table["first_object"][named]), counts=False)
    series = np.sum([each.series for each in everything], axis=0)
    finding = history.finding("retained", identity, series, rules.advise(situation), members)
    finding.path = spell_path(heap.paths, situation.example)
    finding.holders = np.concatenate([holders, *(heap.shapes.entries(each.holder) for each in growth.shared_with)])
    finding.cuts = [cut for each in everything for cut in _cuts(heap, each)]
    others = [spell_path(heap.paths, _example(heap, other)) for other in growth.shared_with if other.holder != ROOT]
    finding.evidence += [Evidence("measured", "also in", path) for path in others[:OTHERS_SHOWN]]
    finding.evidence += _examples(heap, holders)
    _attribute(finding, loaded, situation, holders)
    return finding


def _cuts(heap: Heap, growth: Growth) -> list[Cut]:
    holders = heap.shapes.entries(growth.holder) if growth.holder != ROOT else np.empty(0, int)
    if growth.holder_swells:
        return plan_cuts(heap, holders, holders[:0])
    items = np.concatenate([heap.shapes.entries(shape) for shape in growth.items])
    # A chain goes with its first link.
    return plan_cuts(heap, holders[:0], items[heap.shapes.of[heap.paths.parent[items]] == growth.holder])


def _attribute(finding: Finding, loaded: LoadedCode, situation: Situation, holders: Array) -> None:
    root = situation.hops[0]
    if root.name == "gc.garbage":
        uncollectable.explain_garbage_list(finding, situation)
    elif native.is_native(situation):
        native.explain(finding, situation)
    elif root.kind is None or refcount.is_interned(situation):
        refcount.explain(finding, situation)
    else:
        finding.source, pointers = blame(loaded, situation, holders)
        finding.evidence += pointers


def _example(heap: Heap, growth: Growth) -> int:
    """The one with the longest path, so that a chain shows its length, unless it is the odd one out."""
    if growth.bulk == growth.holder:
        return int(_fullest(heap, growth.holder)[0])
    last, peers = int(heap.shapes.table["last_object"][growth.bulk]), np.flatnonzero(heap.shapes.of == growth.bulk)
    types = heap.snapshot.type[peers]
    counts = np.bincount(types)
    # A C type's items and its own buffer hang from it in the same way.
    is_odd = counts[heap.snapshot.type[last]] * ODD_ONE_IN < len(peers)
    return int(peers[types == counts.argmax()][-1]) if is_odd else last


def _fullest(heap: Heap, shape: int) -> Array:
    """A shape's objects, without those that are much smaller than the largest and so are not the ones that grow."""
    objects = heap.shapes.entries(shape)
    sizes = heap.snapshot.size[objects]
    order = np.argsort(-sizes, kind="stable")
    fullest: Array = objects[order][sizes[order] * 20 >= sizes.max()]
    return fullest


def _situation(history: History, growth: Growth, members: Array) -> Situation:
    heap = history.heap
    example = _example(heap, growth)
    chain = heap.paths.ancestry(example)
    position = int((heap.shapes.of[chain] == growth.holder).argmax()) if growth.holder != ROOT else None
    holder = ROOT if position is None else int(chain[position])
    # How a stream keeps its contents is its own business, and differs between releases.
    for obj in chain[: position or 0][-STREAM_DEPTH:].tolist():
        if heap.snapshot.type_name(obj) in STREAMS:
            holder = example = obj
    types = type_totals(heap.snapshot, members)
    return Situation(heap, holder, example, types, growth.holder_swells, growth.size_when_full, history.is_replaced)


def _with_keeper(loaded: LoadedCode, situation: Situation) -> Situation:
    return replace(situation, keeper=Libraries(loaded, situation).keeper())


def _examples(heap: Heap, holders: Array) -> list[Evidence]:
    snapshot = heap.snapshot
    if not len(snapshot.values):
        return []
    newest = snapshot.edge_target[snapshot.edges_of(holders[:1])[::-1][: 4 * EXAMPLES]].tolist() or holders[:1].tolist()
    values = list(filter(None, map(snapshot.value, newest)))[:EXAMPLES]
    return [Evidence("measured", "examples", ", ".join(values))] if values else []


def suspects(history: History, loaded: LoadedCode) -> list[Finding]:
    """From one snapshot nothing can be seen to grow, so these are the largest holders."""
    holders = largest_holders(history.heap, SUSPECT_LIMIT)
    large = [holder for holder in holders if holder.bytes + holder.shared_bytes >= SMALLEST_SUSPECT]
    return [_suspect(history, loaded, holder) for holder in large if not history.heap.garbage.dead[holder.obj]]


def _suspect(history: History, loaded: LoadedCode, holder: Holder) -> Finding:
    heap = history.heap
    start = np.zeros(len(heap.snapshot), np.uint32)
    start[holder.obj] = 1
    members = np.flatnonzero(kernels.inherit(heap.paths.order, heap.paths.parent, start))
    shapes, shape = heap.shapes, int(heap.shapes.of[holder.obj])
    of_bulk = members[
        shapes.of[members] == shapes.heaviest_below(shape, shapes.total_bytes, MOSTLY * shapes.total_bytes[shape])
    ]
    example = int(of_bulk[-1]) if len(of_bulk) else holder.obj
    situation = Situation(heap, holder.obj, example, type_totals(heap.snapshot, members), holder_swells=True)
    situation = _with_keeper(loaded, situation)
    cause, fix = rules.advise(situation)
    identity, size = spell_path(heap.paths, holder.obj, counts=False), np.array([holder.bytes + holder.shared_bytes])
    finding = history.finding("retained", identity, size, Advice(f"If it grows: {cause}", fix), members)
    finding.path = spell_path(heap.paths, example)
    _attribute(finding, loaded, situation, np.array([holder.obj]))
    return finding
