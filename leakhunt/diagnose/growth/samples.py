"""What was read between a process's snapshots: its RSS, its work, and the lengths of the containers that moved."""

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from leakhunt.diagnose.growth.floors import judge_floors
from leakhunt.diagnose.growth.trend import Context
from leakhunt.diagnose.standing import Standing
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.snapshot import COLUMNS, DIED, Array, Snapshot

# With fewer slots, floors say less than the snapshots do.
FEWEST_SLOTS = 10
# The share of a core below which a process only wakes up for its timers.
IDLE = 0.0002
SEQUENCES = {"list", "collections.deque", "bytearray"}


@dataclass(frozen=True)
class Lengths:
    """The samples of the containers of one shape, added up."""

    standing: Standing
    rate: float  # items per second
    rises: int  # in so many of `windows`
    windows: int
    seconds: float  # for which it was sampled
    latest: int
    added: int  # at least: what comes and goes between two readings is not seen
    removed: int
    times: Array  # of each slot since the sampling of it began, in seconds of uptime
    least: Array  # the least length in each of those slots


class Samples:
    def __init__(self, slots: Array | None = None, lengths: Array | None = None) -> None:
        self._slots = np.empty(0, COLUMNS["samples"]) if slots is None else slots
        self._lengths = np.empty(0, COLUMNS["lengths"]) if lengths is None else lengths
        self.times: Array = self._slots["microseconds"] / 1e6

    def with_those_of(self, snapshot: Snapshot) -> "Samples":
        tables = np.concatenate([self._slots, snapshot.samples]), np.concatenate([self._lengths, snapshot.lengths])
        return Samples(*(table[np.argsort(table["microseconds"], kind="stable")] for table in tables))

    def __bool__(self) -> bool:
        return len(self.times) >= FEWEST_SLOTS and bool(self.times[-1] > self.times[0])

    @property
    def rss(self) -> Array:
        """The least anonymous RSS in each slot."""
        return self._slots["rss"]

    @property
    def work(self) -> float:
        """The share of a core that the process used."""
        return float(self._slots["cpu_microseconds"].sum() / 1e6 / (self.times[-1] - self.times[0]))

    @property
    def show_no_work(self) -> bool:
        return bool(self) and self.work < IDLE and not len(self._lengths)

    @property
    def later_work(self) -> float:
        """The work in the later half, over that in the earlier."""
        if not self:
            return 1
        is_later = self.times > (self.times[0] + self.times[-1]) / 2
        work = self._slots["cpu_microseconds"]
        return float(work[is_later].sum() / max(work[~is_later].sum(), 1))

    def by_shape(self, heap: Heap, is_steady: Array) -> dict[int, Lengths]:
        """For the shapes whose containers moved. `is_steady` marks those that kept the same containers throughout."""
        tracks = self._tracks(heap, is_steady) if self else {}
        by_start: dict[int, list[int]] = defaultdict(list)
        for shape, rows in tracks.items():
            by_start[max(self._slot_of(each[0]["microseconds"]) for each in rows)].append(shape)
        found: dict[int, Lengths] = {}
        for start, shapes in by_start.items():
            # Of one that is new, too little has been seen.
            if len(self.times) - start >= FEWEST_SLOTS and 2 * self.times[start] <= self.times[0] + self.times[-1]:
                found |= self._judge(heap, {shape: tracks[shape] for shape in shapes}, start, rivals=len(tracks))
        return found

    def _tracks(self, heap: Heap, is_steady: Array) -> dict[int, list[Array]]:
        """By shape, the rows of each container that is still alive."""
        rows = self._lengths[np.argsort(self._lengths["address"], kind="stable")]
        addresses, starts = np.unique(rows["address"], return_index=True)
        objects = kernels.rows_of_few(heap.snapshot.address, addresses)
        tracks = defaultdict(list)
        for obj, own in zip(objects.tolist(), np.split(rows, starts[1:]), strict=False):
            # Rows from before a death are of another container that had the address.
            own = own[np.flatnonzero(own["least"] == DIED).max(initial=-1) + 1 :]
            if obj != kernels.ABSENT and len(own) and is_steady[shape := int(heap.shapes.of[obj])]:
                tracks[shape].append(own)
        return tracks

    def _slot_of(self, microseconds: int) -> int:
        return int(self._slots["microseconds"].searchsorted(microseconds))

    def _judge(self, heap: Heap, tracks: dict[int, list[Array]], start: int, rivals: int) -> dict[int, Lengths]:
        slots, shapes = self._slots["microseconds"][start:], list(tracks)
        # A row is written only when a length has changed, so each slot has the latest row up to it.
        lengths = np.column_stack(
            [
                np.sum(
                    [rows["least"][(rows["microseconds"].searchsorted(slots, "right") - 1)] for rows in each], axis=0
                )
                for each in tracks.values()
            ]
        )
        examples = heap.shapes.table["first_object"][shapes].tolist()
        is_keyed = np.array([not heap.snapshot.base_names(obj) & SEQUENCES for obj in examples])
        context = Context(rivals, is_keyed=is_keyed, later_work=self.later_work, resolution=1)
        item_sizes = heap.shapes.total_bytes[shapes] / np.maximum(lengths[-1], 1)
        floors = judge_floors(self.times[start:], lengths, context, item_sizes)
        return {
            shape: Lengths(
                standing=Standing(floors.standing[column]),
                rate=float(floors.rate[column]),
                rises=int(floors.rises[column]),
                windows=floors.windows,
                seconds=float(self.times[-1] - self.times[start]),
                latest=int(lengths[-1, column]),
                added=sum(int(rows["added"].sum()) for rows in tracks[shape]),
                removed=sum(int(rows["removed"].sum()) for rows in tracks[shape]),
                times=self.times[start:],
                least=lengths[:, column],
            )
            for column, shape in enumerate(shapes)
        }
