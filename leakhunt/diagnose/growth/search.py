"""Finds where in the heap it grows: the containers, chains and buffers, each leak once."""

from collections import defaultdict
from functools import cached_property

import numpy as np

from leakhunt.diagnose.containers import global_objects, known_limits
from leakhunt.diagnose.growth.growth import Growth
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.merge import merge_shared
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Place

HARMLESS_WHEN_FULL = 64_000_000
REFERENCE_SIZE = 8
MOSTLY, NEARLY_ALL = 0.6, 0.8
# Growth that no one container shows takes more proof.
SMALLEST_DIFFUSE_LEAK = 128_000
ENTRY_GROWTH = 1.5
CANDIDATE_LIMIT = 40
SECOND_HOLDER_SHARE = 64


def find_growth(history: History) -> list[Growth]:
    """Fastest first."""
    search = _Search(history)
    found = [growth for growth in search.at_holders() if not _is_harmless(growth)] + search.diffuse()
    found.sort(key=lambda growth: (not growth.is_enough, -history.timeline.rate(growth.series)))
    if not found or not found[0].is_enough:
        return []
    return [growth for growth in merge_shared(history.heap, found[:CANDIDATE_LIMIT]) if growth.is_enough]


def find_filling(history: History) -> list[Growth]:
    """What find_growth leaves out because it is bounded. Largest first."""
    found = [growth for growth in _Search(history).at_holders() if growth.is_enough and _is_harmless(growth)]
    found.sort(key=lambda growth: -growth.series[-1])
    return merge_shared(history.heap, found[:CANDIDATE_LIMIT])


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
        modules = global_objects(self.shapes.snapshot, "sys", "modules")
        return int(self.shapes.of[modules[0]]) if len(modules) else None

    @cached_property
    def known_limits(self) -> dict[int, int]:
        """By shape, how many entries its containers may have in all."""
        limits: dict[int, int] = {}
        for limit in known_limits():
            shapes, counts = np.unique(self.shapes.of[limit.containers(self.shapes.snapshot)], return_counts=True)
            # Some releases of a library do not keep to it.
            is_kept = self.series["references"][-1, shapes] <= limit.entries * counts
            limits |= dict(zip(shapes[is_kept].tolist(), (limit.entries * counts[is_kept]).tolist(), strict=True))
        return limits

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
            total, limits = self.total[:, shape], self.series["limit"][:, shape]
            # A limit that rises along with the length is none.
            if length[-1] > length[0] and limits[0] in (0, limits[-1]) and _is_only_filling(length, total):
                room = max(self.known_limits.get(shape, limits[-1]) - length[-1], 0)
                return int(total[-1] + (total[-1] - total[0]) / (length[-1] - length[0]) * room)
            shape = self.parent[shape]
        return None


def _is_only_filling(length: Array, total: Array) -> bool:
    """Whether new entries account for the growth, and not something that grows inside the entries."""
    gained, added = np.diff(total), np.diff(length)
    has_entries = length > 0
    sizes = total[has_entries] / length[has_entries]
    return bool(gained[added <= 0].sum() <= (1 - NEARLY_ALL) * gained.sum() and sizes[-1] <= ENTRY_GROWTH * sizes[0])
