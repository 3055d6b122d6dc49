"""Assertions that code keeps no memory, lets go of an object, or leaves no cycles."""

import gc
import sys
import time
import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from types import MethodType
from typing import Any

from leakhunt import units
from leakhunt.api.views import Holders, collector_paused, holders_of_boxed, own_heap
from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.growth.search import find_growth
from leakhunt.diagnose.kinds import cycle
from leakhunt.errors import LeakhuntError
from leakhunt.gate import output
from leakhunt.gate.function import calling
from leakhunt.gate.measure.background import first_holder
from leakhunt.gate.measure.check import Check
from leakhunt.gate.measure.isolation import isolated
from leakhunt.gate.measure.runs import SHORTEST_RUN_SECONDS
from leakhunt.gate.measure.series import Judgement, Series, recorded_series
from leakhunt.gate.measure.tools import Runner
from leakhunt.gate.policy.sizes import parse_size
from leakhunt.gate.results import Leak, Result
from leakhunt.heap import roots
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Place
from leakhunt.report.findings import finding_document
from leakhunt.report.names import printable

# Each takes a search of the bytecode, and a reader acts on the first few.
CYCLES_SHOWN = 5


@dataclass(frozen=True)
class LeakDetails:
    holder: str
    path: str
    bytes_per_run: int
    finding: dict[str, Any]  # as in the JSON of `hunt`


class LeakError(AssertionError):
    """One of leakhunt's assertions does not hold. `leaks` has the details, if it is about growth."""

    def __init__(self, message: str, leaks: list[LeakDetails] | None = None) -> None:
        super().__init__(message)
        self.leaks = leaks or []


def _leak_error(result: Result) -> LeakError:
    details = [
        LeakDetails(leak.holder, leak.path, leak.bytes_per_run, finding_document(leak.finding)) for leak in result.leaks
    ]
    return LeakError(output.describe(result), details)


def assert_no_leaks(function: Callable[[], object], *, repeats: int | None = None, max_growth: int | str = 0) -> None:
    """Calls the function again and again, and raises LeakError if memory grows by over `max_growth` for each call."""
    __tracebackhide__ = True
    name, budget = getattr(function, "__name__", "the callable"), parse_size(max_growth)
    with calling(function, name) as (call, runner):
        result = Check(name, repeats, lambda: runner).run(call)
    _require_within(budget, result)


def repeats(count: int | None = None, *, max_growth: int | str = 0) -> Iterator[None]:
    """assert_no_leaks for the body of a loop, which may await: `for _ in leakhunt.repeats(): ...`"""
    __tracebackhide__ = True
    check, budget = Check("the loop", count), parse_size(max_growth)
    yield from check.steps()
    _require_within(budget, check.result)


def _require_within(budget: int, result: Result) -> None:
    __tracebackhide__ = True
    if not result.is_checked:
        raise LeakhuntError(f"The check is inconclusive: {result.reason}.", "Run it in a loop under `leakhunt run`.")
    if sum(leak.bytes_per_run for leak in result.leaks) > budget:
        raise _leak_error(result)


@contextmanager
def no_leaks(*, allow: int | str = "16kB") -> Iterator[None]:
    """Raises LeakError if one run of the block adds more than `allow` to any holder.

    What it imports, and what it assigns to variables, does not count. `repeats` finds far smaller leaks.
    """
    __tracebackhide__ = True
    smallest, imported = parse_size(allow) + 1, set(sys.modules)
    with recorded_series(Runner()) as series:
        series.take()
        start = time.perf_counter()
        yield
        seconds = max(time.perf_counter() - start, SHORTEST_RUN_SECONDS)
        series.take()
        kept = _kept_by_block(series, seconds, smallest, new_modules=set(sys.modules) - imported)
    if kept:
        raise _leak_error(Result("the block", "leak", leaks=kept))


@isolated()
def _kept_by_block(series: Series, seconds: float, smallest: int, new_modules: set[str]) -> list[Leak]:
    investigation, history = series.investigate(seconds, smallest)
    heap = history.heap
    # Explaining all that an import has made would take many seconds.
    grown = (int(heap.shapes.entries(growth.holder)[0]) for growth in find_growth(history))
    if not any(_outlives_block(heap, holder, new_modules) for holder in grown):
        return []
    judgement = Judgement(investigation.conclude(), series.tools, seconds)
    return [
        judgement.leak(finding, hits=[]).without_heap()
        for finding in judgement.claimed
        if finding.kind == "retained"
        and _outlives_block(heap, first_holder(finding), new_modules)
        and not _is_in_a_new_variable(history, first_holder(finding))
    ]


def _is_in_a_new_variable(history: History, holder: int) -> bool:
    """A new list can get the address of one that has been freed, and would be taken for that one, grown."""
    heap, edge = history.heap, history.heap.paths.parent_edge[holder]
    is_local = edge < GARBAGE and heap.snapshot.label(edge).kind == Kind.LOCAL
    then = history.ledger.at_first(heap.shapes.keys[heap.shapes.of[[holder]]], "entries")
    return bool(is_local and heap.snapshot.refcount[holder] == 1 and not then[0])


def _outlives_block(heap: Heap, holder: int, new_modules: set[str]) -> bool:
    """One run cannot tell what nothing holds from the allocator's own ups and downs, so only holders count."""
    if holder == ROOT or heap.snapshot.type_name(holder) in (roots.THREAD, roots.RUNNING_FRAME, "coroutine", "module"):
        return False
    start = int(heap.paths.ancestry(holder)[0])
    module = heap.paths.modules.names.get(start)
    if module is None:
        return heap.snapshot.type_name(start) in (roots.THREAD, roots.SUSPENDED_GREENLET, "list", roots.ATEXIT_TABLE)
    return module not in new_modules and not (new_modules and module == "sys")


class Watch:
    """Holds an object until assert_gone() is called, weakly if the object allows it."""

    def __init__(self, obj: object) -> None:
        self._weak: weakref.ref[object] | None = None
        self._box: list[object] = []
        # An object that has no weak references is let go of by the first check, whose answer then stands.
        self._holders: Holders | None = None
        try:
            self._weak = obj if isinstance(obj, weakref.ref) else weakref.ref(obj)
        except TypeError:
            self._box = [obj]

    def assert_gone(self) -> None:
        """Raises LeakError, which says what holds the object, if anything still does."""
        __tracebackhide__ = True
        gc.collect()
        if self._weak and self._weak() is not None:
            holders = holders_of_boxed([self._weak()])
            if self._weak() is not None:
                raise LeakError(
                    repr(holders if holders else replace(holders, paths=["a cycle that is never collected"]))
                )
        elif self._box:
            self._holders = holders_of_boxed(self._box)
        if self._holders:
            raise LeakError(repr(self._holders))


def watch(obj: object) -> Watch:
    """Notes an object, or the target of a weak reference, that is meant to be freed later.

    A bound method is made anew each time that it is named, so it stands for its instance.
    """
    return Watch(obj.__self__ if isinstance(obj, MethodType) else obj)


@contextmanager
def no_cycles() -> Iterator[None]:
    """Raises LeakError if the block leaves garbage that only the collector can free."""
    __tracebackhide__ = True
    gc.collect()
    with collector_paused():
        yield
        # Frozen, the block's garbage can be told from any that taking the snapshot makes.
        gc.freeze()
        try:
            heap = own_heap()
        finally:
            gc.unfreeze()
    if found := _frozen_cycles(heap):
        raise LeakError("\n\n".join(map(_describe, found)))


@isolated()
def _frozen_cycles(heap: Heap) -> list[cycle.Cycle]:
    groups = [group for group in heap.garbage.cycles if (heap.snapshot.place[group.sample] == Place.FROZEN).any()]
    if not groups:
        return []
    loaded = LoadedCode(heap)
    return [cycle.describe(heap, loaded, group) for group in groups[:CYCLES_SHOWN]]


def _describe(cycle: cycle.Cycle) -> str:
    lines = [
        f"CYCLE  {cycle.path}",
        f"  holds      {units.size(cycle.bytes)} in {units.counted(cycle.count, 'cycle')}",
        *([f"  made at    {cycle.source}   (inferred)"] if cycle.source else []),
        f"  cause      {cycle.advice.cause}",
        f"  fix        {cycle.advice.fix}",
    ]
    return "\n".join(map(printable, lines))
