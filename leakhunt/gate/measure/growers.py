"""Containers that are known to grow, and the part of the counters' rise that their new entries explain.

Snapshots take seconds. So what they show is kept, and later checks need them only for growth of another cause.
"""

import gc
import sys
from collections import deque
from collections.abc import Collection, Hashable, Iterable
from contextvars import Context
from dataclasses import dataclass, field
from functools import _lru_cache_wrapper as LruCache
from itertools import chain, islice
from typing import Any, NamedTuple

from leakhunt.diagnose.finding import HARMLESS_WHEN_FULL
from leakhunt.gate.measure.counters import Counters
from leakhunt.gate.measure.lines import Gauge
from leakhunt.gate.measure.weights import size_of, weigh
from leakhunt.gate.results import Leak
from leakhunt.heap.stacks import Act

ORDERED = (list, dict, deque)
CONTAINERS = (*ORDERED, set, bytearray, Context, LruCache)
# The buffers that C code keeps for an entry, and a container's own when it is resized, are known only to this share.
SLACK = 0.25
# In bytes: what a container has for each entry, at the least.
REFERENCE_SIZE = 8
# getrefcount() also counts its argument.
HELD_ONLY_HERE = 2
# A count cannot show that a container in a cycle has been dropped, so a harmless one is let go after this long a rest.
MOST_IDLE_CHECKS = 50


class Container:
    """A live container. It is read by its built-in type's own methods, so that no code of a subclass runs."""

    def __init__(self, obj: Any) -> None:
        self.obj = obj
        self._base: Any = next(each for each in CONTAINERS if issubclass(type(obj), each))

    @staticmethod
    def can_be(obj: object) -> bool:
        return issubclass(type(obj), CONTAINERS)

    def length(self) -> int:
        return int(self.obj.cache_info().currsize if self._base is LruCache else self._base.__len__(self.obj))

    @property
    def limit(self) -> int | None:
        """The most entries that the interpreter lets it have."""
        if self._base is LruCache:
            return self.obj.cache_info().maxsize  # type: ignore[no-any-return]
        return self.obj.maxlen if self._base is deque else None

    def newest(self, count: int) -> list[int]:
        """The addresses of its last items or keys. A set has no order, and so none."""
        return list(map(id, islice(self._base.__reversed__(self.obj), count))) if self._base in ORDERED else []

    def mark(self) -> set[int]:
        """What `entries_since` needs to know of the present. A list or a dict has its new entries at the end."""
        return set() if self._base in (list, dict) else set(map(id, self._parts()))

    def entries_since(self, mark: set[int], gained: int) -> Iterable[object]:
        if self._base is list:
            return islice(list.__reversed__(self.obj), gained)
        if self._base is dict:
            return chain.from_iterable(islice(reversed(dict.items(self.obj)), gained))
        return (each for each in self._parts() if id(each) not in mark)

    def _parts(self) -> Iterable[object]:
        """The collector is shown only the root of the tree in which a context has its variables."""
        return chain.from_iterable(self.obj.items()) if self._base is Context else gc.get_referents(self.obj)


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
    gain: Gain | None = None  # in that check, unless it was too rare to be weighed
    is_line_confirmed: bool = False  # a second check has seen the same line add to it
    is_rising: bool = True  # for a leak, in the latest window; otherwise at any time since the last check began
    idle_checks: int = 0  # since it last got longer

    @property
    def containers(self) -> list[Container]:
        return self.holders + self.side_tables

    def size_of_leak(self, gain: Gain) -> int:
        """In bytes per run. Baselines have the figure of snapshots, which differs a little from the weight."""
        assert self.leak
        difference = (self.leak.bytes_per_run - self.gain.bytes) / self.gain.entries if self.gain else 0
        return round(max(gain.bytes + difference * gain.entries, gain.bytes / 2))

    def refreshed(self) -> "Grower":
        if self.owner is not None:
            self.holders = [Container(each) for each in gc.get_referents(self.owner) if type(each) is list]
        return self

    @property
    def gauge(self) -> Gauge:
        return Gauge(self.length, Act.ADDED, self.holders[0].newest)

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
        """From single runs of code that snapshots have shown to keep nothing else. The least that they left counts."""
        if (pattern := windows[0].pattern) and all(each.pattern == pattern for each in windows):
            blocks, size = self.unseen.get(pattern, (0, 0))
            rests = [each.rest for each in windows]
            self.unseen[pattern] = blocks + min(r.blocks for r in rests), size + min(r.allocated for r in rests)

    def is_a_leak_unweighed(self, weighed: Collection[Grower]) -> bool:
        """Whether a leak's holder has just got longer, and it takes another run to know if it does so again."""
        return any(each.leak and each.is_rising and each not in weighed for each in self.all)

    def forget_dropped(self) -> None:
        """What the checked code has let go of must not stay alive for the sake of this."""
        for grower in self.all:
            grower.is_rising &= bool(grower.leak) or not grower.idle_checks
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


class Tally:
    """Notes the growers' lengths before some runs, and explains what the counters say after them."""

    def __init__(self, growers: Growers, is_first: bool) -> None:
        """What the first window of a check adds to a leak's holder may be added only once."""
        self._growers, self._is_first = growers, is_first
        self._lengths = {each: each.length() for grower in growers.all for each in grower.refreshed().containers}
        # These take longer, so a grower's entries are weighed only from the second window in which it rises.
        self._marks = {
            each: (each.mark(), size_of(each.obj))
            for grower in growers.all
            if grower.is_rising
            for each in grower.containers
        }

    def window(self, runs: int, added: Counters) -> Window:
        gains = {each: gain for each, length in self._lengths.items() if (gain := each.length() - length) > 0}
        weighed, of_leaks = [], {}
        for grower in self._growers.all:
            was_rising, has_risen = grower.is_rising, not gains.keys().isdisjoint(grower.holders)
            grower.is_rising = has_risen or (was_rising and not grower.leak)
            grower.idle_checks = 0 if has_risen else grower.idle_checks
            risen = [each for each in grower.containers if each in gains] if was_rising and has_risen else []
            if risen and grower.leak and not self._is_first:
                entries = sum(gains.get(each, 0) for each in grower.holders)
                of_leaks[grower] = Gain(entries / runs, self._bytes_gained(risen, gains) / runs)
            if risen and (grower.leak or self._stays_small(risen, gains)):
                weighed += risen
        if not weighed:
            return Window(runs, added, of_leaks)
        weighed = list({id(each.obj): each for each in weighed}.values())
        weight = weigh(self._entries(weighed, gains))
        counts = [*weight.makeup.items(), *((id(each.obj), gains[each]) for each in weighed)]
        pattern = frozenset((what, count / runs) for what, count in counts)
        unseen_blocks, unseen_bytes = self._growers.unseen.get(pattern, (0, 0))
        explained = weight.bytes + unseen_bytes * runs
        resized = sum(size_of(each.obj) - self._marks[each][1] for each in weighed)
        rest = round(added.allocated - resized - explained)
        # A container that is resized may move between pymalloc and malloc, so their bytes are taken together.
        rest = 0 if abs(rest) <= weight.rounding + SLACK * (abs(unseen_bytes) * runs + abs(resized)) else rest
        blocks = round(added.blocks - weight.blocks - unseen_blocks * runs)
        mapped = max(added.mapped - round(explained + resized), 0)
        return Window(runs, Counters(blocks, 0, rest, mapped), of_leaks, pattern)

    def _bytes_gained(self, containers: list[Container], gains: dict[Container, int]) -> int:
        references = sum(gains[each] for each in containers)
        return weigh(self._entries(containers, gains)).bytes + REFERENCE_SIZE * references

    def _stays_small(self, containers: list[Container], gains: dict[Container, int]) -> bool:
        limit = containers[0].limit
        return not limit or self._bytes_gained(containers, gains) / gains[containers[0]] * limit < HARMLESS_WHEN_FULL

    def _entries(self, containers: list[Container], gains: dict[Container, int]) -> list[object]:
        return [entry for each in containers for entry in each.entries_since(self._marks[each][0], gains[each])]


class _TableOfLinks(Container):
    """An lru_cache has its keys in a dict too. Each value is a link, which its list of links also refers to."""

    def entries_since(self, mark: set[int], gained: int) -> Iterable[object]:
        return chain(super().entries_since(mark, gained), islice(reversed(self.obj.values()), gained))


def with_its_table(obj: object) -> list[Container]:
    if type(obj) is not LruCache:
        return [Container(obj)]
    *_, table = (each for each in gc.get_referents(obj) if type(each) is dict and each is not vars(obj))
    return [Container(obj), _TableOfLinks(table)]
