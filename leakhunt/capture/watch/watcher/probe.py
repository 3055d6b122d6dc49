"""A probe says where the watchpoints of one window go, and makes sense of their hits."""

import random
from collections.abc import Iterator
from typing import Protocol

from leakhunt.capture.arch import processor
from leakhunt.capture.linux.perf import Point
from leakhunt.capture.watch.watcher.protocol import Catch

# New places for watchpoints, by their numbers. They hold only for the thread that had the hit.
Moves = dict[int, Point]


class Probe(Protocol):
    points: list[Point]
    seconds: float  # how long its window should be, at most

    def begin(self) -> None:
        """The watchpoints have just been switched on."""

    def note_hit(self, thread: int, number: int, registers: processor.Registers) -> Moves | None:
        """Takes the number of the point. The thread waits meanwhile."""

    def mark(self) -> None:
        """Marks the items. The watchpoints are still on, so no thread can take over an item's memory unseen."""

    def catches(self) -> Iterator[Catch]:
        """The window has closed, so this may take its time."""


def log_uniform(low: float, high: float) -> float:
    """For a choice whose right scale is unknown: from 1 to 10 is as likely as from 10 to 100."""
    return float(low * (high / low) ** random.random())
