"""What is remembered of a process: its latest heap whole, and a small census of each snapshot."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from leakhunt.diagnose.footprint import measure_footprint
from leakhunt.diagnose.growth.floors import judge_floors
from leakhunt.diagnose.growth.samples import Lengths, Samples
from leakhunt.diagnose.growth.trend import Context, Timeline
from leakhunt.diagnose.limits.record import record_limits
from leakhunt.diagnose.standing import Standing
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.shapes import NAMED
from leakhunt.heap.snapshot import ROOT, Array, Snapshot
from leakhunt.model.pymalloc.pools import Pools

# For each shape. `address` and `type` are its first object's; `used` is its objects' bytes without their buffers'
# slack; `length` and `limit` are the sums over its bounded containers.
MEASURES = np.dtype(
    [
        ("key", "u8"),
        ("address", "u8"),
        ("type", "u8"),
        *((name, "i8") for name in ("entries", "used", "references", "length", "limit")),
    ]
)
CENSUS_LIMIT = 48
PASSES = 2
# In bytes: what malloc puts before each block.
CHUNK_HEADER = 8
WORTH_A_STEADY_PATH = 8000
# Less growth than this, in bytes over a whole hunt, is what any program does as it warms up.
SMALLEST_LEAK = 16_000
# A service goes on warming up by about this many bytes a second in any one holder, for about this many seconds.
WARM_UP_RATE, WARM_UP_SECONDS = 500, 120

Result = TypeVar("Result")


class RssTrend(NamedTuple):
    standing: Standing
    rate: float  # bytes per second


class Bystanders(Protocol):
    """Code that shares the process and keeps things of its own, such as a test runner. Its growth is no finding."""

    def edges(self, snapshot: Snapshot) -> list[int]:
        """Their references, which a path takes only to what no other code holds."""

    def own(self, heap: Heap, holder: int) -> bool: ...


class Census:
    def __init__(self, heap: Heap) -> None:
        snapshot, shapes = heap.snapshot, heap.shapes
        self.process = snapshot.process
        self.objects = snapshot.object_count
        self.bytes = snapshot.object_bytes
        self.footprint = measure_footprint(heap)
        self.stranded_bytes = Pools(snapshot).stranded_bytes if len(snapshot.pools) else 0
        self.cycle_bytes = {group.key: group.bytes for group in heap.garbage.cycles}
        measures = np.zeros(len(shapes.table), MEASURES)
        for name, column in (("key", "key"), ("entries", "entries"), ("used", "bytes"), ("references", "references")):
            measures[name] = shapes.table[column]
        measures["address"] = snapshot.address[shapes.table["first_object"]]
        measures["type"] = _type_hashes(heap)
        np.subtract.at(measures["used"], shapes.of[snapshot.slack["object"]], snapshot.slack["bytes"])
        bounded = snapshot.bounds[snapshot.bounds["limit"] >= 0]
        np.add.at(measures["length"], shapes.of[bounded["object"]], bounded["length"])
        # Capped, so that the sum of limits like sys.maxsize does not overflow.
        np.add.at(measures["limit"], shapes.of[bounded["object"]], np.minimum(bounded["limit"], 2**31))
        np.add.at(measures["limit"], shapes.of[snapshot.limits["object"]], snapshot.limits["limit"])
        self.live_bytes = int(measures["used"][~heap.tracing].sum()) - sum(self.cycle_bytes.values())
        tracing = shapes.table[heap.tracing]
        self.tracing_bytes = int(tracing["bytes"].sum() + CHUNK_HEADER * tracing["objects"].sum())
        self._measures = measures
        self._by_key = _Lookup(measures["key"], np.arange(len(measures)))

    def measures(self, keys: Array) -> Array:
        """Zeroes for the shapes that this snapshot did not have."""
        found = self._measures.take(self._by_key.nearest(keys))
        found[found["key"] != keys] = 0
        return found

    def measures_of(self, heap: Heap, doubted: Array) -> Array:
        """This snapshot's measures for each shape of a later heap.

        If a shape has one object and its path has changed, it is matched by address, unless the mask `doubted` has it.
        """
        table, lone = heap.shapes.table, np.flatnonzero(self._measures["entries"] == 1)
        # Small objects come and go at the same addresses all the time.
        shapes = np.flatnonzero((table["entries"] == 1) & (heap.shapes.total_bytes >= WORTH_A_STEADY_PATH) & ~doubted)
        addresses = heap.snapshot.address[table["first_object"][shapes]]
        then = self._measures.take(_Lookup(self._measures["address"][lone], lone).nearest(addresses))
        # A dump's roots have no addresses.
        is_same = (addresses != 0) & (then["address"] == addresses) & (then["type"] == _type_hashes(heap)[shapes])
        earlier_keys = np.zeros(len(table), np.uint64)
        earlier_keys[shapes[is_same]] = then["key"][is_same]
        return self.measures(kernels.derive_keys(table, earlier_keys))


class _Lookup:
    def __init__(self, values: Array, rows: Array) -> None:
        order = np.argsort(values)
        self._values, self._rows = values[order], rows[order]

    def nearest(self, wanted: Array) -> Array:
        """The row that has each value, if any has."""
        # In order, each search finds most of what it reads in the processor's cache.
        order, places = np.argsort(wanted), np.empty(len(wanted), np.intp)
        places[order] = np.searchsorted(self._values, wanted[order])
        return self._rows.take(places, mode="clip")


def _type_hashes(heap: Heap) -> Array:
    return np.asarray(heap.shapes.type_hashes[heap.snapshot.type[heap.shapes.table["first_object"]]])


def per_snapshot(work: Callable[["History"], Result]) -> Callable[["History"], Result]:
    """Keeps what a function makes of a history, until that gets another snapshot."""

    @wraps(work)
    def remembered(history: "History") -> Result:
        if work not in history.derived:
            history.derived[work] = work(history)
        result: Result = history.derived[work]
        return result

    return remembered


class History:
    def __init__(
        self,
        snapshot: Snapshot,
        smallest_leak: int | None = None,
        surely_grows: bool = False,
        bystanders: Bystanders | None = None,
    ) -> None:
        self._smallest_leak, self.surely_grows, self.bystanders = smallest_leak, surely_grows, bystanders
        self.samples = Samples().with_those_of(snapshot)
        self.heap = Heap(snapshot, bystanders.edges(snapshot) if bystanders else ())
        self.censuses = [Census(self.heap)]
        self.derived: dict[object, Any] = {}  # see `per_snapshot`
        # Making a finding takes up to seconds, mostly in reading bytecode. A caller that knows more can save that.
        self.wanted_holders: frozenset[int] | None = None  # addresses: only growth with one of them gets a finding
        self.infers_lines = True

    def add(self, snapshot: Snapshot) -> None:
        passing = self.bystanders.edges(snapshot) if self.bystanders else []
        heap = Heap(snapshot, tuple(passing))
        # Setting one variable aside may bring out another that leads to the same object.
        for _ in range(PASSES):
            if not (found := set(self._passing_edges(heap)) - set(passing)):
                break
            passing += found
            heap = Heap(snapshot, tuple(passing))
        keys = heap.shapes.table["key"]
        # What surely grows does so in every interval, and the search for a limit is slow.
        previous = self.censuses[-1].measures(keys)
        record_limits(heap, previous if self.surely_grows else self.censuses[0].measures(keys), previous)
        censuses = [*self.censuses, Census(heap)]
        if len(censuses) > CENSUS_LIMIT:
            # Leaving out the one whose neighbours are closest keeps the rest evenly spread over a long hunt.
            times = np.array([census.process.uptime for census in censuses])
            del censuses[1 + int((times[2:] - times[:-2]).argmin())]
        # One assignment, so that Ctrl-C cannot come between them.
        self.heap, self.censuses, self.samples, self.derived = heap, censuses, self.samples.with_those_of(snapshot), {}

    def _passing_edges(self, heap: Heap) -> list[int]:
        """The variables that lead to another object than last time, where that may have a steadier path too."""
        snapshot, table = heap.snapshot, heap.shapes.table
        objects = table["first_object"]
        is_variable = (table["entries"] == 1) & (table["step"] & NAMED != 0) & (table["parent"] != ROOT)
        matters = is_variable & (snapshot.refcount[objects] > 1) & (heap.shapes.total_bytes >= WORTH_A_STEADY_PATH)
        has_changed = self.censuses[-1].measures(table["key"][matters])["address"] != snapshot.address[objects[matters]]
        return [int(edge) for edge in heap.paths.parent_edge[objects[matters][has_changed]]]

    @property
    def pid(self) -> int:
        return self.heap.snapshot.process.pid

    @property
    @per_snapshot
    def timeline(self) -> Timeline:
        return Timeline([census.process.uptime for census in self.censuses])

    @property
    def age(self) -> float:
        """In seconds, at the latest snapshot."""
        return self.heap.snapshot.process.uptime - self.heap.snapshot.process.started

    @property
    def planned_seconds(self) -> float:
        return self.heap.snapshot.process.planned_seconds

    @property
    def smallest_leak(self) -> float:
        """In bytes, over all the snapshots."""
        return self._smallest_leak or max(SMALLEST_LEAK, WARM_UP_RATE * min(self.timeline.span, WARM_UP_SECONDS))

    @property
    def context(self) -> Context:
        return Context(later_work=self.samples.later_work)

    @property
    def is_idle(self) -> bool:
        return self.samples.show_no_work and len({(each.objects, each.bytes) for each in self.censuses}) == 1

    @property
    @per_snapshot
    def rss(self) -> RssTrend:
        """Of the anonymous part: by its floors if it was sampled, and otherwise by the snapshots."""
        if self.samples:
            floors = judge_floors(self.samples.times, self.samples.rss[:, None], self.context)
            return RssTrend(Standing(floors.standing[0]), float(floors.rate[0]))
        sizes = np.array([census.process.anonymous for census in self.censuses])
        return RssTrend(Standing(int(self.timeline.standing(sizes))), float(self.timeline.rate(sizes)))

    @property
    @per_snapshot
    def lengths(self) -> dict[int, Lengths]:
        """By shape, for the containers that were sampled and moved."""
        series = self.by_shape()
        is_same = (series["address"] == series["address"][-1]) & (series["entries"] == series["entries"][-1])
        return self.samples.by_shape(self.heap, (is_same | (series["entries"] == 0)).all(axis=0))

    def sizes_of(self, key: int) -> Array | None:
        """The bytes in and under the shape with this key, in each snapshot."""
        if (shape := self.heap.shapes.with_key(key)) is None:
            return None
        return np.asarray(self.by_shape()["used"][:, self.heap.shapes.below([shape])].sum(axis=1))

    def is_replaced(self, obj: int) -> bool:
        """Whether it is the only object of its shape, and another had its place in an earlier snapshot."""
        series = self.by_shape()[:, self.heap.shapes.of[obj]]
        return bool(series["entries"][-1] == 1) and len(set(series["address"].tolist()) - {0}) > 1

    @per_snapshot
    def by_shape(self) -> Array:
        """MEASURES, with a row for each snapshot and a column for each shape of the latest."""
        # Addresses are reused. Over more intervals a leak has many items, and none of them is lone.
        doubted = self._in_new_items() if len(self.censuses) == 2 else np.zeros(len(self.heap.shapes.table), bool)
        return np.stack([census.measures_of(self.heap, doubted) for census in self.censuses])

    def _in_new_items(self) -> Array:
        """A mask of the shapes in and under items of a new kind, in containers that have more than at first."""
        table = self.heap.shapes.table
        first = self.censuses[0].measures(table["key"])
        has_gained = (first["entries"] > 0) & (table["references"] > first["references"])
        is_new = (first["entries"] == 0) & (table["step"] & NAMED == 0) & has_gained[table["parent"]]
        return self.heap.shapes.below(np.flatnonzero(is_new & (table["parent"] != ROOT)).tolist())
