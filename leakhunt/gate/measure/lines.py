"""Finds the line that adds to a holder, or that loses memory, by a few more runs under a tracer."""

import gc
import math
import sys
import tracemalloc
from collections import Counter
from collections.abc import Callable, Collection, Generator, Hashable, Iterator
from dataclasses import dataclass, replace
from types import FrameType
from typing import TypeVar

from leakhunt.gate.measure.counters import meter, settle
from leakhunt.gate.measure.extensions import extension_on, extensions_on, module_of_extension, named_on
from leakhunt.gate.measure.readings import SMALLEST_CHUNK
from leakhunt.gate.measure.tracing import PYTEST, RUNNERS, Changes, module_of, package_of, stack_at, traced
from leakhunt.gate.measure.weights import type_name
from leakhunt.heap.modules import split_installed
from leakhunt.heap.stacks import Act, Frame, Hit

Repeat = Callable[[int], Iterator[None]]
Line = tuple[str, int]
Key = TypeVar("Key")

# Each of these takes about a second: a line costs a few microseconds with a cheap gauge, and 50 with malloc's.
MOST_LINES, MOST_LINES_WITH_MALLOC = 300_000, 30_000
# A line in one of these only waits, while a thread that is not traced does the work.
WAITING = ("threading", "selectors")
# A line counts as the loss if it keeps between a quarter of the counters' growth and four times that. The range is wide
# because temporary buffers blur what one line keeps.
LEAST_SHARE = 0.25
# This share of the counters' growth is as good as all, since tracemalloc sees blocks without the allocator's rounding.
NEARLY_ALL = 0.75


@dataclass(frozen=True)
class Gauge:
    """A number that moves when a holder grows: its length, or the address of what its variable has."""

    read: Callable[[], int]
    act: Act
    newest: Callable[[int], list[int]] = lambda count: []  # the addresses of its last entries, if it has an order


def additions(gauge: Gauge, runs: Iterator[None]) -> Generator[None, None, list[Hit]]:
    """The hits of the lines that move the gauge, and whose entries stay."""
    hits: list[Hit] = []
    has_lost_entries = False

    def note(frame: FrameType, line: int, change: int) -> None:
        nonlocal has_lost_entries
        amount = change if gauge.act == Act.ADDED else 1
        has_lost_entries |= amount < 0
        if amount > 0 and package_of(frame) not in WAITING and (stack := stack_at(frame, line)):
            hits.append(Hit(gauge.act, stack, amount, holder=0, variable=None, item=next(iter(gauge.newest(1)), 0)))

    yield from traced(runs, Changes(gauge.read, note), MOST_LINES)
    if not has_lost_entries or len({hit.stack for hit in hits}) == 1:
        return hits
    # An address may have been used again, and then it is the last entry to have had it that stays.
    latest = {hit.item: hit for hit in hits}
    return [latest[item] for item in gauge.newest(len(hits)) if item in latest]


@dataclass(frozen=True)
class Loss:
    """A line whose allocations outlive their run."""

    act: Act
    stack: tuple[Frame, ...]  # it starts with the extension that the line calls, if that is known
    bytes_per_run: float
    culprit: str  # the package of that extension or else of the line, or the user's function that has the line
    piling_up: frozenset[str] = frozenset()  # the types of which the collector lists more and more

    @property
    def signature(self) -> Hashable:
        """Equal for two losses that are very likely one bug."""
        return self.culprit, self.piling_up

    @property
    def line(self) -> Frame:
        return next(frame for frame in self.stack if frame.line)

    @property
    def calls_c(self) -> bool:
        return self.stack[0].is_native

    @property
    def is_setenv(self) -> bool:
        return self.culprit == "os" and self.line.function == "__setitem__"

    def hits(self, runs: int) -> list[Hit]:
        return [Hit(self.act, self.stack, 1, 0, None, item) for item in range(runs)]


def losses(
    repeat: Repeat, runs: int, bytes_per_run: float, lost_types: Collection[str], is_beside_growth: bool
) -> Generator[None, None, list[Loss]]:
    """The lines whose allocations outlive their run, the likeliest first.

    `bytes_per_run` is what the counters gain, and `lost_types` are the types of the objects that have no owner.
    `is_beside_growth` says that a holder grows too, such as a mock's. tracemalloc sees what that keeps as well.
    """
    kept, piling_up = yield from _kept_by_line(repeat, runs)
    found = (yield from _described(repeat(runs), kept, lost_types)) if kept else []
    # tracemalloc sees only what is asked of Python's allocators, and sees it without their rounding.
    if sum(each.bytes_per_run for each in found) < LEAST_SHARE * bytes_per_run:
        found = (yield from _in_malloc(repeat, runs, bytes_per_run, {})) + found
    elif is_beside_growth and not any(each.act == Act.COUNTED for each in found):
        in_malloc = yield from _in_malloc(repeat, runs, bytes_per_run, kept)
        found = in_malloc if any(each.calls_c for each in in_malloc) else found
    return [replace(each, piling_up=piling_up) for each in found]


def by_culprit(found: list[Loss]) -> list[tuple[Loss, float]]:
    """Each culprit's likeliest line, and its share of the bytes.

    Only C code can lose memory, so if any of the lines calls C code, the other lines are left out.
    """
    blamed = [each for each in found if each.calls_c and each.act == found[0].act] or found[:1]
    sizes: Counter[str] = Counter()
    for each in blamed:
        sizes[each.culprit] += math.ceil(each.bytes_per_run)
    likeliest = {each.culprit: each for each in reversed(blamed)}
    return [(likeliest[culprit], size / sizes.total()) for culprit, size in sizes.most_common()]


def _kept_by_line(repeat: Repeat, runs: int) -> Generator[None, None, tuple[dict[Line, float], frozenset[str]]]:
    """The bytes per run of the lines whose live blocks got more in each of two periods, and the types that did."""
    was_tracing, totals, counts = tracemalloc.is_tracing(), [], []
    tracemalloc.start()
    try:
        # What the first run leaves, the next may only replace.
        for count in (1, runs, runs):
            yield from repeat(count)
            settle()
            counts.append(Counter(type(each).__name__ for each in gc.get_objects() if type(each) is not Counter))
            totals.append(_traced_bytes())
    finally:
        if not was_tracing:
            tracemalloc.stop()
    gains = _steady_gains(*totals).items()
    kept = {line: gain / runs for line, gain in gains if line[0] not in (__file__, tracemalloc.__file__)}
    return kept, frozenset(_steady_gains(*counts))


def _steady_gains(first: Counter[Key], second: Counter[Key], last: Counter[Key]) -> Counter[Key]:
    return (second - first) & (last - second)


def _traced_bytes() -> Counter[Line]:
    totals: Counter[Line] = Counter()
    for each in tracemalloc.take_snapshot().statistics("lineno"):
        totals[each.traceback[0].filename, each.traceback[0].lineno] = each.size
    return totals


def _described(
    runs: Iterator[None], kept: dict[Line, float], lost_types: Collection[str]
) -> Generator[None, None, list[Loss]]:
    """Adds what only a running line shows: its stack, the C code that it calls, and the references that this takes."""
    found: dict[tuple[Act, Line], Loss] = {}
    passed: dict[FrameType, tuple[int, object, int]] = {}  # to C code: the line, the object and its reference count

    def observe(frame: FrameType | None) -> None:
        for caller, (line, obj, count) in list(passed.items()):
            if (caller is frame and frame.f_lineno != line) or caller.f_back is frame:
                del passed[caller]
                if sys.getrefcount(obj) > count:
                    note(Act.COUNTED, caller, line, sum(kept.values()))
        if not (frame and frame.f_lineno):
            return
        if size := kept.get((frame.f_code.co_filename, frame.f_lineno)):
            note(Act.MADE, frame, frame.f_lineno, size)
        # The runner's lines are many, and it is slow to find what a line names.
        if lost_types and frame not in passed and package_of(frame) not in (*RUNNERS, PYTEST):
            watch_what_is_passed(frame, frame.f_lineno)

    def watch_what_is_passed(frame: FrameType, line: int) -> None:
        obj = next((each for each in named_on(frame, line) if type_name(type(each)) in lost_types), None)
        if obj is not None and extension_on(frame, line):
            passed[frame] = line, obj, sys.getrefcount(obj)

    def note(act: Act, frame: FrameType, line: int, size: float) -> None:
        key = act, (frame.f_code.co_filename, line)
        if key not in found and (loss := _loss_at(act, frame, line, size)):
            found[key] = loss

    yield from traced(runs, observe, MOST_LINES_WITH_MALLOC if lost_types else MOST_LINES)
    return sorted(found.values(), key=lambda each: (each.act != Act.COUNTED, not each.calls_c, -each.bytes_per_run))


def _in_malloc(
    repeat: Repeat, runs: int, bytes_per_run: float, in_objects: dict[Line, float]
) -> Generator[None, None, list[Loss]]:
    """The lines that raise malloc's total by about as much as a whole run does, and other culprits' of the rest.

    `in_objects` has the bytes per run that are known to be in Python's objects, whose large blocks are malloc's too.
    """
    gains: Counter[Line] = Counter()
    by_run: list[Counter[Line]] = [Counter()]

    def note(frame: FrameType, line: int, change: int) -> None:
        for each in (gains, by_run[-1]):
            each[frame.f_code.co_filename, line] += change

    def each_run() -> Iterator[None]:
        for _ in repeat(runs):
            yield
            by_run.append(Counter())

    # Under a tracer the interpreter makes tables for each function that it enters, so the first run does not count.
    yield from traced(repeat(1), lambda _: None, MOST_LINES)
    if not (yield from traced(each_run(), Changes(meter().in_malloc, note), MOST_LINES_WITH_MALLOC)):
        return []
    # A buffer that one line allocates and another frees is no loss.
    freed = {-gain for gain in gains.values()}
    sizes = {line: gain / runs - in_objects.get(line, 0) for line, gain in gains.items() if gain not in freed}
    large = {line: size for line, size in sizes.items() if LEAST_SHARE <= size / bytes_per_run <= 1 / LEAST_SHARE}
    if not large:
        return []
    steady = {
        line: size
        for line, size in sizes.items()
        if SMALLEST_CHUNK <= size < LEAST_SHARE * bytes_per_run and all(each[line] > 0 for each in by_run[:runs])
    }
    found = yield from _described(repeat(runs), large | steady, ())
    return _without_passing_gains(found, bytes_per_run)


def _without_passing_gains(found: list[Loss], bytes_per_run: float) -> list[Loss]:
    """A small gain may be a result that a later line frees. It counts if the large ones leave room for it."""
    large = [each for each in found if each.bytes_per_run >= LEAST_SHARE * bytes_per_run]
    large.sort(key=lambda each: (not each.calls_c, abs(each.bytes_per_run - bytes_per_run)))
    blamed = [each for each in large if each.calls_c]
    room = bytes_per_run - sum(each.bytes_per_run for each in blamed)
    if not blamed or room < SMALLEST_CHUNK:
        return large
    others = [each for each in found if each.calls_c and all(each.culprit != loss.culprit for loss in large)]
    # malloc may hand out a chunk that is a little too large, to either culprit.
    return large + [each for each in others if each.bytes_per_run <= room + SMALLEST_CHUNK]


def _loss_at(act: Act, frame: FrameType, line: int, size: float) -> Loss | None:
    if not (stack := stack_at(frame, line)):
        return None
    is_library = split_installed(frame.f_code.co_filename) or package_of(frame) in sys.stdlib_module_names
    culprit = package_of(frame) if is_library else f"{module_of(frame)}.{frame.f_code.co_name}"
    if extension := extension_on(frame, line):
        stack = (Frame(extension, None, None), *stack)
        # ctypes and cffi only pass a call on, and whether CPython's own modules are files differs between builds.
        packages = {module_of_extension(each).partition(".")[0] for each in extensions_on(frame, line)}
        # Any of them may be the one, so a leak that is accepted of one must not cover this.
        culprit = " or ".join(sorted(packages - {*sys.stdlib_module_names, "_cffi_backend"})) or culprit
    return Loss(act, stack, size, culprit)
