"""What is remembered of a process: its latest heap whole, and a small census of each snapshot."""

from collections.abc import Callable
from functools import wraps
from typing import Any, NamedTuple, Protocol, TypeVar

import numpy as np

from leakhunt.diagnose.footprint import measure_footprint
from leakhunt.diagnose.growth.floors import judge_floors
from leakhunt.diagnose.growth.ledger import WORTH_A_STEADY_PATH, Ledger, measure_shapes
from leakhunt.diagnose.growth.samples import Lengths, Samples
from leakhunt.diagnose.growth.series import Series, passing
from leakhunt.diagnose.growth.trend import Context, Timeline
from leakhunt.diagnose.limits.record import record_limits
from leakhunt.diagnose.standing import Standing
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.shapes import NAMED
from leakhunt.heap.shelf import Shelf, Slot
from leakhunt.heap.snapshot import ROOT, Array, Process, Snapshot
from leakhunt.model.pymalloc.pools import Pools

CENSUS_LIMIT = 48
# Where much of a heap changes all the time, fewer are kept: as many as add this many rows, or 14 MB, to the ledger,
CHANGED_ROWS_LIMIT = 250_000
# but never fewer than a hunt takes by default.
FEWEST_CENSUSES = 12
PASSES = 2
# In bytes: what malloc puts before each block.
CHUNK_HEADER = 8
# Less growth than this, in bytes over a whole hunt, is what any program does as it warms up.
SMALLEST_LEAK = 16_000
# A service goes on warming up by about this many bytes a second in any one holder, for about this many seconds.
WARM_UP_RATE, WARM_UP_SECONDS = 500, 120
# That rate suits each worker of a service that has two. More workers share the requests out, which slows a warm-up as
# it does a leak. For a margin, up to this many get the whole rate each.
WORKERS_AT_WHOLE_RATE = 4

Result = TypeVar("Result")
Work = Callable[["History"], Result]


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
        tracing, slack = shapes.table[heap.tracing], snapshot.slack[~heap.tracing[shapes.of[snapshot.slack["object"]]]]
        used = shapes.total_bytes[ROOT] - tracing["bytes"].sum() - slack["bytes"].sum()
        self.live_bytes = int(used) - sum(self.cycle_bytes.values())
        self.tracing_bytes = int(tracing["bytes"].sum() + CHUNK_HEADER * tracing["objects"].sum())


def _kept_in(store: Callable[["History"], dict[object, Any]], work: Work[Result]) -> Work[Result]:
    @wraps(work)
    def remembered(history: "History") -> Result:
        if work not in store(history):
            store(history)[work] = work(history)
        result: Result = store(history)[work]
        return result

    return remembered


def per_snapshot(work: Work[Result]) -> Work[Result]:
    """Keeps what a function makes of a history, until that gets another snapshot. It must not refer to the heap."""
    return _kept_in(lambda history: history.derived, work)


def per_heap(work: Work[Result]) -> Work[Result]:
    """The same for what is large, or refers to the heap. It is also dropped when the heap is packed."""
    return _kept_in(lambda history: history.slot.derived, work)


class History:
    def __init__(
        self,
        snapshot: Snapshot,
        smallest_leak: int | None = None,
        surely_grows: bool = False,
        bystanders: Bystanders | None = None,
        shelf: Shelf | None = None,
    ) -> None:
        self._smallest_leak, self.surely_grows, self.bystanders = smallest_leak, surely_grows, bystanders
        self.samples = Samples().with_those_of(snapshot)
        heap, self._shelf = Heap(snapshot, bystanders.edges(snapshot) if bystanders else ()), shelf or Shelf()
        self.censuses, self.ledger = [Census(heap)], Ledger(measure_shapes(heap))
        self.slot = Slot(self._shelf, heap)
        self.workers = 1  # how many share the service's work, as of the latest snapshot
        self._unlimited: set[int] = set()  # see `record_limits`
        self.derived: dict[object, Any] = {}  # see `per_snapshot`
        # Making a finding takes up to seconds, mostly in reading bytecode. A caller that knows more can save that.
        self.wanted_holders: frozenset[int] | None = None  # addresses: only growth with one of them gets a finding
        self.infers_lines = True

    @property
    def heap(self) -> Heap:
        """The latest."""
        return self.slot.heap

    def add(self, snapshot: Snapshot) -> None:
        heap = self._with_steady_paths(snapshot)
        first, previous = self.ledger.at_first, self.ledger.latest.of
        # What surely grows does so in every interval, and the search for a limit is slow.
        self._unlimited = record_limits(heap, previous if self.surely_grows else first, previous, self._unlimited)
        censuses, ledger = [*self.censuses, Census(heap)], self.ledger.with_latest(measure_shapes(heap))
        while len(censuses) > (CENSUS_LIMIT if ledger.repeated_rows <= CHANGED_ROWS_LIMIT else FEWEST_CENSUSES):
            # Leaving out the one whose neighbours are closest keeps the rest evenly spread over a long hunt.
            times = np.array([census.process.uptime for census in censuses])
            del censuses[left_out := 1 + int((times[2:] - times[:-2]).argmin())]
            ledger = ledger.without(left_out)
        samples, slot = self.samples.with_those_of(snapshot), Slot(self._shelf, heap)
        self.slot.vacate()
        # One assignment, so that Ctrl-C cannot come between them.
        self.slot, self.censuses, self.ledger, self.samples, self.derived = slot, censuses, ledger, samples, {}

    def _with_steady_paths(self, snapshot: Snapshot) -> Heap:
        set_aside = self.bystanders.edges(snapshot) if self.bystanders else []
        heap = Heap(snapshot, tuple(set_aside))
        # Setting one variable aside may bring out another that leads to the same object.
        for _ in range(PASSES):
            if not (found := set(self._passing_edges(heap)) - set(set_aside)):
                break
            set_aside += found
            heap = heap.with_passing(tuple(set_aside))
        return heap

    def _passing_edges(self, heap: Heap) -> list[int]:
        """The variables that lead to another object than last time, where that may have a steadier path too."""
        snapshot, table = heap.snapshot, heap.shapes.table
        large = np.flatnonzero(heap.shapes.total_bytes >= WORTH_A_STEADY_PATH)
        rows = table[large]
        is_variable = (rows["entries"] == 1) & (rows["step"] & NAMED != 0) & (rows["parent"] != ROOT)
        rows = rows[is_variable & (snapshot.refcount[rows["first_object"]] > 1)]
        then, now = self.ledger.latest.of(rows["key"], "address"), snapshot.address[rows["first_object"]]
        return [int(edge) for edge in heap.paths.parent_edge[rows["first_object"][then != now.astype(np.int64)]]]

    @property
    def process(self) -> Process:
        """As it was at the latest snapshot."""
        return self.censuses[-1].process

    @property
    def pid(self) -> int:
        return self.process.pid

    @property
    @per_snapshot
    def timeline(self) -> Timeline:
        return Timeline([census.process.uptime for census in self.censuses])

    @property
    def age(self) -> float:
        """In seconds, at the latest snapshot."""
        return self.process.uptime - self.process.started

    @property
    def planned_seconds(self) -> float:
        return self.process.planned_seconds

    @property
    def smallest_leak(self) -> float:
        """In bytes, over all the snapshots."""
        rate = WARM_UP_RATE * WORKERS_AT_WHOLE_RATE / max(self.workers, WORKERS_AT_WHOLE_RATE)
        return self._smallest_leak or max(SMALLEST_LEAK, rate * min(self.timeline.span, WARM_UP_SECONDS))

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
        addresses, entries = self.by_shape()["address"], self.by_shape()["entries"]

        def has_other_containers(shapes: Array) -> Array:
            first_objects, counts = addresses[:, shapes], entries[:, shapes]
            differs = (first_objects != first_objects[-1]) | (counts != counts[-1])
            return np.asarray((differs & (counts > 0)).any(axis=0))

        is_steady = np.ones(len(self.heap.shapes.table), bool)
        is_steady[passing(has_other_containers, distinct(addresses.moved, entries.moved))] = False
        return self.samples.by_shape(self.heap, is_steady)

    def sizes_of(self, key: int) -> Array | None:
        """The bytes in and under the shape with this key, in each snapshot."""
        if (shape := self.heap.shapes.with_key(key)) is None:
            return None
        return self.total_with_gone[:, shape]

    def is_replaced(self, obj: int) -> bool:
        """Whether it is the only object of its shape, and another had its place in an earlier snapshot."""
        shape, series = int(self.heap.shapes.of[obj]), self.by_shape()
        return bool(series["entries"][-1, shape] == 1) and len(set(series["address"][:, shape].tolist()) - {0}) > 1

    @per_heap
    def by_shape(self) -> dict[str, Series]:
        """Each of the ledger's measures, in each snapshot, for each shape of the latest."""
        # Addresses are reused. Over more intervals a leak has many items, and none of them is lone.
        doubted = self._in_new_items() if len(self.censuses) == 2 else np.zeros(len(self.heap.shapes.table), bool)
        return self.ledger.series(self.heap, doubted)

    @property
    @per_heap
    def total_bytes(self) -> Series:
        """The bytes that are used in and under each shape, on the paths that the latest snapshot has."""
        return self.by_shape()["used"].totals(self.heap.shapes)

    @property
    @per_heap
    def total_with_gone(self) -> Series:
        """The same on any path."""
        return self.by_shape()["used_with_gone"].totals(self.heap.shapes)

    def _in_new_items(self) -> Array:
        """A mask of the shapes in and under items of a new kind, in containers that have more than at first."""
        shapes, table = self.heap.shapes, self.heap.shapes.table
        existed = self.ledger.at_first(shapes.keys, "entries") > 0
        has_gained = existed & (table["references"] > self.ledger.at_first(shapes.keys, "references"))
        is_new = ~existed & (table["step"] & NAMED == 0) & has_gained[shapes.parent]
        return shapes.below(np.flatnonzero(is_new & (shapes.parent != ROOT)))
