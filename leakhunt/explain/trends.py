"""How holders changed during a hunt, and what the diagnosis makes of each change. These are the page's charts."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np

from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.floors import windows
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.search import find_filling, size_when_full
from leakhunt.diagnose.standing import Standing
from leakhunt.diagnose.verdict import ENOUGH_SNAPSHOTS
from leakhunt.explain.tree import path_of_shape
from leakhunt.heap.snapshot import ROOT, Array

# A holder that moved by less than this share of the largest move would be a flat line in the chart.
WORTH_FOLLOWING = 0.02
# A holder gives way to its parts if they have this share of its change.
NEARLY_ALL = 0.8
# A few objects, such as running frames, come and go anywhere. More are the items of a holder.
A_FEW = 10
# About one for every two pixels of a chart of lengths.
POINT_LIMIT = 240

Course = Literal["found", "bounded", "levelled off", "growing", "in doubt", "rose", "no trend", "not judged"]
COURSES: dict[Standing, Course] = {
    Standing.FLAT: "no trend",
    Standing.LEVELLING: "levelled off",
    Standing.RISING: "rose",
    Standing.DOUBTFUL: "in doubt",
    Standing.GROWING: "growing",
    Standing.PLAIN: "growing",
}


class Judgement(NamedTuple):
    course: Course
    finding: Finding | None = None  # if it is "found"
    bounded: int = ROOT  # the shape that fills up, if it is "bounded": its own, or that of a part of it


class Trend(NamedTuple):
    shape: int
    path: str
    seconds: list[float]  # since the first snapshot
    values: list[int]  # bytes or items, at each of those times
    judgement: Judgement


def size_trends(history: History, findings: Sequence[Finding], limit: int) -> list[Trend]:
    """The holders whose size changed most, with their bytes in each snapshot. None is inside another."""
    judge, parents = _Judge(history, findings), history.heap.shapes.parent
    swing, multiplies = judge.sizes.swings(), history.by_shape()["entries"].swings() > A_FEW
    moving = np.flatnonzero(swing > WORTH_FOLLOWING * swing.max())
    moving = moving[moving != ROOT]
    found, waiting = [], moving[parents[moving] == ROOT].tolist()
    while waiting:
        shape = waiting.pop()
        below = moving[parents[moving] == shape]
        parts = below[~multiplies[below]]
        if not multiplies[shape] and swing[parts].sum() >= NEARLY_ALL * swing[shape]:
            waiting += parts.tolist()
        else:
            found.append(shape)
    times = np.array([census.process.uptime for census in history.censuses])
    found.sort(key=lambda shape: -swing[shape])
    return [judge.trend(shape, times, judge.sizes[:, shape]) for shape in found[:limit]]


def length_trends(history: History, findings: Sequence[Finding], limit: int) -> list[Trend]:
    """The sampled containers in which most bytes came and went, each with its least length in each short window."""
    judge, sampled = _Judge(history, findings), history.lengths

    def bytes_moved(shape: int) -> float:
        return float(np.ptp(sampled[shape].least) * judge.sizes[:, shape].max() / max(sampled[shape].least.max(), 1))

    # A few items may be a leak if each is large.
    shapes = [shape for shape, each in sampled.items() if np.ptp(each.least) > A_FEW or judge.finding_in(shape)]
    trends = []
    for shape in sorted(shapes, key=lambda shape: (not judge.finding_in(shape), -bytes_moved(shape)))[:limit]:
        timeline, floors = windows(sampled[shape].times, sampled[shape].least, POINT_LIMIT)
        trends.append(judge.trend(shape, sampled[shape].times[0] + timeline.times, floors))
    return trends


class _Judge:
    """Applies the rules of the verdict to any one holder, so that a chart never says otherwise than the verdict."""

    def __init__(self, history: History, findings: Sequence[Finding]) -> None:
        self.history, self.shapes = history, history.heap.shapes
        self.sizes = history.total_with_gone
        self._found = [(shape, each) for each in findings if (shape := self.shapes.with_key(each.shape_key))]

    def trend(self, shape: int, uptimes: Array, values: Array) -> Trend:
        seconds = (uptimes - self.history.censuses[0].process.uptime).round(3).tolist()
        return Trend(shape, path_of_shape(self.history.heap, shape), seconds, values.tolist(), self._judgement(shape))

    def finding_in(self, shape: int) -> Finding | None:
        return next((finding for end, finding in self._found if shape in self.shapes.lineage(end)), None)

    def _judgement(self, shape: int) -> Judgement:
        if finding := self.finding_in(shape):
            return Judgement("found", finding)
        if len(self.history.censuses) < ENOUGH_SNAPSHOTS:
            return Judgement("not judged")
        if size_when_full(self.history, part := self._filling_part(shape)) is not None:
            return Judgement("bounded", bounded=part)
        history, sizes = self.history, self.sizes[:, shape]
        sampled = history.lengths.get(shape)
        standing = sampled.standing if sampled else Standing(int(history.timeline.standing(sizes, history.context)))
        # A rise of one or two steps is too short for the verdict to call levelled off, but the chart shows it so.
        later = history.timeline.later_half(sizes)[1]
        has_stopped = sizes[0] < sizes[-1] == sizes.max() == later.min()
        return Judgement("levelled off" if has_stopped and standing < Standing.DOUBTFUL else COURSES[standing])

    def _filling_part(self, shape: int) -> int:
        """The bounded container inside it that has nearly all its growth, or else the shape itself."""
        gains = self.sizes[-1] - self.sizes[0]
        parts = [
            each.holder
            for each in find_filling(self.history)
            if shape in self.shapes.lineage(each.holder) and gains[each.holder] >= NEARLY_ALL * gains[shape]
        ]
        return parts[0] if parts else shape
