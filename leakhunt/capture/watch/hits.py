"""Makes hits of the watcher's catches: names their frames, and finds out which of their items have stayed."""

from bisect import bisect_right
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache

import numpy as np

from leakhunt.capture.cpython.frames import Call
from leakhunt.capture.cpython.symbols import function_name
from leakhunt.capture.linux import procfs
from leakhunt.capture.linux.procfs import Memory
from leakhunt.capture.linux.target_files import mapped_files
from leakhunt.capture.watch.watcher.protocol import Catch, Mark
from leakhunt.heap.graph import kernels
from leakhunt.heap.lines import line_at
from leakhunt.heap.snapshot import ROOT, Snapshot
from leakhunt.heap.stacks import Act, Frame, Hit

# A long hunt forgets its oldest hits past this many.
HIT_LIMIT = 5000


@dataclass(frozen=True)
class _Kept:
    hit: Hit
    mark: Mark | None


class Hits:
    """Those of one process, over a whole hunt."""

    def __init__(self) -> None:
        self._kept: list[_Kept] = []

    def add(self, snapshot: Snapshot, memory: Memory, catches: list[Catch]) -> list[Hit]:
        """Takes the catches since the snapshot before. Returns all the hits, as they stand now."""
        kept = [*self._kept, *_named(snapshot, catches)][-HIT_LIMIT:]
        # Addresses are reused, and only the last to have one can have it still. The hits of one life share a mark.
        last = {(each.hit.holder, each.hit.item): each.mark for each in kept}
        kept = [
            each if each.mark is last[each.hit.holder, each.hit.item] and _is_intact(memory, each.mark) else _gone(each)
            for each in kept
        ]
        self._kept = [each for each in kept if each.hit.item or each.hit.holder]
        return [each.hit for each in self._kept]


def _is_intact(memory: Memory, mark: Mark | None) -> bool:
    with suppress(OSError):
        return mark is not None and memory.read(mark.address, len(mark.content)) == mark.content
    return False


def _gone(kept: _Kept) -> _Kept:
    return _Kept(kept.hit._replace(item=0), None)


def _named(snapshot: Snapshot, catches: list[Catch]) -> Iterable[_Kept]:
    if not catches:
        return
    wanted = {call.code for catch in catches for call in catch.stack if isinstance(call, Call)}
    wanted |= {address for catch in catches for address in (catch.holder, *catch.items)}
    rows = _rows_of(snapshot, sorted(wanted - {0}))

    @cache
    def contents(container: int) -> set[int]:
        """Those of its items that a catch may have added."""
        items = snapshot.edge_target[snapshot.edges_of(np.array([rows.get(container, ROOT)]))]
        return set(items[np.isin(items, list(rows.values()))].tolist())

    python_frame, native_frame = cache(_python_namer(snapshot, rows)), cache(_native_namer(snapshot.process.pid))
    for catch in catches:
        items = [item for item in catch.items if item in rows]
        if catch.act == Act.ADDED:  # one that others hold too, such as None, tells nothing of this addition
            items = [item for item in items if rows[item] in contents(catch.holder)]
            items.sort(key=lambda item: snapshot.refcount[rows[item]])
        frames = (python_frame(each) if isinstance(each, Call) else native_frame(each) for each in catch.stack)
        stack = tuple(filter(None, frames))
        item = next(iter(items), 0)
        yield _Kept(Hit(catch.act, stack, catch.amount, catch.holder, catch.variable, item), catch.items.get(item))


def _rows_of(snapshot: Snapshot, addresses: list[int]) -> dict[int, int]:
    """For those that are in the snapshot. The few are indexed, and the many are looked up."""
    known = np.array([0, *addresses], np.uint64)
    found = kernels.find_rows(known, [snapshot.address])[0]
    rows = np.flatnonzero(found)
    return dict(zip(known[found[rows]].tolist(), rows.tolist(), strict=True))


def _python_namer(snapshot: Snapshot, rows: dict[int, int]) -> Callable[[Call], Frame | None]:
    def name(call: Call) -> Frame | None:
        """None for code that has died since, and for the interpreter's own frames, which have no lines."""
        row = rows.get(call.code)
        code = snapshot.code(row) if row and snapshot.type_name(row) == "code" else None
        line = line_at(code, snapshot.release[:2], call.offset) if code else None
        return Frame(code.filename, line, code.qualname) if code and line else None

    return name


def _native_namer(pid: int) -> Callable[[int], Frame | None]:
    mappings, open_file = procfs.mappings(pid), mapped_files(pid)
    starts = [mapping.start for mapping in mappings]
    images = {mapping.path: mapping for mapping in reversed(mappings) if mapping.offset == 0}

    @cache
    def name(instruction: int) -> Frame | None:
        image = images.get(mappings[bisect_right(starts, instruction) - 1].path)
        return Frame(image.path, None, function_name(open_file, image, instruction)) if image else None

    return name
