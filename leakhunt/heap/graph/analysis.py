"""A snapshot with what can be worked out from it, each part when it is first needed."""

from collections.abc import Sequence
from functools import cached_property

from leakhunt.heap import roots
from leakhunt.heap.graph.dominators import Dominators
from leakhunt.heap.graph.garbage import DeadCycles, Garbage, unreachable
from leakhunt.heap.graph.paths import Paths
from leakhunt.heap.graph.shapes import Shapes, Steps
from leakhunt.heap.graph.tiers import Tiers
from leakhunt.heap.snapshot import Array, Place, Snapshot


class Heap:
    def __init__(self, snapshot: Snapshot, passing: Sequence[int] = ()) -> None:
        self.snapshot, self.passing = snapshot, passing

    def with_passing(self, passing: Sequence[int]) -> "Heap":
        """The same snapshot with other `passing` edges. What does not depend on those is not worked out again."""
        other = Heap(self.snapshot, passing)
        other.tiers, other.steps = self.tiers, self.steps
        return other

    @property
    def is_analysed(self) -> bool:
        return "paths" in vars(self)

    @property
    def nbytes(self) -> int:
        """Of the arrays that the snapshot, its paths and its shapes have so far."""
        parts = (vars(self).get(name) for name in ("snapshot", "paths", "shapes"))
        return sum(getattr(each, "nbytes", 0) for part in parts if part is not None for each in vars(part).values())

    @cached_property
    def tiers(self) -> Tiers:
        return Tiers(self.snapshot)

    @cached_property
    def steps(self) -> Steps:
        return Steps(self.snapshot)

    @cached_property
    def paths(self) -> Paths:
        return Paths(self.tiers, self.passing)

    @cached_property
    def shapes(self) -> Shapes:
        return Shapes(self.paths, self.steps)

    @cached_property
    def dominators(self) -> Dominators:
        return Dominators(self.paths)

    @cached_property
    def garbage(self) -> Garbage:
        return Garbage(self.shapes)

    @cached_property
    def tracing(self) -> Array:
        """A mask of the shapes of tracemalloc's own tables, which grow along with whatever it traces."""
        tables = self.snapshot.root(roots.TRACEMALLOC)
        return self.shapes.below([int(self.shapes.of[tables])] if tables else [])

    @cached_property
    def unreachable(self) -> Array:
        return unreachable(self.snapshot)

    def is_collectable(self, group: DeadCycles) -> bool:
        is_tracked = self.snapshot.place[group.sample] != Place.UNTRACKED
        return bool(is_tracked.any() and self.unreachable[group.sample[is_tracked]].all())
