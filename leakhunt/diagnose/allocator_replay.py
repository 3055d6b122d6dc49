"""Puts the model of pymalloc through a real interpreter's calls, and compares what the two did."""

from collections import deque
from collections.abc import Iterable
from itertools import zip_longest

from leakhunt.diagnose.comparison import Comparison
from leakhunt.model.pymalloc import (
    AllocatorTrace,
    ClassStats,
    Geometry,
    Operation,
    Pymalloc,
    State,
    Stats,
    geometry_for,
)
from leakhunt.model.pymalloc.trace import Event

MALLOC, REALLOC, FREE, MAP_ARENA, UNMAP_ARENA = map(int, Operation)  # plain ints compare faster


def check_allocator(trace: AllocatorTrace) -> list[Comparison]:
    replay = AllocatorReplay(geometry_for(trace.version))
    replay.run(trace.events())
    return [
        replay.compare_addresses(),
        replay.compare_freed_arenas(),
        *compare_stats(replay.model.stats(), trace.stats),
    ]


def compare_stats(model: Stats, real: Stats) -> list[Comparison]:
    """The model's table beside that of `sys._debugmallocstats()`."""
    totals = [
        ("free pools", model.free_pools, real.free_pools),
        ("arenas", model.arenas, real.arenas),
        ("arena size", model.arena_size, real.arena_size),
    ]
    return [
        *(_compare_column(column, model, real) for column in ClassStats._fields),
        *(Comparison(name, predicted, actual, predicted == actual) for name, predicted, actual in totals),
    ]


def _compare_column(column: str, model: Stats, real: Stats) -> Comparison:
    """Shows the totals, but passes only if every size class agrees."""
    classes = sorted(model.classes.keys() | real.classes.keys())
    predicted, actual = (
        {size_class: getattr(stats.classes.get(size_class, ClassStats()), column) for size_class in classes}
        for stats in (model, real)
    )
    differences = [
        f"size class {size_class}: model {predicted[size_class]:,}, real {actual[size_class]:,}"
        for size_class in classes
        if predicted[size_class] != actual[size_class]
    ]
    note = differences[0] if differences else f"equal in each of {len(classes)} size classes"
    return Comparison(column.replace("_", " "), sum(predicted.values()), sum(actual.values()), not differences, note)


class _Diverged(Exception):
    """The model and the real allocator are no longer in the same state."""


class AllocatorReplay:
    """The model is given the requests, and the bases of arenas. What the real calls returned is only compared.

    The replay stops at the first wrong address. So a small block that the model is asked to free is always one that
    it placed itself.
    """

    def __init__(self, geometry: Geometry, state: State | None = None) -> None:
        self.model = Pymalloc(geometry, self._map_arena, self._unmap_arena, state)
        self._position = 0
        self._offered_bases: deque[int] = deque()
        self._blocks_predicted = 0
        self._divergence = ""
        # Each is the position of the call, and the base of the arena.
        self._model_unmappings: list[tuple[int, int]] = []
        self._real_unmappings: list[tuple[int, int]] = []

    def run(self, events: Iterable[Event]) -> None:
        try:
            self._feed(events)
        except _Diverged as divergence:
            self._divergence = f"stopped at event {self._position:,}: {divergence}"

    def compare_addresses(self) -> Comparison:
        """How many small blocks the model placed right, beside how many there were until the replay ended."""
        right, ok = self._blocks_predicted, not self._divergence
        note = self._divergence or f"every one, over {self._position + 1:,} events"
        return Comparison("small block addresses", right, right if ok else right + 1, ok, note)

    def compare_freed_arenas(self) -> Comparison:
        model, real = self._model_unmappings, self._real_unmappings
        differences = (
            f"model: {_describe_unmapping(predicted)}; real: {_describe_unmapping(actual)}"
            for predicted, actual in zip_longest(model, real)
            if predicted != actual
        )
        problem = next(differences, "not compared past the first wrong address" if self._divergence else "")
        return Comparison(
            "arena releases", len(model), len(real), not problem, problem or "same arenas, in the same calls"
        )

    def _feed(self, events: Iterable[Event]) -> None:
        model = self.model
        for position, (operation, address, size, result) in enumerate(events):
            self._position = position
            if operation == FREE:
                model.free(address)
            elif operation == MALLOC:
                self._compare(model.malloc(size), result)
            elif operation == REALLOC:
                self._compare(model.realloc(address, size), result)
            elif operation == MAP_ARENA:
                self._offered_bases.append(result)
            elif operation == UNMAP_ARENA:
                self._real_unmappings.append((position + 1, address))

    def _compare(self, predicted: int | None, real: int) -> None:
        if predicted == real:
            self._blocks_predicted += 1
        elif predicted is not None:
            raise _Diverged(f"model {predicted:#x}, real {real:#x}")
        elif self.model.owns(real):
            raise _Diverged(f"the model left the request to the system, but {real:#x} is in a pool")

    def _map_arena(self) -> int:
        if not self._offered_bases:
            raise _Diverged("only the model needed a new arena")
        return self._offered_bases.popleft()

    def _unmap_arena(self, base: int) -> None:
        self._model_unmappings.append((self._position, base))


def _describe_unmapping(unmapping: tuple[int, int] | None) -> str:
    if not unmapping:
        return "none"
    position, base = unmapping
    return f"{base:#x} at event {position:,}"
