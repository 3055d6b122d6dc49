"""The measures of every shape in every snapshot of a process: the latest whole, and the others by what differs.

A real heap has hundreds of thousands of shapes, of which a few thousand change from one snapshot to the next.
"""

from collections.abc import Iterator, Sequence
from functools import cached_property, reduce

import numpy as np

from leakhunt.diagnose.growth.series import Gains, Series, summed
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.kernels import ABSENT, KeyIndex
from leakhunt.heap.snapshot import Array

# For each shape. `parent` is a key; `address` and `type` are its first object's; `used` is its objects' bytes without
# their buffers' slack; `length` and `limit` are the sums over its bounded containers. A shape that a snapshot lacks has
# zeroes.
MEASURES = np.dtype(
    [
        *((name, "u8") for name in ("key", "parent")),
        *((name, "i8") for name in ("address", "used", "limit")),
        *((name, "i4") for name in ("type", "entries", "references", "length")),
    ]
)
FOLLOWED = ("address", "used", "limit", "entries", "references", "length")
# In bytes under one object. Smaller ones come and go at the same addresses all the time.
WORTH_A_STEADY_PATH = 8000


def measure_shapes(heap: Heap) -> Array:
    """MEASURES, with a row for each row of the heap's table of shapes."""
    snapshot, shapes = heap.snapshot, heap.shapes
    rows, first_objects = np.zeros(len(shapes.table), MEASURES), shapes.table["first_object"].astype(np.intp)
    for name, column in (("key", "key"), ("entries", "entries"), ("used", "bytes"), ("references", "references")):
        rows[name] = shapes.table[column]
    rows["parent"] = shapes.keys[shapes.parent]
    rows["address"] = snapshot.address[first_objects]
    rows["type"] = shapes.type_hashes.astype(np.int32)[snapshot.type[first_objects]]
    np.subtract.at(rows["used"], shapes.of[snapshot.slack["object"]], snapshot.slack["bytes"])
    bounded = snapshot.bounds[snapshot.bounds["limit"] >= 0]
    np.add.at(rows["length"], shapes.of[bounded["object"]], bounded["length"])
    # Capped, so that the sum of limits like sys.maxsize does not overflow.
    np.add.at(rows["limit"], shapes.of[bounded["object"]], np.minimum(bounded["limit"], 2**31))
    np.add.at(rows["limit"], shapes.of[snapshot.limits["object"]], snapshot.limits["limit"])
    return rows


class Measures:
    """Rows of MEASURES, to be found by their keys."""

    def __init__(self, rows: Array) -> None:
        self.rows = rows

    @cached_property
    def index(self) -> KeyIndex:
        return KeyIndex(self.rows["key"])

    def of(self, keys: Array, name: str) -> Array:
        """One measure of the shapes with these keys."""
        rows = self.index.find(keys)
        return np.where(rows == ABSENT, 0, self.rows[name][rows])

    def differences_from(self, later: Array) -> Array:
        """The rows that turn the later measures back into these. A shape that is new gets its key and zeroes."""
        rows = self.index.find(later["key"])
        is_kept = np.zeros(len(self.rows), bool)
        is_kept[rows[kernels.equal_rows(later, self.rows, rows)]] = True
        new = np.zeros(np.count_nonzero(rows == ABSENT), MEASURES)
        new["key"] = later["key"][rows == ABSENT]
        return np.concatenate([self.rows[~is_kept], new])


class Ledger:
    def __init__(self, latest: Array, differences: Sequence[Array] = ()) -> None:
        """`differences` has, for each earlier snapshot, the rows in which it differs from the next."""
        self.latest, self._differences = Measures(latest), differences

    def with_latest(self, rows: Array) -> "Ledger":
        return Ledger(rows, [*self._differences, self.latest.differences_from(rows)])

    def without(self, snapshot: int) -> "Ledger":
        """Any but the first and the latest."""
        earlier, (into, out_of), later = (
            self._differences[: snapshot - 1],
            self._differences[snapshot - 1 : snapshot + 1],
            self._differences[snapshot + 1 :],
        )
        next_one = self.latest, Measures(self._since(later))
        return Ledger(self.latest.rows, [*earlier, _joined(into, out_of, next_one), *later])

    @property
    def repeated_rows(self) -> int:
        """How many rows it would save, if it had only the first snapshot and the latest."""
        return sum(map(len, self._differences)) - len(self._first.rows)

    @cached_property
    def _first(self) -> Measures:
        return Measures(self._since(self._differences))

    def _since(self, differences: Sequence[Array]) -> Array:
        """Given those of the last intervals: the rows in which the snapshot before them differs from the latest."""
        return reduce(lambda since, each: _joined(each, since, [self.latest]), differences[::-1], self.latest.rows[:0])

    def at_first(self, keys: Array, name: str) -> Array:
        """One measure that the shapes with these keys had in the first snapshot."""
        values, rows = self.latest.of(keys, name), self._first.index.find(keys)
        values[rows != ABSENT] = self._first.rows[name][rows[rows != ABSENT]]
        return values

    def bytes_gained(self) -> Array:
        """What each shape has gained since the first snapshot, less the bytes of the shapes under it that are gone."""
        keys, changed = self.latest.rows["key"], self.latest.index.find(self._first.rows["key"])
        changed = changed[changed != ABSENT]
        gains: Array = self.latest.rows["used"] - self.at_first(keys, "used")
        np.subtract.at(gains, *self._gone(self._first.rows, changed, keys[changed]))
        return gains

    def series(self, heap: Heap, doubted: Array) -> dict[str, Series]:
        """Each measure that is FOLLOWED, for the shapes of the latest snapshot, which is the heap's.

        If a shape has one object and its path has changed, it is matched by address, unless the mask `doubted` has it.

        `used_with_gone` also has the bytes of shapes that are no more, each at the nearest one above it that remains.
        """
        intervals: dict[str, list[Gains]] = {name: [] for name in (*FOLLOWED, "used_with_gone")}
        gone_after: Gains = summed()
        for shapes, before, after, gone in self._changes_backwards(heap, doubted):
            for name in FOLLOWED:
                intervals[name].insert(0, (shapes, after[name].astype(np.int64) - before[name]))
            intervals["used_with_gone"].insert(0, summed(intervals["used"][0], gone_after, (gone[0], -gone[1])))
            gone_after = gone
        latest = {name: self.latest.rows[name] for name in FOLLOWED} | {"used_with_gone": self.latest.rows["used"]}
        return {name: Series(latest[name], intervals[name]) for name in intervals}

    def _changes_backwards(self, heap: Heap, doubted: Array) -> Iterator[tuple[Array, Array, Array, Gains]]:
        """For each interval from the last: the shapes that changed in it, their measures before and after it, and
        what `_gone` finds before it."""
        latest, is_lone = self.latest.rows, _is_worth_matching(heap) & ~doubted
        since = latest[:0]  # the rows in which the snapshot that has been reached differs from the latest
        # The heap's shapes whose measures may have been other than now in the snapshot after that, and those measures.
        later_shapes, later_rows = np.empty(0, np.int32), latest[:0]
        for differences in reversed(self._differences):
            since = _joined(differences, since, [self.latest])
            changed = self.latest.index.find(since["key"])
            changed = changed[changed != ABSENT]
            keys = _keys_then(heap, latest, since, is_lone, changed)
            own_shapes = distinct(changed, np.flatnonzero(keys != heap.shapes.keys))
            shapes = distinct(own_shapes, later_shapes)
            before, after = _rows_of(keys[shapes], [self.latest, Measures(since)]), latest[shapes]
            after[shapes.searchsorted(later_shapes)] = later_rows
            differs = ~_are_equal(before, after)
            yield shapes[differs], before[differs], after[differs], self._gone(since, own_shapes, keys[own_shapes])
            later_shapes, later_rows = own_shapes, before[shapes.searchsorted(own_shapes)]

    def _gone(self, then: Array, changed: Array, their_keys: Array) -> Gains:
        """The bytes of earlier shapes that are no more, by the nearest shape above each that remains.

        `then` has the earlier rows that differ from the latest. The `changed` shapes had `their_keys` at that time.
        """
        remaining = KeyIndex(their_keys)
        gone = then[(then["entries"] > 0) & (remaining.find(then["key"]) == ABSENT)]
        above = KeyIndex(gone["key"]).find(gone["parent"])
        topmost = np.where(above == ABSENT, np.arange(len(gone)), above)
        while ((further := topmost[topmost]) != topmost).any():
            topmost = further
        keys = gone["parent"][topmost]
        shapes, rows = self.latest.index.find(keys), remaining.find(keys)
        shapes[rows != ABSENT] = changed[rows[rows != ABSENT]]
        return summed((shapes, gone["used"]))


def earlier_keys(before: Heap, after: Heap) -> Array:
    """The key that each shape of the later heap had in the earlier one, of the same process."""
    everything = np.arange(len(after.shapes.table))
    return _keys_then(after, measure_shapes(after), measure_shapes(before), _is_worth_matching(after), everything)


def _is_worth_matching(heap: Heap) -> Array:
    """A mask of the shapes that have one object, with much under it. A dump's roots have no addresses to go by."""
    table = heap.shapes.table
    mask: Array = (table["entries"] == 1) & (heap.shapes.total_bytes >= WORTH_A_STEADY_PATH)
    mask[mask] = heap.snapshot.address[table["first_object"][mask]] != 0
    return mask


def _keys_then(heap: Heap, now: Array, then: Array, is_lone: Array, changed: Array) -> Array:
    """The key that each shape had earlier. A lone object that had another path then takes those below it along.

    `now` has the heap's measures. `then` needs only the earlier rows that differ, and `changed` has their shapes.
    """
    keys, shapes, lone = heap.shapes.keys, changed[is_lone[changed]], then[then["entries"] == 1]
    rows = KeyIndex(lone["address"]).find(now["address"][shapes])
    found, earlier = shapes[rows != ABSENT], lone[rows[rows != ABSENT]]
    is_same = earlier["type"] == now["type"][found]
    if (earlier["key"] == keys[found])[is_same].all():
        return keys
    given = keys * is_lone
    given[shapes] = 0
    given[found[is_same]] = earlier["key"][is_same]
    return kernels.derive_keys(heap.shapes.table, given)


def _rows_of(keys: Array, layers: Sequence[Measures]) -> Array:
    """Where several layers have a key, the last one's row stands. Where none has, it gets zeroes."""
    found = np.zeros(len(keys), MEASURES)
    found["key"] = keys
    for layer in layers:
        rows = layer.index.find(keys)
        found[rows != ABSENT] = layer.rows[rows[rows != ABSENT]]
    return found


def _joined(earlier: Array, later: Array, end: Sequence[Measures]) -> Array:
    """The differences over two spans in a row, after which the measures are those of the layers in `end`.

    What came and went within them is dropped, or a heap whose paths keep changing would leave ever more rows.
    """
    rows = np.concatenate([earlier, later[KeyIndex(earlier["key"]).find(later["key"]) == ABSENT]])
    return np.asarray(rows[~_are_equal(rows, _rows_of(rows["key"], end))])


def _are_equal(these: Array, those: Array) -> Array:
    return kernels.equal_rows(these, those, np.arange(len(these), dtype=np.int32))
