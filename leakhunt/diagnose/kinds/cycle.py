"""Findings about dead cycles: those that wait too long for the collector, and those that it cannot see through."""

import itertools
import re
from collections import defaultdict
from dataclasses import dataclass, replace

import numpy as np

from leakhunt.diagnose.blame.items import ADDING_METHODS
from leakhunt.diagnose.blame.loaded_code import LoadedCode, Site
from leakhunt.diagnose.causes.custody import call_it_differently, is_users, library_of
from leakhunt.diagnose.containers import library_containers
from leakhunt.diagnose.finding import Advice, Finding, FindingKind, Source, fingerprint_of
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.kinds.figures import measured, sizes
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.garbage import DeadCycles
from leakhunt.heap.graph.spelling import short_name, spell_hops
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import FINALIZED, Array, Place, Snapshot

# With the collector on, garbage is worth a finding if it keeps growing and is over the first, or is often over the
# second.
WORTH_REPORTING, LARGE = 1_000_000, 16_000_000
CYCLE_LIMIT = 10
LEG_LIMIT = 8
LONGEST_RECOGNISED = 100
# These are parts of the object that has them, and no owners in their own right.
PLUMBING = {
    *("dict", "list", "tuple", "set", "frozenset", "collections.deque"),
    *("cell", "method", "functools.partial", "frame", "traceback"),
}


@dataclass(frozen=True)
class Cycle:
    """A cycle as a programmer would describe it."""

    path: str
    weaken: str  # the one edge to give up
    advice: Advice
    source: Source | None
    count: int
    objects: int
    bytes: int
    is_collectable: bool


def findings(history: History, loaded: LoadedCode) -> list[Finding]:
    heap, timeline = history.heap, history.timeline
    collector = heap.snapshot.collector
    is_off = not collector.enabled or not collector.thresholds[0]
    found = []
    for parts in _alike(heap)[:CYCLE_LIMIT]:
        members = np.concatenate([part.members for part in parts])
        group = replace(parts[0], count=sum(part.count for part in parts), members=members)
        group = replace(group, bytes=sum(part.bytes for part in parts))
        series = np.array([sum(each.cycle_bytes.get(part.key, 0) for part in parts) for each in history.censuses])
        grows = bool(timeline.grows(series, history.smallest_leak))
        is_large = (series >= LARGE).sum() >= min(2, len(series))
        if not (grows or is_large):
            continue
        cycle = describe(heap, loaded, group)
        is_leak = grows and (is_off or not cycle.is_collectable)
        if not (is_leak or is_large or group.bytes >= WORTH_REPORTING):
            continue
        advice = Advice(f"{cycle.advice.cause} {_why_it_waits(heap, group, cycle, is_off)}", cycle.advice.fix)
        if is_leak or cycle.is_collectable:
            kind: FindingKind = "cycle" if cycle.is_collectable else "uncollectable"
            former = [_released_path(heap, part) for part in parts[:CYCLE_LIMIT]]
            finding = Finding(
                kind=kind,
                former_fingerprints=[fingerprint_of(kind, path) for path in former[1:]],
                path=cycle.path,
                identity=former[0],
                advice=advice,
                is_leak=is_leak,
                source=cycle.source,
                evidence=[sizes(series)],
                shape_key=heap.shapes.key_of(heap.paths.ancestry(group.members[0])[0]),
                members=group.members,
                cuts=[] if cycle.is_collectable else None,  # with no cuts, the cross-check only collects
                **measured(history, series, group.members),
            )
            found.append(finding)
    return found


def _alike(heap: Heap) -> list[list[DeadCycles]]:
    """Cycles of the same Python types are one leak, whatever the sizes of the native blocks in them."""
    snapshot, groups = heap.snapshot, defaultdict(list)
    for group in heap.garbage.cycles:
        objects = group.sample[snapshot.is_object[group.sample]]
        has_blocks = len(objects) < len(group.sample)
        groups[frozenset(snapshot.type[objects].tolist()) if has_blocks else group.key].append(group)
    return sorted(groups.values(), key=lambda parts: -sum(part.bytes for part in parts))


def _why_it_waits(heap: Heap, group: DeadCycles, cycle: Cycle, is_off: bool) -> str:
    snapshot = heap.snapshot
    places = np.bincount(snapshot.place[group.members], minlength=max(Place) + 1)
    if not cycle.is_collectable:
        if snapshot.place[group.sample].max() == Place.FROZEN:
            return "gc.freeze() hid it from the collector."
        hiding = _hiding(snapshot, group)
        name = snapshot.type_name(hiding) if hiding else "one of these objects"
        return f"The collector cannot see through {name}, so it will never free them."
    if is_off:
        return "The collector is off, so they are never freed."
    if (snapshot.flags[group.sample] & FINALIZED).any():
        return "A __del__ or a `finally` brought them back to life once, so they wait for a second collection."
    if snapshot.process.is_free_threaded:
        return "A free-threaded build collects only the whole heap, and only once that has grown a good deal."
    if snapshot.collector.work_to_do is not None:
        return "The incremental collector of 3.14.0 to 3.14.4 is slow to get to them; later releases do not have it."
    if places[:3].argmax() == 0:
        threshold = snapshot.collector.thresholds[0]
        return f"The collector runs only once {threshold:,} more objects are made than freed, whatever their size."
    return "They die in an old generation, which is seldom collected."


def _hiding(snapshot: Snapshot, group: DeadCycles) -> int | None:
    """An object that has a reference in the cycle, and does not report it to the collector."""
    edges = snapshot.edges_of(group.sample[snapshot.is_object[group.sample]])
    is_hidden = ~snapshot.labels_with(Flag.SEEN)[snapshot.edge_label[edges]] & (snapshot.kinds(edges) != Kind.CELL)
    hiding = snapshot.holder_of(edges[is_hidden & np.isin(snapshot.edge_target[edges], group.sample)])
    return int(hiding[0]) if len(hiding) else None


def describe(heap: Heap, loaded: LoadedCode, group: DeadCycles) -> Cycle:
    snapshot = heap.snapshot
    if _is_deferred(snapshot, group):
        return _deferred(heap, group)
    start, edges, cuts = _loop(heap, group)
    path, legs = _spelled(snapshot, start, edges, cuts)
    # Only an attribute can be set to None, so the last leg that starts with one is the one to give up.
    settable = [number for number, cut in enumerate(cuts) if not snapshot.label(edges[cut]).flags & Flag.POSSIBLE]
    number = settable[-1] if settable and len(cuts) <= LEG_LIMIT else -1
    back = edges[cuts[number] : [*cuts[1:], len(edges)][number]] if cuts else []
    weaken = legs[number] if legs else _name(snapshot, start)
    advice, source = _advise(loaded, start, edges, back, weaken)
    is_collectable = heap.is_collectable(group)
    advice = _if_a_librarys(heap, group, advice, weaken, is_collectable)
    return Cycle(path, weaken, advice, source, group.count, len(group.members), group.bytes, is_collectable)


def _is_deferred(snapshot: Snapshot, group: DeadCycles) -> bool:
    return snapshot.process.is_free_threaded and not snapshot.refcount[group.sample].any()


def _released_path(heap: Heap, group: DeadCycles) -> str:
    if _is_deferred(heap.snapshot, group):
        return _deferred(heap, group).path
    return _spelled(heap.snapshot, *_loop(heap, group, as_released=True))[0]


def _loop(heap: Heap, group: DeadCycles, as_released: bool = False) -> tuple[int, list[int], list[int]]:
    """The object to start at, the edges of a way round, and the positions in those at which its legs start.

    Release 0.1.0 took the shortest way, even from a C object into its own memory and straight back.
    """
    snapshot = heap.snapshot
    objects = group.sample if as_released else group.sample[snapshot.is_object[group.sample]]
    among_objects = replace(group, sample=objects if len(objects) else group.sample)
    start = _start(snapshot, among_objects)
    edges = heap.garbage.way_round(among_objects, start)
    if len(objects) < len(group.sample) and not (edges and snapshot.edge_target[edges[-1]] == start):
        edges = _through_native_memory(heap, group, objects)
    edges = _from_owner(snapshot, edges)
    holders = snapshot.holder_of(np.array(edges, int))
    # The path is cut at each object that is more than a part of the one before.
    is_plumbing = snapshot.of_types(*_plumbing())[holders] | (~snapshot.is_object[holders] & (not as_released))
    cuts = [index for index in range(len(holders)) if index == 0 or not is_plumbing[index]]
    return int(holders[0] if len(holders) else group.sample[0]), edges, cuts


def _through_native_memory(heap: Heap, group: DeadCycles, objects: Array) -> list[int]:
    """A way round from an object that only C holds, since a C object's memory also points straight back to that."""
    snapshot = heap.snapshot
    edges = snapshot.edges_of(objects)
    owned = snapshot.edge_target[edges[snapshot.labels_with(Flag.OWNS)[snapshot.edge_label[edges]]]]
    starts = [*np.setdiff1d(objects, owned).tolist(), _start(snapshot, group)]
    return heap.garbage.way_round(group, starts[0])


def _spelled(snapshot: Snapshot, start: int, edges: list[int], cuts: list[int]) -> tuple[str, list[str]]:
    """The path, and its legs."""
    holders = snapshot.holder_of(np.array(edges, int)).tolist()
    spans = list(itertools.pairwise([*cuts, len(edges)]))
    legs = [
        _name(snapshot, holders[first]) + spell_hops(snapshot, holders[first], np.array(edges[first:end]), counts=False)
        for first, end in (spans if len(spans) <= LEG_LIMIT else (spans[0], spans[-1]))
    ]
    if len(spans) > LEG_LIMIT:
        legs.insert(1, "...")
    path = " -> ".join([*legs, _name(snapshot, start)])
    if snapshot.type_name(start) == "function":  # its first hop, "closure of f", names it already
        path = path.removeprefix(f"{_name(snapshot, start)} -> ")
    return path, legs


def _if_a_librarys(heap: Heap, group: DeadCycles, advice: Advice, weaken: str, is_collectable: bool) -> Advice:
    """The user cannot rewrite a cycle that is wholly of a library's objects."""
    paths, snapshot = heap.paths, heap.snapshot
    objects = group.sample[snapshot.is_object[group.sample]]
    owners = objects[~snapshot.of_types(*_plumbing())[objects]][:LONGEST_RECOGNISED].tolist()
    if not is_collectable and (hiding := _hiding(snapshot, group)) in owners:
        owners.insert(0, hiding)
    library = next(filter(None, (library_of(paths, obj) for obj in owners)), None)
    if not library or any(is_users(paths, obj) for obj in owners):
        return advice
    if any(obj in snapshot.class_names for obj in owners):
        return Advice(f"{advice.cause} It is {library} that makes them.", call_it_differently(library))
    attribute = re.match(r"\w+\.\w+", weaken)
    remedies = [f"set {attribute[0]} to None when the object is done with"] if attribute else []
    if not is_collectable or not remedies:
        remedies.append("make fewer of them, by reusing the client or other object that they come with")
    return Advice(
        f"{advice.cause} This is inside {library}, not in your code.",
        f"Upgrade {library}. Until then, {', or '.join(remedies)}.",
    )


def _deferred(heap: Heap, group: DeadCycles) -> Cycle:
    name = short_name(heap.snapshot.type_name(group.sample[0]))
    advice = Advice(
        f"Nothing refers to these {name} objects, but a free-threaded build leaves it to the collector to free them.",
        "Compile or define them once and reuse them, or call gc.collect() now and then.",
    )
    return Cycle(name, name, advice, None, group.count, len(group.members), group.bytes, heap.is_collectable(group))


def _name(snapshot: Snapshot, obj: int) -> str:
    code = snapshot.code(obj) if snapshot.type_name(obj) == "function" else None
    return code.name if code else short_name(snapshot.class_names.get(obj) or snapshot.type_name(obj))


def _start(snapshot: Snapshot, group: DeadCycles) -> int:
    """The object that most of the cycle's references lead to, by preference one that is more than plumbing."""
    targets = snapshot.edge_target[snapshot.edges_of(group.sample)]
    objects, counts = np.unique(targets[np.isin(targets, group.sample)], return_counts=True)
    types = snapshot.type[objects]
    # The name decides a tie, so that every run starts at the same place.
    by_name = np.argsort(np.argsort(snapshot.type_names))
    return int(
        objects[np.lexsort((by_name[types], counts, ~np.isin(snapshot.type_names, list(_plumbing()))[types]))[-1]]
    )


def _from_owner(snapshot: Snapshot, edges: list[int]) -> list[int]:
    """Turns the cycle so that it starts at the owner, and ends with the back reference."""

    def ownership(index: int) -> tuple[bool, bool, bool]:
        holder = int(snapshot.holder_of(np.array(edges[index])))
        labels = [snapshot.label(edge) for edge in (edges[index : index + 4] + edges[:4])[:4]]
        labels = [label for label in labels if label.kind != Kind.NAMESPACE]
        has_collection = (
            len(labels) > 1 and labels[1].name is None and labels[1].kind in (Kind.ITEM, Kind.KEY, Kind.VALUE)
        )
        is_private = bool(labels) and (labels[0].name or "").startswith("_")
        return snapshot.type_name(holder) not in _plumbing(), has_collection, not is_private

    best = max(range(min(len(edges), 20)), key=ownership, default=0)
    return edges[best:] + edges[:best]


def _advise(
    loaded: LoadedCode, start: int, edges: list[int], back: list[int], weaken: str
) -> tuple[Advice, Source | None]:
    snapshot = loaded.snapshot
    edges = edges[:LONGEST_RECOGNISED]
    labels = [snapshot.label(edge) for edge in edges]
    holders = snapshot.holder_of(np.array(edges, int)).tolist()
    if start in snapshot.class_names:
        advice = Advice(
            "Classes are made as the program runs, and a class is always in a cycle with itself.",
            "Make each class once, at module level or behind a cache.",
        )
        return advice, None
    if all(label.kind in (Kind.CELL, Kind.CONTENTS) for label in labels) and (code := snapshot.code(start)):
        captured = ", ".join(name for name in code.variables[-code.free_count :] if name != code.name)
        advice = Advice(
            f"The inner function {code.name} refers to itself through its closure"
            + (f", which also captures {captured}." if captured else "."),
            f"Set `{code.name} = None` after the last call, or move it to module level.",
        )
        return advice, Source(code.filename, code.first_line)
    local = next((index for index, label in enumerate(labels) if label.kind == Kind.LOCAL), None)
    if (
        local is not None
        and any(label.name == "__traceback__" for label in labels)
        and (code := snapshot.code(holders[local]))
    ):
        name = labels[local].name
        advice = Advice(
            f"{code.name}() keeps an exception in its local `{name}`, and the exception's traceback keeps the frame"
            " with all its locals.",
            f"Clear it before leaving: `finally: {name} = None`.",
        )
        sites = [
            site
            for site in loaded.sites_in(snapshot.referent(holders[local], Kind.CODE) or 0)
            if site.statement.target.name == name and site.statement.action != "raise"
        ]
        return advice, _best(
            [site for site in sites if any(value.scope != "unknown" for value in site.statement.values)]
        )
    if any(snapshot.label(edge).name == "__self__" for edge in back) and len(back) == len(edges):
        advice = Advice(
            f"A bound method is stored on its own instance, in {weaken.removesuffix('.__self__')}.",
            "Store the plain function or a weakref.WeakMethod, or look the method up when it is needed.",
        )
    else:
        advice = Advice(
            "The objects refer to each other, so reference counting cannot free them.",
            f"Make {weaken} a weak reference, or set it to None when the object is done with.",
        )
    return advice, _line_that_links(loaded, back)


def _line_that_links(loaded: LoadedCode, back: list[int]) -> Source | None:
    snapshot = loaded.snapshot
    labels = [snapshot.label(edge) for edge in back]
    name = next((label.name for label in labels if label.name), None)
    if not name:
        return None
    owner = int(snapshot.holder_of(np.array(back[0])))
    methods = loaded.methods_of(snapshot.class_of(owner))
    through_container = any(
        label.kind in (Kind.ITEM, Kind.KEY) or (label.kind == Kind.VALUE and not label.name) for label in labels
    )

    def links(site: Site) -> bool:
        target, action = site.statement.target, site.statement.action
        is_adding = action == "set item" or site.statement.called in ADDING_METHODS
        adds = through_container and f".{name}" in target.hops[-2:] and is_adding
        if not (adds or (action == "assign" and target.hops[-1:] == (f".{name}",))):
            return False
        return (
            site.code_object in methods
            if target.name == "self" and len(target.hops) <= 2
            else site.code.filename in files
        )

    files = {code.filename for obj in methods if (code := snapshot.code(obj))}
    files |= {
        code.filename for obj in loaded.codes_using(name) if (code := snapshot.code(obj)) and loaded.is_users(code)
    }
    sites = [site for site in loaded.sites(loaded.codes_using(name)) if links(site)]
    # `self.parent = None` in __init__ makes no cycle.
    has_value = [site for site in sites if site.statement.values and site.statement.values[0].scope != "unknown"]
    return _best(has_value or [site for site in sites if site.code.name != "__init__"] or sites)


def _best(sites: list[Site]) -> Source | None:
    sources = {site.source for site in sites}
    return sources.pop() if len(sources) == 1 else None


def _plumbing() -> set[str]:
    return PLUMBING | {container.type_name for container in library_containers()}
