"""Looks among the live objects for containers that grow. That takes a twentieth of the time of snapshots.

It knows only the simplest harmless ones, and what it passes over is still judged by snapshots.
"""

import gc
import sys
from collections import deque
from collections.abc import Generator, Iterable, Iterator
from contextvars import Context
from functools import _lru_cache_wrapper as LruCache
from itertools import compress, filterfalse, repeat
from operator import is_
from types import FunctionType, ModuleType
from typing import Any, NamedTuple

from leakhunt.diagnose.containers import GlobalLimit, ListLimit, known_limits
from leakhunt.gate.measure.containers import Container, with_its_table
from leakhunt.gate.measure.counters import all_tracked_objects, settle, thawed
from leakhunt.gate.measure.growers import Grower
from leakhunt.gate.measure.ownership import Tools
from leakhunt.gate.measure.runs import Runs
from leakhunt.gate.measure.weights import type_name

SIZED = (list, dict, set, deque, Context)
# Each step up takes a pass over the whole heap. A tool's instance, its __dict__ and a dict of lists are three steps.
STEPS_UP = 3
# So only this many of the growing containers are followed up. The rest are left to snapshots.
CONTAINERS_TRACED = 8


class Survey(NamedTuple):
    """The containers that two runs in a row have made longer, and that were not known to grow."""

    harmless: list[Grower]  # those that are bounded, or a tool's
    suspects: frozenset[int]  # the addresses of the others


def survey(runs: Runs, tools: Tools) -> Generator[None, None, Survey]:
    everything = all_tracked_objects()
    everything += _untracked_dicts(everything)
    type_ids = list(map(id, map(type, everything)))
    types = list(map(type, dict(zip(type_ids, everything, strict=True)).values()))

    def of_types(wanted: Iterable[type]) -> list[Any]:
        """This keeps the loop over the whole heap in C."""
        return list(compress(everything, map(set(map(id, wanted)).__contains__, type_ids)))

    limited_types = {each.type_name for each in known_limits() if isinstance(each, ListLimit)}
    plain = of_types(filter(_has_a_plain_length, types))
    others = list(map(Container, of_types([LruCache])))
    owners = of_types(each for each in types if type_name(each) in limited_types)
    everything.clear()
    type_ids.clear()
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
    growing = [each for each in (*map(Container, plain), *others) if id(each.obj) not in known]
    del plain, others
    limited = set(map(id, _limited_globals()))
    suspects = set()
    for number, each in enumerate(growing):
        is_bounded = each.limit is not None or id(each.obj) in limited
        if is_bounded or (number < CONTAINERS_TRACED and _is_only_a_tools(each, tools)):
            growers.append(Grower(with_its_table(each.obj)))
        else:
            suspects.add(id(each.obj))
    return Survey(growers, frozenset(suspects))


def _untracked_dicts(everything: list[Any]) -> Iterable[object]:
    """Before 3.14 the collector does not list a dict of strings and numbers, but it lists what has that."""
    parts = gc.get_referents(*everything)
    found = list(filterfalse(gc.is_tracked, compress(parts, map(is_, map(type, parts), repeat(dict)))))
    return dict(zip(map(id, found), found, strict=True)).values()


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
        with thawed():
            holders = [each for each in gc.get_referrers(here.obj) if type(each) is not Container]
        # A module's functions refer to its globals too.
        holders = [each for each in holders if not (type(each) is FunctionType and each.__globals__ is here.obj)]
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
