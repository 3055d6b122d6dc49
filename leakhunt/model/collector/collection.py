"""One collection. It never looks for roots: it infers them from reference counts that the candidates do not explain."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from leakhunt.model.collector.objects import Object, ObjectKind
from leakhunt.model.collector.schedule import OLD

if TYPE_CHECKING:
    from leakhunt.model.collector.heap import ModelHeap


@dataclass(frozen=True)
class Collection:
    collectable: list[Object] = field(default_factory=list)  # as found, before any finalizer ran
    uncollectable: list[Object] = field(default_factory=list)


def collect(heap: "ModelHeap", generation: int) -> Collection:
    heap.schedule.begin(generation)
    if heap.rules.untracks_tuples_first:
        _untrack_atomic(heap, list(heap.generations[0]), ObjectKind.TUPLE)
    candidates = [obj for members in heap.generations[: generation + 1] for obj in members]
    heap.move(candidates, OLD if heap.rules.incremental else min(generation + 1, OLD))
    survivors, unreachable = find_unreachable(candidates)

    _untrack_atomic(heap, survivors, ObjectKind.TUPLE)
    if generation == OLD and not heap.rules.tracks_every_dict:
        _untrack_atomic(heap, survivors, ObjectKind.DICT)
    heap.schedule.survived(generation, len(_tracked(survivors)))

    # A legacy finalizer may use whatever it can reach, so there is no safe order in which to break any of that.
    legacy = [obj for obj in unreachable if obj.has_legacy_finalizer]
    uncollectable, collectable = _split_by_reach(unreachable, legacy)
    _dispose_of(heap, collectable)
    uncollectable = _tracked(uncollectable)  # what merely hung from a broken cycle has gone with it
    _save(heap, [obj for obj in uncollectable if heap.save_all or obj.has_legacy_finalizer])
    if generation == OLD:
        heap.free_lists.clear()
    return Collection(collectable, uncollectable)


def find_unreachable(candidates: list[Object]) -> tuple[list[Object], list[Object]]:
    """The reachable candidates, and the rest. Any other object keeps alive what it holds, even if it is garbage."""
    outside_references = {obj: obj.refcount for obj in candidates}
    for holder in candidates:
        for obj in holder.referents:
            if obj in outside_references:
                outside_references[obj] -= 1
    return _split_by_reach(candidates, [obj for obj in candidates if outside_references[obj]])


def _split_by_reach(objects: list[Object], roots: list[Object]) -> tuple[list[Object], list[Object]]:
    unreached, stack = set(objects), list(roots)
    while stack:
        if (obj := stack.pop()) in unreached:
            unreached.remove(obj)
            stack += obj.referents
    return [obj for obj in objects if obj not in unreached], [obj for obj in objects if obj in unreached]


def _dispose_of(heap: "ModelHeap", garbage: list[Object]) -> None:
    # Weak references go first, so that no callback or finalizer can follow one into a half-broken cycle.
    _clear_weakrefs(heap, garbage, spare_plain=heap.rules.clears_plain_weakrefs_last)
    for obj in garbage:
        if obj.refcount:  # a generator that closed may have freed it
            heap.incref(obj)
            heap.finalize(obj)
            heap.decref(obj)

    # A finalizer may have stored a reference to any of them, so search again.
    _resurrected, garbage = find_unreachable(_tracked(garbage))
    _clear_weakrefs(heap, garbage, spare_plain=False)
    if heap.save_all:
        _save(heap, garbage)
        return
    # The collector frees nothing itself. It breaks the cycles, and reference counting does the rest.
    for obj in garbage:
        if obj.refcount and obj.kind is not ObjectKind.TUPLE:
            heap.clear(obj)


def _clear_weakrefs(heap: "ModelHeap", garbage: list[Object], spare_plain: bool) -> None:
    """A weak reference that is garbage itself is cleared too, and never calls back."""
    doomed = set(garbage)
    weakrefs = [weakref for obj in garbage for weakref in (obj, *obj.weakrefs) if weakref.callback or not spare_plain]
    heap.call_back([weakref for weakref in weakrefs if heap.clear_weakref(weakref) and weakref not in doomed])


def _untrack_atomic(heap: "ModelHeap", objects: list[Object], kind: ObjectKind) -> None:
    for obj in objects:
        if obj.kind is kind and obj.holds_only_atoms:
            heap.untrack(obj)


def _tracked(objects: Iterable[Object]) -> list[Object]:
    return [obj for obj in objects if obj.generation is not None]


def _save(heap: "ModelHeap", objects: list[Object]) -> None:
    for obj in objects:
        heap.incref(obj)
        heap.garbage.append(obj)
