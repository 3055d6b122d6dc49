"""Finds where in the heap it grows: the containers, chains and buffers, each leak once."""

from collections import defaultdict
from dataclasses import replace
from functools import cached_property

import numpy as np

from leakhunt.diagnose.containers import global_objects
from leakhunt.diagnose.finding import HARMLESS_WHEN_FULL
from leakhunt.diagnose.growth.bounds import Bounds
from leakhunt.diagnose.growth.fields import Fields
from leakhunt.diagnose.growth.growth import Growth
from leakhunt.diagnose.growth.history import History, per_heap, per_snapshot
from leakhunt.diagnose.growth.merge import merge_shared
from leakhunt.diagnose.growth.rising import Rising
from leakhunt.diagnose.growth.samples import SEQUENCES, Lengths
from leakhunt.diagnose.growth.series import in_batches, passing
from leakhunt.diagnose.growth.trend import Context, noise_of, peers_among
from leakhunt.diagnose.growth.turnover import net_of_turnover
from leakhunt.diagnose.standing import Standing
from leakhunt.heap import roots
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.shapes import NAMED
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Place

REFERENCE_SIZE = 8
MOSTLY, NEARLY_ALL = 0.6, 0.8
# Growth that no one container shows takes this many bytes to count.
SMALLEST_DIFFUSE_LEAK = 128_000
# Growth that rose in under this share of the intervals must be this many times the smallest leak. A service fills a
# few small tables in just such steps, whenever a rare page is first asked for.
SELDOM, SELDOM_FACTOR = 0.5, 8
# A service that has just started fills large tables on first use too: Django's compiled templates come to 3% of
# Wagtail's RSS. For its first YOUNG seconds, a dict that rose seldom and gained under this share of RSS is in doubt.
YOUNG, FIRST_USE_SHARE = 300, 0.05
# Growth that is in doubt rules out a clean verdict from this many bytes, and bytes a second: 0.75 MB a minute.
SMALLEST_DOUBT, SLOWEST_DOUBT = 1_000_000, 12_500
# Judging a holder takes a few milliseconds. Those that were sampled come first, and then those that gained most.
JUDGED_LIMIT = 400
# Merging compares each candidate with each other.
CANDIDATE_LIMIT = 40
# A second holder of another leak's objects has only a reference to each, which may be this small a part of them.
SECOND_HOLDER_SHARE = 64


@per_snapshot
def find_growth(history: History) -> list[Growth]:
    """What grows, or is in doubt. Fastest first."""
    search = _search(history)
    found = [replace(growth, shared_with=[]) for growth in search.at_holders if not _is_harmless(growth)]
    found += (growth for growth in search.diffuse() if not growth.is_a_bystanders)
    found.sort(key=lambda growth: (not growth.is_enough, growth.standing < Standing.GROWING, -growth.rate))
    if not found or not found[0].is_enough:
        return []
    merged = merge_shared(history.heap, found[:CANDIDATE_LIMIT])
    # What is not wanted may have grown only once. It can still lead a leak, of which a wanted holder is a side table.
    return [
        replace(growth, shared_with=[each for each in growth.shared_with if is_wanted(history, each)])
        for growth in merged
        if growth.is_enough
    ]


def is_wanted(history: History, growth: Growth) -> bool:
    heap, wanted = history.heap, history.wanted_holders
    return (
        wanted is None or np.isin(heap.snapshot.address[growth.shapes(heap)[heap.shapes.of]], list(wanted)).any().item()
    )


def find_small_growth(history: History) -> list[Growth]:
    """What find_growth leaves out because its objects take so little. Fastest first."""
    found = [each for each in _search(history).at_holders if each.standing >= Standing.GROWING and not each.is_enough]
    return sorted((each for each in found if not _is_harmless(each)), key=lambda growth: -growth.rate)


@per_snapshot
def find_filling(history: History) -> list[Growth]:
    """What find_growth leaves out because it is bounded or a bystander's. Largest first."""
    found = [
        replace(each, shared_with=[]) for each in _search(history).at_holders if each.is_enough and _is_harmless(each)
    ]
    found.sort(key=lambda growth: -growth.series[-1])
    return merge_shared(history.heap, found[:CANDIDATE_LIMIT])


def find_levelled(history: History) -> list[tuple[int, int]]:
    """The sampled holders that grew by much and then levelled off: their shapes and the bytes, largest first."""
    total = _search(history).total
    levelled = [shape for shape, each in history.lengths.items() if each.standing == Standing.LEVELLING]
    gains = [(shape, int(total[-1, shape] - total[0, shape])) for shape in levelled]
    return sorted((each for each in gains if each[1] >= SMALLEST_DOUBT), key=lambda each: -each[1])


def size_when_full(history: History, shape: int) -> int | None:
    """In bytes, if the shape's growth is that of a bounded container which is filling up."""
    return _search(history).bounds.size_when_full(shape)


@per_snapshot
def may_yet_grow(history: History) -> bool:
    """Whether a holder has risen by too little, or too seldom, to tell so far."""
    search, least = _search(history), history.smallest_leak
    rising = [shape for shape, each in history.lengths.items() if each.standing >= Standing.RISING]
    return any(
        search.total[-1, shape] - search.total[0, shape] >= least and search.bounds.size_when_full(shape) is None
        for shape in rising
    ) or any(growth.bytes_gained >= least and not _is_harmless(growth) for growth in search.at_holders)


def unplaced_bytes(history: History) -> Array:
    """In each snapshot, the bytes of live objects apart from those in containers that were sampled or seen to grow."""
    search = _search(history)
    is_placed = search.in_items | search.swells | search.shapes.below(list(history.lengths))
    placed = search.series["used_with_gone"].only(is_placed).sums()
    return np.asarray(np.array([census.live_bytes for census in history.censuses]) - placed)


def _is_harmless(growth: Growth) -> bool:
    is_small_when_full = growth.size_when_full is not None and growth.size_when_full < HARMLESS_WHEN_FULL
    return is_small_when_full or growth.is_a_bystanders


@per_heap
def _search(history: History) -> "_Search":
    return _Search(history)


class _Search:
    def __init__(self, history: History) -> None:
        self.timeline, self.shapes, self.series = history.timeline, history.heap.shapes, history.by_shape()
        self.smallest, self.lengths = history.smallest_leak, history.lengths
        self.heap, self.bystanders = history.heap, history.bystanders
        # Counted rounds and a check's runs come after a warm-up that the user has chosen.
        is_young = history.planned_seconds > 0 and history.age < YOUNG
        self.first_use_bytes = is_young * FIRST_USE_SHARE * history.process.rss
        self.parent = self.shapes.parent
        self.total = history.total_bytes
        self.bounds = Bounds(self.shapes, self.series, self.total)
        self.left_out = history.heap.garbage.shapes | history.heap.tracing
        moved = self.series["references"].moved
        # The holders that chance could have made look like a leak. That is no question where something surely grows.
        self.moved = moved[~self.left_out[moved] & (not history.surely_grows)]
        self.context = replace(history.context, rivals=max(len(self.moved), 1))
        self.fields = Fields(history, self.context)
        rising = Rising(history, self.fields)
        multiplies = rising.multiplies & ~self.left_out
        self.in_items = self.shapes.below(np.flatnonzero(multiplies))
        self.top_items = multiplies & ~self.in_items[self.parent]
        self.swells = rising.swells & ~self.in_items & ~self.left_out

    @cached_property
    def module_registry(self) -> int | None:
        """The shape of sys.modules. Each module is a root of its own, so it does not hold them as others do."""
        modules = global_objects(self.shapes.snapshot, "sys", "modules")
        return int(self.shapes.of[modules[0]]) if len(modules) else None

    def _new_modules(self) -> list[int]:
        shapes = distinct(self.shapes.of[list(self.shapes.snapshot.referents(ROOT, Kind.MODULE))])
        return [int(shape) for shape in shapes[self.series["entries"][0, shapes] == 0]]

    @cached_property
    def at_holders(self) -> list[Growth]:
        items_of: dict[int, list[int]] = defaultdict(list, {int(shape): [] for shape in np.flatnonzero(self.swells)})
        for shape in np.flatnonzero(self.top_items).tolist():
            items_of[int(self.parent[shape])].append(shape)
        # What hangs from the root has nothing else in common, but lost native blocks of all sizes count as one leak.
        from_root, examples = items_of.pop(ROOT, []), self.shapes.table["first_object"]
        lost = [shape for shape in from_root if self.shapes.snapshot.place[examples[shape]] == Place.NATIVE]
        groups = [(ROOT, [shape]) for shape in from_root if shape not in lost] + [(ROOT, lost)] + list(items_of.items())
        gains = self.total[-1] - self.total[0]
        groups.sort(key=lambda group: (group[0] not in self.lengths, -gains[group[1] or [group[0]]].sum()))
        return list(filter(None, (self._growth_at(holder, items) for holder, items in groups[:JUDGED_LIMIT])))

    def _growth_at(self, holder: int, items: list[int]) -> Growth | None:
        is_registry = holder == self.module_registry
        items = items + self._new_modules() if is_registry else items
        swells = bool(self.swells[holder])
        series = self.total[:, items].sum(axis=1) + swells * self.series["used"][:, holder]
        lengths = self.lengths.get(holder) if swells else None
        if lengths and lengths.standing >= Standing.DOUBTFUL:
            standing, is_seldom = lengths.standing, lengths.rises < SELDOM * lengths.windows
            rate, gained = lengths.rate * self._item_size(holder, series, lengths), lengths.rate * self.timeline.span
        else:
            # A dict or a set grows in rare, large steps, but its references tell what is coming.
            weight = series + swells * REFERENCE_SIZE * self.series["references"][:, holder]
            if weight[-1] - weight[0] < self.smallest / SECOND_HOLDER_SHARE:
                return None
            series = series if self.timeline.grows(series) else weight
            standing, is_seldom = self._standing(holder, items, weight), (np.diff(weight) > 0).mean() < SELDOM
            rate, gained, lengths = float(self.timeline.rate(series)), self._gained(holder, items), None
        size = rate * self.timeline.span
        if standing < Standing.DOUBTFUL or size < self.smallest / SECOND_HOLDER_SHARE:
            return None
        if standing == Standing.DOUBTFUL:
            is_enough = size >= SMALLEST_DOUBT and rate >= SLOWEST_DOUBT
        else:
            is_enough = size >= self.smallest * (SELDOM_FACTOR if is_seldom else 1)
        if is_seldom and size < self.first_use_bytes and self._is_keyed(holder):
            standing = Standing.DOUBTFUL
        return Growth(
            holder=holder,
            items=items,
            holder_swells=swells,
            series=series,
            bulk=holder if is_registry else self._bulk(holder, items, series),
            gained=round(gained),
            bytes_gained=size,
            standing=standing,
            rate=rate,
            lengths=lengths,
            size_when_full=self.bounds.size_when_full(holder),
            is_a_bystanders=self._is_a_bystanders(holder),
            is_enough=is_enough,
        )

    def _is_a_bystanders(self, shape: int) -> bool:
        """The largest object of the shape stands for it."""
        if not self.bystanders or shape == ROOT:
            return False
        objects = self.shapes.entries(shape)
        return self.bystanders.own(self.heap, int(objects[self.shapes.snapshot.size[objects].argmax()]))

    def _item_size(self, holder: int, series: Array, lengths: Lengths) -> float:
        """The bytes that came and went with each item, from one snapshot to another."""
        references = self.series["references"][:, holder]
        if not np.ptp(references):  # a buffer's items are bytes
            return float(series[-1] / max(lengths.latest, 1))
        # An OrderedDict has several references for each item.
        per_item = max(round(references[-1] / max(lengths.latest, 1)), 1)
        return max(float(np.polyfit(references, series, 1)[0]) * per_item, REFERENCE_SIZE)

    def _standing(self, holder: int, items: list[int], weight: Array) -> Standing:
        """By snapshots alone. Items of uneven sizes may still be added evenly, so their count is judged too."""
        context = replace(self._context_for(holder, weight), is_keyed=self._is_keyed(holder))
        standing = Standing(int(self.timeline.standing(weight, context)))
        if standing < Standing.RISING:
            return standing
        counts = self.series["entries"][:, items].sum(axis=1)
        return max(standing, Standing(int(self.timeline.standing(counts, replace(context, resolution=1)))))

    def _is_keyed(self, holder: int) -> bool:
        """Whether it may stop growing as its keys run out. That includes a list inside a sampled table."""
        is_sequence = self.shapes.snapshot.type_name(self.shapes.table["first_object"][holder]) in SEQUENCES
        return holder != ROOT and (not is_sequence or bool(self._under_sampled[holder]))

    def _context_for(self, shape: int, series: Array) -> Context:
        peers = peers_among(series[:, None], self._noise[:, self.moved != shape])
        return replace(self.context, peers=int(peers[0]))

    @cached_property
    def _noise(self) -> Array:
        return np.hstack([np.empty((2, 0)), *(noise_of(self.total[:, each]) for each in in_batches(self.moved))])

    def diffuse(self) -> list[Growth]:
        """Growth spread over ever new shapes, as under attributes that are made up as the program runs."""
        is_rest = ~(self.in_items | self.swells | self.left_out | self._under_sampled)
        rest, with_gone = (self.series[name].only(is_rest).totals(self.shapes) for name in ("used", "used_with_gone"))
        least = max(SMALLEST_DIFFUSE_LEAK, SELDOM_FACTOR * self.smallest)

        def sizes(shapes: int | Array) -> Array:
            return net_of_turnover(rest[:, shapes], with_gone[:, shapes])

        growing = passing(lambda shapes: self.timeline.grows(sizes(shapes), least, self.context), rest.risen)
        growing = self.fields.unexplained(with_gone, growing)
        lowest = growing[~np.isin(growing, self.parent[growing]) & (growing != ROOT)]
        # Each snapshot catches a busy thread in other calls, and the last few may be large ones by chance. A variable
        # that really grows is a holder of its own.
        examples = self.shapes.table["first_object"][lowest]
        lowest = lowest[~self.shapes.snapshot.are_of_types(examples, roots.THREAD, roots.RUNNING_FRAME, "frame")]
        shapes = lowest[np.argsort(rest[0, lowest] - rest[-1, lowest], kind="stable")].tolist()
        return [self._diffuse_growth(shape, sizes(shape)) for shape in shapes[:CANDIDATE_LIMIT]]

    @cached_property
    def _under_sampled(self) -> Array:
        return self.shapes.below(self._items_of_sampled_holders())

    def _items_of_sampled_holders(self) -> Array:
        """Their number goes up and down with a length that the samples have judged."""
        children = np.flatnonzero(np.isin(self.parent, list(self.lengths)))
        return np.asarray(children[self.shapes.table["step"][children] & NAMED == 0])

    def _diffuse_growth(self, shape: int, series: Array) -> Growth:
        rate = float(self.timeline.rate(series))
        standing = Standing(int(self.timeline.standing(series, self._context_for(shape, series))))
        return Growth(
            holder=shape,
            items=np.flatnonzero(self.parent == shape).tolist(),
            holder_swells=True,
            series=series,
            bulk=shape,
            gained=self._gained(shape, []),
            bytes_gained=rate * self.timeline.span,
            standing=standing,
            rate=rate,
            size_when_full=self.bounds.size_when_full(shape),
            is_a_bystanders=self._is_a_bystanders(shape),
            is_enough=standing >= Standing.GROWING,
        )

    def _gained(self, holder: int, items: list[int]) -> int:
        counts = np.column_stack([self.series["references"][:, holder], self.series["entries"][:, items]])
        return int((counts[-1] - counts[0]).max())

    def _bulk(self, holder: int, items: list[int], series: Array) -> int:
        # A noisy holder need not be smallest in the first snapshot, nor largest in the last.
        low, high = int(series.argmin()), int(series.argmax())
        gained, size = self.total[high] - self.total[low], series[high] - series[low]
        if not items or self.series["used"][high, holder] - self.series["used"][low, holder] >= NEARLY_ALL * size:
            return holder
        return self.shapes.heaviest_below(max(items, key=gained.__getitem__), gained, MOSTLY * size)
