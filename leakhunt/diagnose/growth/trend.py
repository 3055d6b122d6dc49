"""Tells growth from noise, from a single jump, from a cache that levels off and from a batch that empties.

Growth is significant if a random walk would seldom rise so far and so straight, or if it rose several times and never
fell. A size at steady state wanders less than a random walk does, so the first test errs on the safe side.
benchmarks/verdicts.py simulates the error rates that these thresholds give.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakhunt.diagnose.standing import Standing
from leakhunt.heap.snapshot import Array

# The chance that noise passes for growth in one hunt, shared between all the holders that move. This is for the worst
# case, in which all of them are random walks.
FALSE_LEAKS = 0.005
# A hunt looks about this often before its end, and each look is another chance for noise to pass.
LOOKS = 10
# Below this chance, again for all holders together, a rise is in doubt rather than dismissed.
DOUBT = 0.05
# Below this chance for one holder, a rise is worth watching to the end of the hunt.
WORTH_WATCHING = 0.03
# One rise is a jump, and two are two things that were loaded late.
FEWEST_RISES = 3
# Where nothing else wavers, falls of this share of the rises are work in flight.
SMALL_FALLS = 0.1
# These are of the later half's rate over the earlier half's. A cache whose time constant is 40% of the hunt gives the
# first, and one whose constant is the whole hunt gives the second.
LEVELLED_OFF, SLOWING = 0.3, 0.6
# To end a hunt early, that ratio must be over this by two and a half standard errors. Only a table of keys can fill up
# as its keys run out, so a sequence needs less.
EVEN_IF_KEYED, EVEN_OTHERWISE, ERRORS = 0.75, 0.5, 2.5
# With fewer intervals, the scatter that a standard error rests on is itself unknown.
FEWEST_FOR_AN_ERROR = 4
# An interval with less than this share of the mean rate is quiet.
QUIET = 0.25
# Bursts so rare that the last third of a hunt is quiet cannot be told from loads that are over. A floor shows a rise
# late, so that third looks a little shorter.
LONG_QUIET = 0.28
ANGLES = (np.arange(24) + 0.5) * np.pi / 48


@dataclass(frozen=True)
class Context:
    """What else is known about the series that are being judged."""

    rivals: int = 1  # how many holders moved, and so had a chance to look like growth
    peers: Array | int = 0  # for each, how many holders moved about as much and as often, but both ways
    is_keyed: Array | bool = True  # False for a list or a buffer
    later_work: float = 1.0  # the process's work in the later half, over that in the earlier
    resolution: float = 0.0  # the smallest step that a series can take


NOTHING_ELSE = Context()


class Timeline:
    """Instants, in seconds or in runs. A series has a row for each of them, and may have many columns."""

    def __init__(self, times: list[float] | Array) -> None:
        self.intervals = np.maximum(np.diff(times), 1e-9)
        self.times = np.append(0, np.cumsum(self.intervals))
        self.span = float(self.times[-1])

    def rate(self, series: Array) -> Array:
        """The mean growth per second, which one jump does not change."""
        if not len(self.intervals):
            return np.zeros(series.shape[1:])
        return np.asarray(self._steps(_columns(series)).sum(axis=0).reshape(series.shape[1:]) / self.span)

    def grows(self, series: Array, at_least: float = 0, context: Context = NOTHING_ELSE) -> Array:
        is_enough = self.rate(series) * self.span >= at_least
        return np.asarray((self.standing(series, context) >= Standing.GROWING) & is_enough)

    def standing(self, series: Array, context: Context = NOTHING_ELSE) -> Array:
        columns = _columns(series)
        standing = np.zeros(columns.shape[1], np.int8)
        if len(risen := np.flatnonzero(columns[-1] > columns[0])):
            peers, is_keyed = (
                np.broadcast_to(each, standing.shape)[risen] for each in (context.peers, context.is_keyed)
            )
            chosen = Context(context.rivals, peers, is_keyed, context.later_work, context.resolution)
            standing[risen] = self._standing(columns[:, risen].astype(float), chosen)
        return standing.reshape(series.shape[1:])

    def later_half(self, series: Array) -> tuple["Timeline", Array]:
        middle = int(np.abs(self.times - self.span / 2).argmin())
        return Timeline(self.times[middle:]), series[middle:]

    def describe(self, series: Array) -> str:
        if not len(self.intervals):
            return "large, but one snapshot cannot show growth"
        return f"grew in {(np.diff(series) > 0).sum()} of {len(self.intervals)} intervals"

    def _standing(self, columns: Array, context: Context) -> Array:
        count, steps = len(self.intervals), np.diff(columns, axis=0)
        rises, fallen = (steps > 0).sum(axis=0), -steps.clip(max=0).sum(axis=0)
        chance = self._chance(columns, context.resolution)
        has_rises = rises >= min(FEWEST_RISES, count)
        never_fell = np.where(
            context.peers == 0,
            fallen <= SMALL_FALLS * steps.clip(min=0).sum(axis=0),
            (fallen == 0) & (context.peers * 0.5**rises <= FALSE_LEAKS),
        )
        is_significant = has_rises & (never_fell | (chance * context.rivals <= FALSE_LEAKS))

        pace, error = self._pace(columns, context.later_work)
        quiet_for, longest_before = self._quiet_times(columns)
        has_stopped = quiet_for > 2 * longest_before + self.span / 10
        has_levelled = (pace < LEVELLED_OFF) & ((pace + error < SLOWING) | (pace <= 0)) | has_stopped
        is_slowing = context.is_keyed & (pace < SLOWING) & (pace + 2 * error < 1) | (pace < LEVELLED_OFF)
        is_slowing |= quiet_for > LONG_QUIET * self.span
        is_even = np.where(
            context.is_keyed,
            (pace - ERRORS * error >= EVEN_IF_KEYED) & (pace + 2 * error >= 0.95),
            pace - ERRORS * error >= EVEN_OTHERWISE,
        )
        is_sure = (count >= FEWEST_FOR_AN_ERROR) & (chance * context.rivals * LOOKS <= FALSE_LEAKS)
        in_doubt = (rises >= 2) & (never_fell | (chance * context.rivals <= DOUBT))
        # What comes in the first quarter and then no more is a warm-up. A later jump may be the first of several.
        has_jumped = (fallen == 0) & (columns[-1] > columns[self.times.searchsorted(self.span / 4)])
        cases = [
            (has_levelled & is_significant, Standing.LEVELLING),
            (has_levelled, np.where(has_jumped, Standing.RISING, Standing.FLAT)),
            (is_significant & is_sure & is_even, Standing.PLAIN),
            (is_significant & ~is_slowing, Standing.GROWING),
            (in_doubt, Standing.DOUBTFUL),
            (has_jumped | (chance <= WORTH_WATCHING), Standing.RISING),
        ]
        conditions, results = zip(*cases, strict=True)
        standing: Array = np.select(conditions, results, Standing.FLAT)
        later, rest = self.later_half(columns)
        if (
            len(later.intervals) >= FEWEST_FOR_AN_ERROR
            and (slowed := is_significant & (has_levelled | is_slowing)).any()
        ):
            # A leak can go on evenly in a holder that warmed up first.
            after = later.standing(rest, Context(context.rivals, context.peers, resolution=context.resolution))
            standing[slowed & (after == Standing.PLAIN)] = Standing.GROWING
        return standing

    def _steps(self, columns: Array) -> Array:
        """What each interval added, with the fastest slowed to the next fastest. That is where a table was resized."""
        rates = np.diff(columns, axis=0) / self.intervals[:, None]
        if len(rates) > 2:
            rates = np.minimum(rates, np.partition(rates, -2, axis=0)[-2].clip(min=0))
        return np.asarray(rates * self.intervals[:, None])

    def _pace(self, columns: Array, later_work: float) -> tuple[Array, Array]:
        """The later half's rate over the earlier half's, and the standard error of that."""
        steps, intervals = self._steps(columns), self.intervals[:, None]
        in_later = ((self.times[1:, None] - self.span / 2) / intervals).clip(0, 1)
        earlier, later = (steps * (1 - in_later)).sum(axis=0), (steps * in_later).sum(axis=0)
        expected = (earlier * (1 - in_later) + later * in_later) * intervals / (self.span / 2)
        variance = ((steps - expected) ** 2 / intervals).sum(axis=0) / max(len(steps) - 2, 1)
        # A leak slows down when the load does. But a warm-up is work too, so a fall in work explains only so much.
        scale = np.maximum(earlier, 1e-9 + 0.1 * np.abs(later)) * min(max(later_work, 1 / 3), 1)
        return later / scale, np.sqrt(variance * self.span) / scale

    def _quiet_times(self, columns: Array) -> tuple[Array, Array]:
        """For how long it has been quiet at the end, and the longest that it ever was before."""
        steps = self._steps(columns)
        is_quiet = steps <= QUIET * steps.sum(axis=0) * self.intervals[:, None] / self.span
        last_busy = np.maximum.accumulate(np.where(is_quiet, 0, self.times[1:, None]), axis=0)
        quiet_for = self.times[1:, None] - last_busy
        longest_before = np.where(last_busy < last_busy[-1], quiet_for, 0).max(axis=0)
        return quiet_for[-1], longest_before

    def _chance(self, columns: Array, resolution: float) -> Array:
        """How often a random walk gains as much, measured against its scatter about a straight line.

        Its gain is normal, and its scatter is an independent, weighted sum of squared normals. Craig's formula for the
        normal tail turns the chance into an integral over angles.
        """
        residuals, weights = self._scatter_of_a_walk
        scatter = ((residuals @ columns) ** 2).sum(axis=0) + len(columns) * resolution**2 / 12
        ratio = (columns[-1] - columns[0]) ** 2 / np.maximum(scatter, 1e-9)
        terms = np.log1p(ratio[:, None, None] * weights / np.sin(ANGLES)[:, None] ** 2).sum(axis=2)
        return np.asarray(np.exp(-terms / 2).mean(axis=1) / 2)

    @cached_property
    def _scatter_of_a_walk(self) -> tuple[Array, Array]:
        """The matrix that leaves a series's residuals, and the variances of a walk's along their own axes."""
        times = self.times / self.span
        line = np.column_stack([np.ones(len(times)), times])
        residuals = np.eye(len(times)) - line @ np.linalg.pinv(line)
        return residuals, np.linalg.eigvalsh(residuals @ np.minimum.outer(times, times) @ residuals)[2:].clip(min=0)


def _columns(series: Array) -> Array:
    return series.reshape(len(series), -1)


def peers_among(sizes: Array, noise: Array) -> Array:
    """For each column, how many others went both ways, in at most twice as many steps of at least half the size.

    They show how often chance moves a holder so. `noise` is what `noise_of` makes of the others.
    """
    (moves, typical), (their_moves, their_typical) = _moves(sizes), noise
    return np.asarray(((their_moves <= 2 * moves[:, None]) & (2 * their_typical >= typical[:, None])).sum(axis=1))


def noise_of(sizes: Array) -> Array:
    """Two rows: how often each column changed, or infinity unless it went both ways; and by how much on average."""
    steps, (moves, typical) = np.diff(sizes, axis=0), _moves(sizes)
    return np.array([np.where((steps < 0).any(axis=0) & (steps > 0).any(axis=0), moves, np.inf), typical])


def _moves(sizes: Array) -> tuple[Array, Array]:
    """How often each column changed, and by how much on average."""
    steps = np.abs(np.diff(sizes, axis=0))
    moves = np.count_nonzero(steps, axis=0)
    return moves, steps.sum(axis=0) / np.maximum(moves, 1)
