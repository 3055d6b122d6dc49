"""Judges sampled lengths by their floors: the least in each window. Noise and batches leave the floor flat."""

from dataclasses import dataclass, replace

import numpy as np

from leakhunt.diagnose.growth.trend import Context, Timeline, noise_of, peers_among
from leakhunt.diagnose.standing import Standing
from leakhunt.heap.arrays import distinct
from leakhunt.heap.snapshot import Array

# Many windows show steps, and how straight the growth is. Few show the floor under a slow wave or a batch.
MANY_WINDOWS, FEW_WINDOWS = 25, 10


@dataclass(frozen=True)
class Floors:
    """Each array has an entry for each column that was judged."""

    standing: Array
    rate: Array  # items per second
    rises: Array  # how many windows had a higher floor than the one before
    windows: int


def judge_floors(times: Array, lengths: Array, context: Context, item_sizes: Array | float = 1) -> Floors:
    """`lengths` has a row for each of `times`, and a column for each holder that moved."""
    context = replace(context, rivals=2 * max(context.rivals, lengths.shape[1]))
    timeline, floors = windows(times, lengths, MANY_WINDOWS)
    steps = np.diff(floors, axis=0)
    has_fallen = (steps < 0).any(axis=0)
    only_grew = (np.diff(lengths, axis=0) >= 0).all(axis=0)
    # A floor that fell is its own peer, so it gets no allowance for small falls.
    sizes, floor_sizes = lengths * item_sizes, floors * item_sizes
    peers = np.where(only_grew, *(peers_among(each, noise_of(each)) for each in (sizes, floor_sizes)))
    fine = timeline.standing(floors, replace(context, peers=peers))
    # Over so few windows, a floor that never falls is no rarity.
    slow_timeline, slow_floors = windows(times, lengths, FEW_WINDOWS)
    coarse = slow_timeline.standing(slow_floors, replace(context, peers=2**FEW_WINDOWS))
    is_coarse = (coarse > fine) & (fine != Standing.LEVELLING) & has_fallen
    rate = np.where(is_coarse, _slope(slow_timeline, slow_floors), _slope(timeline, floors))
    return Floors(np.where(is_coarse, coarse, fine), rate, (steps > 0).sum(axis=0), len(steps))


def windows(times: Array, values: Array, count: int) -> tuple[Timeline, Array]:
    """Cuts the time into equal windows, and gives the least value in each that has a sample."""
    starts = distinct(np.searchsorted(times, np.linspace(times[0], times[-1], count, endpoint=False)))
    return Timeline(times[starts]), np.minimum.reduceat(values, starts, axis=0)


def _slope(timeline: Timeline, floors: Array) -> Array:
    """After a warm-up, only the later half tells what is to come."""
    later, rest = timeline.later_half(floors)
    whole, lately = timeline.rate(floors), later.rate(rest)
    # Slowing the fastest step would understate bursts, which are all fast.
    mean = (floors[-1] - floors[0]) / max(timeline.span, 1e-9)
    return np.asarray(np.where((lately > 0) & (lately < whole / 3), lately, np.where(whole > mean / 2, mean, whole)))
