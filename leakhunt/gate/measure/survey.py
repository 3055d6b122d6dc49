"""Looks among the live objects for containers that grow. That takes about as long as one snapshot.

It knows only the simplest harmless ones, and what it passes over is still judged by snapshots.
"""

import gc
import sys
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from contextvars import Context
from functools import _lru_cache_wrapper as LruCache
from itertools import compress, filterfalse, repeat
from operator import is_
from types import ModuleType
from typing import Any, NamedTuple

from leakhunt.diagnose.containers import GlobalLimit, ListLimit, known_limits
from leakhunt.gate.measure.containers import Container, with_its_table
from leakhunt.gate.measure.counters import all_tracked_objects, settle, thawed
from leakhunt.gate.measure.growers import Grower
from leakhunt.gate.measure.ownership import Tools
from leakhunt.gate.measure.runs import Runs
from leakhunt.gate.measure.weights import type_name
from leakhunt.heap.arrays import pieces

SIZED = (list, dict, set, deque, Context)
# So many objects stay in the processor's cache from one pass over them to the next, which halves the time.
BATCH = 5000
# Each step up takes a pass over the whole heap. A tool's instance, its __dict__ and a dict of lists are three steps.
STEPS_UP = 3
# So only this many of the growing containers are followed up. The rest are left to snapshots.
CONTAINERS_TRACED = 8


class Survey(NamedTuple):
    """The containers that two runs in a row have made longer, and that were not known to grow."""

    harmless: list[Grower]  # those that are bounded, or a tool's
    suspects: frozenset[int]  # the addresses of the others


def survey(runs: Runs, tools: Tools) -> Generator[None, None, Survey]:
    limited_types = {each.type_name for each in known_limits() if isinstance(each, ListLimit)}
    plain, caches, owners = _live_objects(
        _has_a_plain_length, lambda kind: kind is LruCache, lambda kind: type_name(kind) in limited_types
    )
    others = list(map(Container, caches))
    growers = [Grower([], owner=each) for each in owners]
    for _ in range(2):
        lengths, other_lengths = list(map(len, plain)), [each.length() for each in others]
        sums = [each.refreshed().length() for each in growers]
        yield from runs.repeat(1)
        # Until it is collected, garbage has entries in tables of weak references, such as a class's subclasses.
        settle()
        plain = list(compress(plain, map(int.__lt__, lengths, map(len, plain))))
        others = [each for each, length in zip(others, other_lengths, strict=True) if each.length() > length]
        growers = [each for each, length in zip(growers, sums, strict=True) if each.refreshed().length() != length]
    known = {id(each.obj) for grower in (*growers, *runs.growers.all) for each in grower.containers}
    plain = list({id(each): each for each in plain}.values())
    growing = [each for each in (*map(Container, plain), *others) if id(each.obj) not in known]
    del plain, caches, owners, others
    limited = set(map(id, _limited_globals()))
    suspects = set()
    for number, each in enumerate(growing):
        is_bounded = each.limit is not None or id(each.obj) in limited
        if is_bounded or (number < CONTAINERS_TRACED and _is_only_a_tools(each, tools)):
            growers.append(Grower(with_its_table(each.obj)))
        else:
            suspects.add(id(each.obj))
    return Survey(growers, frozenset(suspects))


def _live_objects(*tests: Callable[[type], bool]) -> list[list[Any]]:
    """For each test, the objects whose type passes it. Some come more than once. The loops over objects are in C."""
    tracked, found = all_tracked_objects(), [list[Any]() for _ in tests]
    for piece in pieces(len(tracked), BATCH):
        batch = tracked[piece]
        batch += _untracked_dicts(batch)
        types = list(map(type, batch))
        # A metaclass may give its classes a hash of its own, or none.
        type_ids = list(map(id, types))
        distinct = dict(zip(type_ids, types, strict=True)).values()
        for test, objects in zip(tests, found, strict=True):
            if wanted := set(map(id, filter(test, distinct))):
                objects += compress(batch, map(wanted.__contains__, type_ids))
    return found


def _untracked_dicts(holders: list[Any]) -> Iterable[object]:
    """Before 3.14 the collector does not list a dict of strings and numbers, but it lists what has that."""
    parts = gc.get_referents(*holders)
    return filterfalse(gc.is_tracked, compress(parts, map(is_, map(type, parts), repeat(dict))))


def _has_a_plain_length(kind: type) -> bool:
    return any(issubclass(kind, base) and kind.__len__ is base.__len__ for base in SIZED)


def _limited_globals() -> Iterator[object]:
    limits = (each for each in known_limits() if isinstance(each, GlobalLimit))
    return (vars(sys.modules[each.module]).get(each.name) for each in limits if each.module in sys.modules)


def _is_only_a_tools(start: Container, tools: Tools) -> bool:
    """Whether it is a tool's record, or the one way to it leads from a tool through plain lists and dicts."""
    here = Container(start.obj)
    if type_name(type(here.obj)) in tools.record_types:
        return True
    for _ in range(STEPS_UP):
        holders = _holders_of(here)
        if len(holders) != 1 or id(here.obj) in tools.runner.names:
            return False
        holder = holders.pop()
        name = holder.__name__ if type(holder) is ModuleType else type_name(type(holder))
        if id(holder) in tools.runner.plugins or tools.is_their_name(name):
            return True
        if not issubclass(type(holder), (list, dict)):
            return False
        here = Container(holder)
        del holder
    return False


def _holders_of(container: Container) -> list[Any]:
    """A module's globals are the module's alone, though its functions and their frames refer to them too."""
    name = dict.get(container.obj, "__name__") if type(container.obj) is dict else None
    module = sys.modules.get(name) if type(name) is str else None
    if type(module) is ModuleType and vars(module) is container.obj:
        return [module]
    with thawed():
        return [each for each in gc.get_referrers(container.obj) if type(each) is not Container]
