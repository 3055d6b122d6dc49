"""A number for each shape in each snapshot. Most shapes never change, so only the changes are stored."""

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

import numpy as np

from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.shapes import Shapes
from leakhunt.heap.snapshot import Array

# Judging a shape's trend takes about 200 bytes for each snapshot, so this many at a time take 10 MB at the most.
SHAPES_AT_A_TIME = 1024

Gains = tuple[Array, Array]  # some shapes, each once, and what each gained in one interval


class Series:
    """It is indexed like an array with a row for each snapshot and a column for each shape of the latest.

    For example, `series[:, shape]` is one shape's course, and `series[0]` has every shape in the first snapshot.
    """

    def __init__(self, latest: Array, intervals: Sequence[Gains]) -> None:
        self._latest = latest
        self._intervals = [(shapes[gains != 0], gains[gains != 0]) for shapes, gains in intervals]

    def __len__(self) -> int:
        return len(self._intervals) + 1

    def __getitem__(self, index: int | tuple[int | slice, int | Sequence[int] | Array]) -> Array:
        if not isinstance(index, tuple):
            row = self._latest.astype(np.int64)
            for shapes, gains in self._intervals[range(len(self))[index] :]:
                row[shapes] -= gains
            return row
        shapes = np.asarray(index[1], np.int64)
        places, sums = self._changes
        wanted = np.add.outer(np.arange(len(self))[index[0]], shapes * len(self))
        gained_since = sums[places.searchsorted((shapes + 1) * len(self))] - sums[places.searchsorted(wanted)]
        values: Array = self._latest[shapes] - gained_since
        return values

    @cached_property
    def _changes(self) -> tuple[Array, Array]:
        """Each change's place, in order of shape and then of interval; and the sum of all the gains before each."""
        nothing = np.empty(0, np.int64)
        places = [shapes.astype(np.int64) * len(self) + number for number, (shapes, _) in enumerate(self._intervals)]
        order = np.argsort(joined := np.concatenate([nothing, *places]), kind="stable")
        all_gains = np.concatenate([nothing, *(gains for _, gains in self._intervals)])
        return joined[order], np.append(0, np.cumsum(all_gains[order]))

    @cached_property
    def moved(self) -> Array:
        """The shapes that changed at all, in order."""
        shapes = self._changes[0] // len(self)
        return np.asarray(shapes[np.diff(shapes, prepend=-1) != 0])

    @cached_property
    def risen(self) -> Array:
        """The shapes that ended higher than they began, in order."""
        return np.asarray(self.moved[self[-1, self.moved] > self[0, self.moved]])

    def swings(self) -> Array:
        """For each shape, its highest value less its lowest."""
        swings = np.zeros(len(self._latest), np.int64)
        for shapes in in_batches(self.moved):
            swings[shapes] = np.ptp(self[:, shapes], axis=0)
        return swings

    def only(self, mask: Array) -> "Series":
        """With zeroes for the shapes that the mask does not have."""
        return Series(self._latest * mask, [(shapes, gains * mask[shapes]) for shapes, gains in self._intervals])

    def sums(self) -> Array:
        """Over all shapes, for each snapshot."""
        so_far = np.cumsum([0, *(gains.sum() for _, gains in self._intervals)])
        return np.asarray(so_far + (self._latest.sum() - so_far[-1]))

    def totals(self, tree: Shapes) -> "Series":
        """With each shape's value added to those of all the shapes above it."""
        return Series(tree.totals(self._latest), [tree.totals_of_few(*each) for each in self._intervals])


def summed(*parts: Gains) -> Gains:
    """The parts may have a shape any number of times."""
    nothing = np.empty(0, np.int64)
    shapes, amounts = map(np.concatenate, zip((nothing, nothing), *parts, strict=True))
    shapes, which = np.unique(shapes, return_inverse=True)
    return shapes, kernels.count_and_sum(which, amounts, len(shapes))[1]


def in_batches(shapes: Array) -> Iterator[Array]:
    return (shapes[start : start + SHAPES_AT_A_TIME] for start in range(0, len(shapes), SHAPES_AT_A_TIME))


def passing(test: Callable[[Array], Array], shapes: Array) -> Array:
    """Those of the shapes that pass a test, which is given a batch at a time and returns a mask of it."""
    return np.concatenate([shapes[:0], *(batch[test(batch)] for batch in in_batches(shapes))])
