"""A pile is what has gathered under one holder, before it is known which kind of finding that is."""

from dataclasses import dataclass, replace

import numpy as np

from leakhunt.diagnose.blame.libraries import Libraries
from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.causes.custody import custody_of
from leakhunt.diagnose.crosscheck import plan_cuts
from leakhunt.diagnose.finding import Evidence
from leakhunt.diagnose.growth.growth import Growth
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.search import MOSTLY
from leakhunt.diagnose.kinds.detours import detour
from leakhunt.diagnose.kinds.figures import Measured, measured, measured_growth, past_of, sizes
from leakhunt.diagnose.situation import Situation
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.cuts import Cut
from leakhunt.heap.graph.holders import Holder, type_totals
from leakhunt.heap.graph.spelling import spell_former_path, spell_path
from leakhunt.heap.snapshot import ROOT, Array

EXAMPLES = OTHERS_SHOWN = 3
# Finding the keeper of a holder takes a search of the heap.
KEEPERS_TRIED = 8
# An object whose type is rarer than this among its shape's is no fair example of them.
ODD_ONE_IN = 10
# Beside a container this many times its size, another of the same shape is not the one that grows.
DWARFED = 20
# How a stream keeps its contents is its own business, and differs between releases. It takes up to three hops.
STREAMS, STREAM_DEPTH = ("_io.BytesIO", "_io.StringIO"), 3


@dataclass(frozen=True)
class Pile:
    """Objects are rows of the latest snapshot."""

    situation: Situation
    measured: Measured
    identity: str  # the holder's path, with no counts in it
    members: Array  # all that has piled up
    holders: Array  # the containers that it is added to, the fullest first
    sharers: Array  # other containers of the same objects
    cuts: list[Cut] | None  # what would free it; None unless it was seen to grow
    evidence: list[Evidence]
    has_lost_items: bool = False
    items: int = 0  # how many entries the holders have now
    gained: int = 0  # how many they gained during the hunt
    keepers: frozenset[str] = frozenset()  # the packages of the libraries that have a table among the holders

    @property
    def is_growing(self) -> bool:
        return self.cuts is not None

    @property
    def path(self) -> str:
        return self.situation.path

    @property
    def former_path(self) -> str:
        return spell_former_path(self.situation.heap.paths, self.situation.example)


def growing_pile(history: History, loaded: LoadedCode, growth: Growth) -> Pile:
    heap, everything = history.heap, [growth, *growth.shared_with]
    members = np.flatnonzero(np.any([each.shapes(heap) for each in everything], axis=0)[heap.shapes.of])
    series = np.sum([each.series for each in everything], axis=0)
    figures = measured_growth(history, everything, series, members)
    holder, example = _holder_and_example(heap, growth)
    situation = Situation(
        heap, holder, example, figures["types"], growth.holder_swells, growth.size_when_full, history.is_replaced
    )
    holders = np.array([holder]) if situation.holder_type in STREAMS else fullest(heap, growth.holder)
    named = growth.holder if growth.holder_swells else growth.items[0]
    if way := detour(heap, holder, example):
        situation = replace(situation, holder=int(heap.snapshot.edge_target[way[0]]), detour=way)
    situation = _with_keeper(loaded, situation)
    sharing = [_situation_of(heap, other) for other in growth.shared_with if other.holder != ROOT]
    keepers = [situation.keeper, *(Libraries(loaded, each).keeper() for each in sharing[:KEEPERS_TRIED])]
    also_in = [Evidence("measured", "also in", each.path) for each in sharing[:OTHERS_SHOWN]]
    return Pile(
        situation=situation,
        measured=figures,
        identity=spell_path(heap.paths, int(heap.shapes.table["first_object"][named]), counts=False),
        members=members,
        holders=holders,
        sharers=np.concatenate([holders[:0], *(heap.shapes.entries(each.holder) for each in growth.shared_with)]),
        cuts=[cut for each in everything for cut in _cuts(heap, each)],
        evidence=[sizes(series), past_of(history, growth, figures), *also_in, *_values(heap, holders)],
        has_lost_items=bool(growth.lengths.removed if growth.lengths else (np.diff(growth.series) < 0).any()),
        items=int(heap.shapes.table["entries"][growth.items].max(initial=0)),
        gained=growth.gained,
        keepers=frozenset(keeper.partition(".")[0] for keeper in keepers if keeper),
    )


def large_pile(history: History, loaded: LoadedCode, holder: Holder) -> Pile:
    """All that a holder has now, whether or not it grows."""
    heap, shapes = history.heap, history.heap.shapes
    start = np.zeros(len(heap.snapshot), np.uint32)
    start[holder.obj] = 1
    members = np.flatnonzero(kernels.inherit(heap.paths.order, heap.paths.parent, start))
    shape = int(shapes.of[holder.obj])
    bulk = shapes.heaviest_below(shape, shapes.total_bytes, MOSTLY * shapes.total_bytes[shape])
    of_bulk = members[shapes.of[members] == bulk]
    example = int(of_bulk[-1]) if len(of_bulk) else holder.obj
    size, holders = np.array([holder.bytes + holder.shared_bytes]), np.array([holder.obj])
    figures = measured(history, size.repeat(len(history.censuses)), members)
    if len(history.censuses) > 1:
        figures["trend"] = "large, but an idle process cannot show growth"
    situation = Situation(heap, holder.obj, example, type_totals(heap.snapshot, members), holder_swells=True)
    return Pile(
        situation=_with_keeper(loaded, situation),
        measured=figures,
        identity=spell_path(heap.paths, holder.obj, counts=False),
        members=members,
        holders=holders,
        sharers=holders[:0],
        cuts=None,
        evidence=[sizes(size)],
    )


def path_of(heap: Heap, growth: Growth) -> str:
    return _situation_of(heap, growth).path


def _situation_of(heap: Heap, growth: Growth) -> Situation:
    return Situation(heap, *_holder_and_example(heap, growth), [], growth.holder_swells)


def example_of(heap: Heap, growth: Growth) -> int:
    """The object with the longest path, so that a chain shows its length, unless it is the odd one out."""
    if growth.bulk == growth.holder:
        return int(fullest(heap, growth.holder)[0])
    last, peers = int(heap.shapes.table["last_object"][growth.bulk]), np.flatnonzero(heap.shapes.of == growth.bulk)
    types = heap.snapshot.type[peers]
    counts = np.bincount(types)
    # A C type's items and its own buffer hang from it in the same way.
    is_odd = counts[heap.snapshot.type[last]] * ODD_ONE_IN < len(peers)
    return int(peers[types == counts.argmax()][-1]) if is_odd else last


def fullest(heap: Heap, shape: int) -> Array:
    """A shape's objects, largest first, without those that the largest dwarfs."""
    objects = heap.shapes.entries(shape)
    own_sizes = heap.snapshot.size[objects]
    order = np.argsort(-own_sizes, kind="stable")
    return np.asarray(objects[order][own_sizes[order] * DWARFED >= own_sizes.max()])


def _holder_and_example(heap: Heap, growth: Growth) -> tuple[int, int]:
    example = example_of(heap, growth)
    if growth.holder == ROOT:
        return ROOT, example
    chain = heap.paths.ancestry(example)
    position = int((heap.shapes.of[chain] == growth.holder).argmax())
    for obj in reversed(chain[:position][-STREAM_DEPTH:].tolist()):
        if heap.snapshot.type_name(obj) in STREAMS:
            return obj, obj
    return int(chain[position]), example


def _with_keeper(loaded: LoadedCode, situation: Situation) -> Situation:
    def is_users_name(name: str) -> bool:
        return any(code and loaded.is_users(code) for code in map(loaded.snapshot.code, loaded.codes_using(name)))

    situation = replace(situation, keeper=Libraries(loaded, situation).keeper(), is_users_name=is_users_name)
    return replace(situation, custody=custody_of(situation))


def _cuts(heap: Heap, growth: Growth) -> list[Cut]:
    nothing = np.empty(0, int)
    if growth.holder_swells:
        return plan_cuts(heap, heap.shapes.entries(growth.holder) if growth.holder != ROOT else nothing, nothing)
    items = np.concatenate([heap.shapes.entries(shape) for shape in growth.items])
    # A chain goes with its first link.
    return plan_cuts(heap, nothing, items[heap.shapes.of[heap.paths.parent[items]] == growth.holder])


def _values(heap: Heap, holders: Array) -> list[Evidence]:
    """The newest items of the fullest holder, if the snapshot was taken with --values."""
    snapshot = heap.snapshot
    if not len(snapshot.values):
        return []
    newest = snapshot.edge_target[snapshot.edges_of(holders[:1])[::-1][: 4 * EXAMPLES]].tolist() or holders[:1].tolist()
    values = list(filter(None, map(snapshot.value, newest)))[:EXAMPLES]
    return [Evidence("measured", "examples", ", ".join(values))] if values else []
