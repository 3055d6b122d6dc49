"""A growing holder, described so that a rule can recognise it. Plugins' rules get the same; see docs/plugins.md."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from leakhunt.diagnose.finding import Source
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.holders import TypeTotal
from leakhunt.heap.graph.homes import way_through
from leakhunt.heap.graph.packages import package_of
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.graph.spelling import short_name, spell_way
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import Array, Place

HOPS_AT_EACH_END = 100


@dataclass(frozen=True)
class Hop:
    obj: int
    type: str
    kind: Kind | None  # of the edge that leads here; None where nothing known does
    name: str | None


@dataclass(frozen=True)
class Custody:
    """Whose code keeps the objects. Neither is set where the heap does not show that."""

    is_users: bool = False
    library: str | None = None  # an installed package


@dataclass(frozen=True)
class Situation:
    heap: Heap
    holder: int  # the container, buffer or head of a chain
    example: int  # one of the objects where most of the growth is; its path leads through the holder
    types: list[TypeTotal]  # of all that has piled up
    holder_swells: bool  # whether the holder itself gets longer
    size_when_full: int | None = None
    is_replaced: Callable[[int], bool] = lambda _: False  # whether an object has taken another's place
    keeper: str | None = None  # the library's class or module whose own business the holder is
    custody: Custody = Custody()
    is_users_name: Callable[[str], bool] = lambda _: False  # whether the user's own code has this name in it
    detour: tuple[int, ...] = ()  # edges that the path takes in place of the example's own; see kinds/detours.py

    @cached_property
    def _way(self) -> tuple[Array, Array]:
        paths, snapshot = self.heap.paths, self.heap.snapshot
        if not self.detour:
            return way_through(paths, self.holder, self.example)
        start, middle = int(snapshot.holder_of(np.array(self.detour[0]))), snapshot.edge_target[list(self.detour)]
        (before, edges), chain = way_through(paths, start, start), paths.ancestry(self.example)
        after = chain[int((chain == middle[-1]).argmax()) + 1 :]
        return np.r_[before, middle, after], np.r_[edges, self.detour, paths.parent_edge[after]]

    @property
    def path(self) -> str:
        chain, edges = self._way
        return spell_way(self.heap.snapshot, int(chain[0]), edges) if len(chain) else "<root>"

    @cached_property
    def hops(self) -> list[Hop]:
        """The example's path, with the middle of a long chain left out."""
        snapshot, steps = self.heap.snapshot, np.stack(self._way, axis=1)
        if len(steps) > 2 * HOPS_AT_EACH_END:
            steps = np.r_[steps[:HOPS_AT_EACH_END], steps[-HOPS_AT_EACH_END:]]
        return [
            Hop(obj, snapshot.type_name(obj), *(snapshot.label(edge)[::2] if edge < GARBAGE else (None, None)))
            for obj, edge in steps.tolist()
        ]

    @cached_property
    def _split(self) -> int:
        return next((index + 1 for index, hop in enumerate(self.hops) if hop.obj == self.holder), 0)

    @property
    def above(self) -> list[Hop]:
        """From the root to the holder, which is the last."""
        return self.hops[: self._split]

    @property
    def below(self) -> list[Hop]:
        """From what the holder holds to the example."""
        return self.hops[self._split :]

    @cached_property
    def replaced(self) -> Hop | None:
        """The first variable on the way to the holder that was given a new object during the hunt."""
        return next((hop for hop in self.above if hop.name and self.is_replaced(hop.obj)), None)

    @cached_property
    def owner(self) -> Hop | None:
        """The nearest object above the holder that is of a package, and no plain container."""
        return next((hop for hop in reversed(self.above) if package_of(self.heap.paths, hop.obj)), None)

    @property
    def c_variable(self) -> str | None:
        """The C variable that the path starts at, as "libfoo.so: g_cache"."""
        return next((hop.name for hop in self.hops if hop.kind == Kind.STATIC), None)

    @property
    def native_owner(self) -> Hop | None:
        """The object whose native memory the path goes into, rather than an inner part of it that has no name."""
        place = self.heap.snapshot.place
        last = max((at for at, hop in enumerate(self.hops) if place[hop.obj] == Place.NATIVE), default=0)
        objects = [hop for hop in self.hops[:last] if place[hop.obj] < Place.PSEUDO]
        wholes = [hop for hop in objects if hop.kind != Kind.OPAQUE]
        return wholes[-1] if wholes else next(iter(objects), None)

    @property
    def holder_name(self) -> str:
        return next((hop.name for hop in reversed(self.above) if hop.name), "the holder")

    @property
    def holder_is_item(self) -> bool:
        return bool(self.above) and not self.above[-1].name and self.above[-1].kind in (Kind.ITEM, Kind.VALUE)

    @property
    def holder_words(self) -> str:
        """Its name, or where it is if it is an item of another container."""
        return f"a {short_name(self.holder_type)} in {self.holder_name}" if self.holder_is_item else self.holder_name

    @property
    def holder_type(self) -> str:
        return self.heap.snapshot.type_name(self.holder)

    def passes(self, *types: str) -> Hop | None:
        """The last hop of the whole path that has one of these types."""
        return next((hop for hop in reversed(self.hops) if hop.type in types), None)

    def holds(self, *types: str) -> Hop | None:
        """The first hop below the holder that has one of these types."""
        return next((hop for hop in self.below if hop.type in types), None)

    def is_under(self, *names: str) -> bool:
        return any(hop.name in names for hop in self.above)

    def function_name(self, obj: int) -> str:
        code = self.heap.snapshot.code(obj)
        return code.name if code else "?"

    def definition(self, obj: int | None) -> Source | None:
        code = self.heap.snapshot.code(obj) if obj else None
        return Source(code.filename, code.first_line) if code else None
