"""What is remembered of a process: its latest heap whole, and a small census of each snapshot."""

import numpy as np

from leakhunt.diagnose.footprint import measure_footprint
from leakhunt.diagnose.trend import Timeline
from leakhunt.heap.analysis import Heap
from leakhunt.heap.snapshot import Array, Snapshot
from leakhunt.model.pools import Pools

# For each shape. `address` is its first object's; `used` is its objects' bytes without their buffers' slack; `length`
# and `limit` are the sums over its
# bounded containers.
MEASURES = np.dtype(
    [("key", "u8"), ("address", "u8"), *((name, "i8") for name in ("entries", "used", "references", "length", "limit"))]
)
CENSUS_LIMIT = 48


class Census:
    def __init__(self, heap: Heap) -> None:
        snapshot, shapes = heap.snapshot, heap.shapes
        self.process = snapshot.process
        self.objects = snapshot.object_count
        self.bytes = snapshot.object_bytes
        self.footprint = measure_footprint(heap)
        self.stranded_bytes = Pools(snapshot).stranded_bytes if len(snapshot.pools) else 0
        self.loop_bytes = {loop.key: loop.bytes for loop in heap.garbage.loops}
        measures = np.zeros(len(shapes.table), MEASURES)
        for name, column in (("key", "key"), ("entries", "entries"), ("used", "bytes"), ("references", "references")):
            measures[name] = shapes.table[column]
        measures["address"] = snapshot.address[shapes.table["first_object"]]
        np.subtract.at(measures["used"], shapes.of[snapshot.slack["object"]], snapshot.slack["bytes"])
        bounded = snapshot.bounds[snapshot.bounds["limit"] >= 0]
        np.add.at(measures["length"], shapes.of[bounded["object"]], bounded["length"])
        # Capped, so that the sum of limits like sys.maxsize does not overflow.
        np.add.at(measures["limit"], shapes.of[bounded["object"]], np.minimum(bounded["limit"], 2**31))
        self._measures = measures[np.argsort(measures["key"])]

    def measures(self, keys: Array) -> Array:
        """Zeroes for the shapes that this snapshot did not have."""
        rows = np.minimum(np.searchsorted(self._measures["key"], keys), len(self._measures) - 1)
        found = self._measures[rows]
        found[found["key"] != keys] = 0
        return found


class History:
    def __init__(self, snapshot: Snapshot, smallest_leak: int) -> None:
        self.smallest_leak = smallest_leak
        self.heap = Heap(snapshot)
        self.censuses = [Census(self.heap)]

    def add(self, snapshot: Snapshot) -> None:
        heap = Heap(snapshot)
        censuses = [*self.censuses, Census(heap)]
        if len(censuses) > CENSUS_LIMIT:
            # Leaving out the one whose neighbours are closest keeps the rest evenly spread over a long hunt.
            times = np.array([census.process.uptime for census in censuses])
            del censuses[1 + int((times[2:] - times[:-2]).argmin())]
        # One assignment, so that Ctrl-C cannot come between the two.
        self.heap, self.censuses = heap, censuses

    @property
    def pid(self) -> int:
        return self.heap.snapshot.process.pid

    @property
    def timeline(self) -> Timeline:
        return Timeline([census.process.uptime for census in self.censuses])

    def is_replaced(self, obj: int) -> bool:
        """Whether it is the only object of its shape, and another had its place in an earlier snapshot."""
        row = self.heap.shapes.table[self.heap.shapes.of[obj : obj + 1]]
        return (
            bool(row["entries"][0] == 1)
            and len({census.measures(row["key"])["address"][0] for census in self.censuses}) > 1
        )

    def by_shape(self) -> Array:
        """MEASURES, with a row for each snapshot and a column for each shape of the latest."""
        return np.stack([census.measures(self.heap.shapes.table["key"]) for census in self.censuses])
