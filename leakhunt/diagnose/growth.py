"""Finds where in the heap it grows: the containers, chains and buffers, each leak once."""

from collections import defaultdict
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from leakhunt.diagnose.history import History
from leakhunt.heap.analysis import Heap
from leakhunt.heap.labels import Kind
from leakhunt.heap.shapes import NAMED
from leakhunt.heap.snapshot import ROOT, Array, Place

HARMLESS_WHEN_FULL = 64_000_000
REFERENCE_SIZE = 8
MOSTLY, NEARLY_ALL = 0.6, 0.8
# Growth that no one container shows takes more proof.
SMALLEST_DIFFUSE_LEAK = 128_000
ENTRY_GROWTH = 1.5
SHARED_ENOUGH = 0.25
# Plain dicts that the standard library bounds by hand.
KNOWN_LIMITS = {("re", "_cache"): 512, ("re", "_cache2"): 256}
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
    gained: int  # how many items
    size_when_full: int | None = None
    is_enough: bool = True  # to be a leak by itself; less may still be a second holder of another leak's objects
    shared_with: list["Growth"] = field(default_factory=list)

    def shapes(self, heap: Heap) -> Array:
        mask = heap.shapes.below(self.items)
        mask[self.holder] |= self.holder_swells
        return mask


def find_growth(history: History) -> list[Growth]:
    """Fastest first."""
    search = _Search(history)
    found = [growth for growth in search.at_holders() if not _is_harmless(growth)] + search.diffuse()
    found.sort(key=lambda growth: (not growth.is_enough, -history.timeline.rate(growth.series)))
    if not found or not found[0].is_enough:
        return []
    return [growth for growth in _merge_shared(history.heap, found[:CANDIDATE_LIMIT]) if growth.is_enough]


def unplaced_bytes(history: History) -> Array:
    """In each snapshot, the bytes of live objects apart from those in containers that are seen to grow."""
    search = _Search(history)
    placed = (search.series["used"] * (search.in_items | search.swells)).sum(axis=1)
    return np.asarray(np.array([census.live_bytes for census in history.censuses]) - placed)


def _is_harmless(growth: Growth) -> bool:
    return growth.size_when_full is not None and growth.size_when_full < HARMLESS_WHEN_FULL


class _Search:
    def __init__(self, history: History) -> None:
        self.timeline, self.shapes, self.series = history.timeline, history.heap.shapes, history.by_shape()
        self.smallest = history.smallest_leak
        self.parent = self.shapes.table["parent"]
        self.total = self._totals(self.series["used"])
        self.garbage = history.heap.garbage.shapes
        multiplies = self.timeline.grows(self.series["entries"]) & ~self.garbage
        self.in_items = self.shapes.below(np.flatnonzero(multiplies).tolist())
        self.top_items = multiplies & ~self.in_items[self.parent]
        swells = self.timeline.grows(self.series["used"]) | self.timeline.grows(self.series["references"])
        self.swells = swells & ~self.in_items & ~self.garbage
        self.swells[ROOT] = False

    @cached_property
    def module_registry(self) -> int | None:
        """The shape of sys.modules. Each module is a root of its own, so it does not hold them as others do."""
        return self._shape_of_global("sys", "modules")

    @cached_property
    def known_limits(self) -> dict[int | None, int]:
        return {self._shape_of_global(*where): limit for where, limit in KNOWN_LIMITS.items()}

    def _shape_of_global(self, module: str, name: str) -> int | None:
        snapshot = self.shapes.snapshot
        names = snapshot.referent(snapshot.referent(ROOT, Kind.MODULE, module) or ROOT, Kind.NAMESPACE)
        found = snapshot.referent(names, Kind.VALUE, name) if names else None
        return int(self.shapes.of[found]) if found else None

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
                    Growth(
                        holder,
                        items,
                        swells,
                        series,
                        bulk,
                        self._gained(holder, items),
                        full,
                        bool(self.timeline.grows(weight, self.smallest)),
                    )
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
                self._gained(shape, []),
                self._size_when_full(shape),
            )
            for shape in np.flatnonzero(grows).tolist()
        ]

    def _gained(self, holder: int, items: list[int]) -> int:
        counts = np.column_stack([self.series["references"][:, holder], self.series["entries"][:, items]])
        return int((counts[-1] - counts[0]).max())

    def _bulk(self, holder: int, items: list[int], series: Array) -> int:
        gained = self.total[-1] - self.total[0]
        own = self.series["used"][-1, holder] - self.series["used"][0, holder]
        if not items or own >= NEARLY_ALL * (series[-1] - series[0]):
            return holder
        return self.shapes.heaviest_below(max(items, key=gained.__getitem__), gained, MOSTLY * (series[-1] - series[0]))

    def _size_when_full(self, shape: int) -> int | None:
        """If the growth is a bounded container filling up, here or further up the path."""
        while shape != ROOT:
            length = self.series["references" if shape in self.known_limits else "length"][:, shape]
            total, limit = self.total[:, shape], self.known_limits.get(shape, self.series["limit"][-1, shape])
            if length[-1] > length[0] and _is_only_filling(length, total):
                return int(total[-1] + (total[-1] - total[0]) / (length[-1] - length[0]) * (limit - length[-1]))
            shape = self.parent[shape]
        return None


def _is_only_filling(length: Array, total: Array) -> bool:
    """Whether new entries account for the growth, and not something that grows inside the entries."""
    gained, added = np.diff(total), np.diff(length)
    has_entries = length > 0
    sizes = total[has_entries] / length[has_entries]
    return bool(gained[added <= 0].sum() <= (1 - NEARLY_ALL) * gained.sum() and sizes[-1] <= ENTRY_GROWTH * sizes[0])


def _merge_shared(heap: Heap, found: list[Growth]) -> list[Growth]:
    """An object counts under one path only, so a second container of the same objects shows as a small leak."""
    # A table of weak references to garbage grows along with it, and goes with it.
    garbage = np.where(heap.garbage.shapes, 0, -1)
    found = [growth for growth in found if not (heap.garbage.loops and _shares_with(heap, growth, garbage))]
    if len(found) < 2:
        return found
    owner = np.full(len(heap.shapes.table), -1)
    for number, growth in reversed(list(enumerate(found))):
        owner[growth.shapes(heap)] = number
    endings = [_ending(heap, growth) for growth in found]
    # Two instances that each have a name may leak for different reasons.
    is_group = [heap.shapes.table["entries"][growth.holder] > 1 for growth in found]
    leader = list(range(len(found)))
    for number, growth in enumerate(found):
        twins = [
            other
            for other in range(number)
            if endings[number] and endings[other] == endings[number] and (is_group[number] or is_group[other])
        ]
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
    code = next(filter(None, map(snapshot.code, heap.paths.ancestry(example)[-ENDING_LENGTH:].tolist())), None)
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
    """The growths whose objects this one's items are, or refer to directly, each to a different one."""
    snapshot, shapes = heap.snapshot, heap.shapes
    if growth.holder_swells:
        edges = snapshot.edges_of(np.flatnonzero(shapes.of == growth.holder))
        items = snapshot.edge_target[edges]
        count = int((snapshot.kinds(edges) != Kind.KEY).sum())
    else:
        items = np.concatenate([shapes.entries(shape) for shape in growth.items])
        count = len(items)
    count = min(count, growth.gained)
    own_size = (growth.series[-1] - growth.series[0]) / max(growth.gained, 1)
    if len(items) > SAMPLE_SIZE:
        count, items = count * SAMPLE_SIZE // len(items), items[:: len(items) // SAMPLE_SIZE]
    edges = snapshot.edges_of(np.unique(items))
    parts = snapshot.edge_target[edges[np.isin(snapshot.kinds(edges), (Kind.NAMESPACE, Kind.FRAME))]]
    near = np.unique(
        np.concatenate([items, snapshot.edge_target[edges], snapshot.edge_target[snapshot.edges_of(parts)]])
    )
    owners, of_near = owner[shapes.of[near]], shapes.of[near]
    below = (shapes.total_bytes - shapes.table["bytes"]) / np.maximum(shapes.table["entries"], 1)
    has_more = snapshot.edge_start[near + 1] > snapshot.edge_start[near]
    sizes = (snapshot.size[near] + below[of_near] * has_more)[owners >= 0]
    # Two leaks that merely have a request's id in common are still two.
    is_much = np.bincount(owners[owners >= 0], sizes) >= SHARED_ENOUGH * count * own_size
    return [int(other) for other in np.flatnonzero((np.bincount(owners[owners >= 0]) >= max(count / 2, 3)) & is_much)]
