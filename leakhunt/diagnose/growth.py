"""Finds where in the heap it grows: the containers, chains and buffers, each leak once."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leakhunt.diagnose.history import History
from leakhunt.heap.analysis import Heap
from leakhunt.heap.labels import Kind
from leakhunt.heap.shapes import GARBAGE_STEP, NAMED
from leakhunt.heap.snapshot import ROOT, Array, Place

HARMLESS_WHEN_FULL = 64_000_000
REFERENCE_SIZE = 8
MOSTLY, NEARLY_ALL = 0.6, 0.8
# Growth that no one container shows takes more proof.
SMALLEST_DIFFUSE_LEAK = 128_000
SAMPLE_SIZE = 2000
CANDIDATE_LIMIT = 40
SECOND_HOLDER_SHARE = 64
ENDING_LENGTH = 6
# Two of these that have an attribute of the same name have nothing to do with each other.
UNRELATED_OWNERS = ("root", "module", "dict", "type", "function", "frame", "running frame", "generator", "coroutine")
SHARED_BY_ALL = ("queue.", "asyncio.", "collections.", "types.")


@dataclass
class Growth:
    """All numbers here are shapes of the latest snapshot."""

    holder: int
    items: list[int]  # the shapes just below the holder that have more and more objects; none for a buffer
    holder_swells: bool
    series: Array  # bytes in each snapshot
    bulk: int  # where most of the growth is
    size_when_full: int | None = None
    is_enough: bool = True  # to be a leak by itself; less may still be a second holder of another leak's objects
    shared_with: list["Growth"] = field(default_factory=list)

    def shapes(self, heap: Heap) -> Array:
        mask = heap.shapes.below(self.items)
        mask[self.holder] |= self.holder_swells
        return mask

    def members(self, heap: Heap) -> Array:
        return np.flatnonzero(self.shapes(heap)[heap.shapes.of])


def find_growth(history: History) -> list[Growth]:
    """Fastest first."""
    search = _Search(history)
    found = [growth for growth in search.at_holders() if not _is_harmless(growth)] + search.diffuse()
    found.sort(key=lambda growth: (not growth.is_enough, -history.timeline.rate(growth.series)))
    if not found or not found[0].is_enough:
        return []
    return [growth for growth in _merge_shared(history.heap, found[:CANDIDATE_LIMIT]) if growth.is_enough]


def _is_harmless(growth: Growth) -> bool:
    return growth.size_when_full is not None and growth.size_when_full < HARMLESS_WHEN_FULL


class _Search:
    def __init__(self, history: History) -> None:
        self.timeline, self.shapes, self.series = history.timeline, history.heap.shapes, history.by_shape()
        self.smallest = history.smallest_leak
        self.parent = self.shapes.table["parent"]
        self.total = self._totals(self.series["used"])
        self.garbage = self.shapes.below(np.flatnonzero(self.shapes.table["step"] == GARBAGE_STEP).tolist())
        multiplies = self.timeline.grows(self.series["entries"]) & ~self.garbage
        self.in_items = self.shapes.below(np.flatnonzero(multiplies).tolist())
        self.top_items = multiplies & ~self.in_items[self.parent]
        swells = self.timeline.grows(self.series["used"]) | self.timeline.grows(self.series["references"])
        self.swells = swells & ~self.in_items & ~self.garbage
        self.swells[ROOT] = False

    @cached_property
    def module_registry(self) -> int | None:
        """The shape of sys.modules. Each module is a root of its own, so it does not hold them as others do."""
        snapshot = self.shapes.snapshot
        names = snapshot.referent(snapshot.referent(ROOT, Kind.MODULE, "sys") or ROOT, Kind.NAMESPACE)
        registry = snapshot.referent(names, Kind.VALUE, "modules") if names else None
        return int(self.shapes.of[registry]) if registry else None

    def _new_modules(self) -> list[int]:
        shapes = np.unique(self.shapes.of[list(self.shapes.snapshot.referents(ROOT, Kind.MODULE))])
        return [int(shape) for shape in shapes[self.series["entries"][0, shapes] == 0]]

    def _totals(self, amounts: Array) -> Array:
        return np.stack([self.shapes.totals(row) for row in amounts])

    def at_holders(self) -> list[Growth]:
        items_of: dict[int, list[int]] = defaultdict(list, {int(shape): [] for shape in np.flatnonzero(self.swells)})
        for shape in np.flatnonzero(self.top_items).tolist():
            items_of[int(self.parent[shape])].append(shape)
        # What hangs from the root has nothing else in common, but lost native blocks of all sizes count as one leak.
        from_root, places = items_of.pop(ROOT, []), self.shapes.snapshot.place[self.shapes.table["first_object"]]
        lost = [shape for shape in from_root if places[shape] == Place.NATIVE]
        groups = [(ROOT, [shape]) for shape in from_root if shape not in lost] + [(ROOT, lost)] + list(items_of.items())
        found = []
        for holder, items in groups:
            is_registry = holder == self.module_registry
            items = items + self._new_modules() if is_registry else items
            swells = bool(self.swells[holder])
            series = self.total[:, items].sum(axis=1) + swells * self.series["used"][:, holder]
            # A dict or a set grows in rare, large steps, but its references tell what is coming.
            weight = series + swells * REFERENCE_SIZE * self.series["references"][:, holder]
            if weight[-1] - weight[0] >= self.smallest / SECOND_HOLDER_SHARE and self.timeline.grows(weight):
                series = series if self.timeline.grows(series) else weight
                bulk, full = holder if is_registry else self._bulk(holder, items, series), self._size_when_full(holder)
                found.append(
                    Growth(holder, items, swells, series, bulk, full, bool(self.timeline.grows(weight, self.smallest)))
                )
        return found

    def diffuse(self) -> list[Growth]:
        """Growth spread over ever new shapes, as under attributes that are made up as the program runs."""
        rest = self._totals(self.series["used"] * ~(self.in_items | self.swells | self.garbage))
        grows = self.timeline.grows(rest, SMALLEST_DIFFUSE_LEAK)
        grows[self.parent[grows]] = grows[ROOT] = False
        return [
            Growth(
                shape,
                np.flatnonzero(self.parent == shape).tolist(),
                True,
                rest[:, shape],
                shape,
                self._size_when_full(shape),
            )
            for shape in np.flatnonzero(grows).tolist()
        ]

    def _bulk(self, holder: int, items: list[int], series: Array) -> int:
        gained = self.total[-1] - self.total[0]
        own = self.series["used"][-1, holder] - self.series["used"][0, holder]
        if not items or own >= NEARLY_ALL * (series[-1] - series[0]):
            return holder
        return self.shapes.heaviest_below(max(items, key=gained.__getitem__), gained, MOSTLY * (series[-1] - series[0]))

    def _size_when_full(self, shape: int) -> int | None:
        """If the growth is a bounded container filling up, here or further up the path."""
        while shape != ROOT:
            length, limit = self.series["length"][:, shape], self.series["limit"][-1, shape]
            if length[-1] > length[0]:
                each = (self.total[-1, shape] - self.total[0, shape]) / (length[-1] - length[0])
                return int(self.total[-1, shape] + each * (limit - length[-1]))
            shape = self.parent[shape]
        return None


def _merge_shared(heap: Heap, found: list[Growth]) -> list[Growth]:
    """An object counts under one path only, so a second container of the same objects shows as a small leak."""
    if len(found) < 2:
        return found
    owner = np.full(len(heap.shapes.table), -1)
    for number, growth in reversed(list(enumerate(found))):
        owner[growth.shapes(heap)] = number
    endings = [_ending(heap, growth) for growth in found]
    leader = list(range(len(found)))
    for number, growth in enumerate(found):
        twins = [other for other in range(number) if endings[number] and endings[other] == endings[number]]
        around = [other for other, outer in enumerate(found) if _is_inside(heap, growth, outer)]
        for other in _shares_with(heap, growth, owner) + twins + around:
            first, second = sorted((leader[number], leader[other]))
            leader = [first if each == second else each for each in leader]
    for number, growth in enumerate(found):
        if leader[number] != number:
            found[leader[number]].shared_with.append(growth)
    return [growth for number, growth in enumerate(found) if leader[number] == number]


def _is_inside(heap: Heap, growth: Growth, outer: Growth) -> bool:
    """The keys of a growing dict that happen to be names get shapes of their own, but are part of the same leak."""
    table = heap.shapes.table
    if not outer.holder_swells or heap.snapshot.type_name(table["first_object"][outer.holder]) != "dict":
        return False
    shape = growth.holder
    while shape > outer.holder:
        shape = table["parent"][shape]
    return bool(shape == outer.holder)


def _ending(heap: Heap, growth: Growth) -> tuple[int, ...] | None:
    """Equal for growths in the same attribute of the same class, with the same things in it, however it is reached."""
    snapshot, table = heap.snapshot, heap.shapes.table
    example = int(table["last_object"][growth.bulk])
    code = next(filter(None, map(snapshot.code, heap.paths.ancestry(example)[-ENDING_LENGTH:])), None)
    steps, shape = [int(snapshot.type[example]), hash(code)], growth.bulk
    while shape != ROOT:
        steps.append(int(table["step"][shape]))
        if shape <= growth.holder and table["step"][shape] & NAMED:
            owner = snapshot.type_names[table["holder_type"][shape]]
            return (
                None
                if owner in UNRELATED_OWNERS or owner.startswith(SHARED_BY_ALL)
                else (*steps, int(table["holder_type"][shape]))
            )
        shape = table["parent"][shape]
    return None


def _shares_with(heap: Heap, growth: Growth, owner: Array) -> list[int]:
    """The growths whose objects this one's newest items are, or refer to directly, each to a different one."""
    snapshot, shapes = heap.snapshot, heap.shapes
    if growth.holder_swells:
        edges = snapshot.edges_of(np.flatnonzero(shapes.of == growth.holder))
        items = snapshot.edge_target[edges]
        count = int((snapshot.kinds(edges) != Kind.KEY).sum())
    else:
        items = np.concatenate([shapes.entries(shape) for shape in growth.items])
        count = len(items)
    if len(items) > SAMPLE_SIZE:
        count, items = count * SAMPLE_SIZE // len(items), items[-SAMPLE_SIZE:]
    edges = snapshot.edges_of(np.unique(items))
    parts = snapshot.edge_target[edges[np.isin(snapshot.kinds(edges), (Kind.NAMESPACE, Kind.FRAME))]]
    near = np.unique(
        np.concatenate([items, snapshot.edge_target[edges], snapshot.edge_target[snapshot.edges_of(parts)]])
    )
    owners = owner[shapes.of[near]]
    return [int(other) for other in np.flatnonzero(np.bincount(owners[owners >= 0]) >= max(count / 2, 3))]
