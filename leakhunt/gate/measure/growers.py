"""Growers: the containers that earlier checks have seen to grow, be they a leak's holder or harmless.

Snapshots take seconds. So what they show is kept, and later checks need them only for growth of another cause.
"""

import gc
import sys
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from leakhunt.gate.measure.containers import Container
from leakhunt.gate.measure.counters import Counters
from leakhunt.gate.measure.lines import Gauge
from leakhunt.gate.results import Leak
from leakhunt.heap.stacks import Act

# getrefcount() also counts its argument.
HELD_ONLY_HERE = 2
# A reference count cannot show that a container in a cycle has been dropped. So a harmless grower is forgotten once
# this many checks have not added to it. If it grows again, one survey finds it again.
MOST_IDLE_CHECKS = 50


class Gain(NamedTuple):
    """What a holder gains in one run."""

    entries: float
    bytes: float  # their weight


@dataclass(eq=False)
class Grower:
    """A leak's holder, or a harmless one: a bounded cache that is filling, or a tool's record."""

    holders: list[Container]
    side_tables: list[Container] = field(default_factory=list)  # other containers of the same objects
    owner: object = None  # if it is set, the holders are its lists, which it replaces as it sweeps them
    leak: Leak | None = None
    subject: str = ""  # the check that found the leak
    gain: Gain | None = None  # what a run of that check added; None if it added too seldom to be weighed
    is_line_confirmed: bool = False  # a second check has seen the same line add to it
    # Whether it got longer lately: a leak's holder in the latest window, a harmless one since the last check began.
    is_rising: bool = True
    idle_checks: int = 0  # since it last got longer

    @property
    def containers(self) -> list[Container]:
        return self.holders + self.side_tables

    def size_of_leak(self, gain: Gain) -> int:
        """In bytes per run. Baselines have the figure of snapshots, which differs a little from the weight."""
        assert self.leak
        difference = (self.leak.bytes_per_run - self.gain.bytes) / self.gain.entries if self.gain else 0
        return round(max(gain.bytes + difference * gain.entries, gain.bytes / 2))

    def note_window(self, has_risen: bool) -> None:
        """A harmless grower may rise only now and then, so it counts as rising until a whole check leaves it still."""
        if has_risen:
            self.is_rising, self.idle_checks = True, 0
        elif self.leak:
            self.is_rising = False

    def refreshed(self) -> "Grower":
        """Looks up the owner's lists again, if it has an owner."""
        if self.owner is not None:
            self.holders = [Container(each) for each in gc.get_referents(self.owner) if type(each) is list]
        return self

    @property
    def gauge(self) -> Gauge:
        first, *others = self.holders
        return Gauge(self.length if others else first.length, Act.ADDED, first.newest)

    def length(self) -> int:
        return sum(map(Container.length, self.holders))


@dataclass
class Growers:
    all: list[Grower] = field(default_factory=list)
    # What one run adds beyond the weight of its entries, in blocks and bytes, where snapshots found no other growth.
    unseen: dict[Hashable, tuple[float, float]] = field(default_factory=dict)

    @property
    def is_any_rising(self) -> bool:
        return any(each.is_rising for each in self.all)

    def add(self, grower: Grower) -> None:
        """A leak takes the place of any other grower that has one of its holders."""
        addresses = {id(each.obj) for each in grower.refreshed().holders}
        others = [each for each in self.all if addresses.isdisjoint(id(holder.obj) for holder in each.holders)]
        if grower.leak or len(others) == len(self.all):
            self.all = [*others, grower]

    def learn(self, windows: list["Window"]) -> None:
        """Notes how much the growers' entries take beyond their weight, such as buffers that C code keeps for them.

        The windows are single runs of code that snapshots have shown to keep nothing else. The least rest counts.
        """
        if (pattern := windows[0].pattern) and all(each.pattern == pattern for each in windows):
            blocks, size = self.unseen.get(pattern, (0, 0))
            rests = [each.rest for each in windows]
            self.unseen[pattern] = blocks + min(r.blocks for r in rests), size + min(r.allocated for r in rests)

    def is_a_leak_unweighed(self, weighed: Collection[Grower]) -> bool:
        """Whether a leak's holder has just got longer, and it takes another run to know if it does so again."""
        return any(each.leak and each.is_rising and each not in weighed for each in self.all)

    def forget_dropped(self) -> None:
        """Lets go of the containers that only this has, since it must not keep alive what the code has dropped."""
        for grower in self.all:
            if grower.idle_checks and not grower.leak:
                grower.is_rising = False
            grower.idle_checks += 1
            for containers in (grower.holders, grower.side_tables):
                containers[:] = [each for each in containers if sys.getrefcount(each.obj) > HELD_ONLY_HERE]
        self.all = [
            each for each in self.all if each.refreshed().holders and (each.leak or each.idle_checks < MOST_IDLE_CHECKS)
        ]


@dataclass(frozen=True)
class Window:
    """What some runs in a row have added."""

    runs: int
    rest: Counters  # what the known growers do not explain
    gains: dict[Grower, Gain]  # of each leak's holder that got longer
    pattern: Hashable = None  # equal where the same growers gained entries of the same makeup
