"""Checks a finding: the model says what giving up its references frees, and a clone, where there is one, tries it."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import cache
from typing import Protocol

import numpy as np

from leakhunt import units
from leakhunt.diagnose.finding import CrossCheck, Evidence, Figures, Finding
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.cuts import Cut, Freed, How
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Place, Snapshot
from leakhunt.model.freeing import Simulation

# Each takes a fork of the clone and a full collection there.
CHECKED_FINDINGS = 5
# The share of the bytes by which the model may differ, as a resized table makes it do.
TOLERANCE = 0.01
# Callbacks and finalizers free a few small objects that the model does not foresee.
NEGLIGIBLE = 16_000
MOST = 0.9
CONTAINERS = {"list", "dict", "set", "collections.deque", "functools._lru_cache_wrapper"}
WRITABLE_IN_C = {"tb_next", "__traceback__", "__context__", "__cause__"}
TRACED_SAMPLE = 500
FRAMES_SHOWN = 4


class Experiments(Protocol):
    """A clone that has stayed at the instant of the snapshot. Each answer is None where it could not be had."""

    def free_by_cutting(self, cuts: list[Cut]) -> Freed | None: ...
    def trimmed_bytes(self) -> int | None: ...
    def allocation_stacks(self, objects: Array) -> list[tuple[tuple[str, int], ...]]: ...


def plan_cuts(heap: Heap, containers: Array, others: Array) -> list[Cut]:
    """Empties the containers, and for each other object cuts the nearest reference on its path that can be set."""
    snapshot, paths = heap.snapshot, heap.paths
    clearable = [
        snapshot.type[obj] for obj in snapshot.one_of_each_type(containers) if snapshot.base_names(obj) & CONTAINERS
    ]
    is_container = np.isin(snapshot.type[containers], clearable)
    cuts = {Cut(How.CLEAR, obj) for obj in containers[is_container].tolist()}
    waiting = {*others.tolist(), *containers[~is_container].tolist()}
    while waiting := {obj for obj in waiting if paths.parent[obj] != ROOT and paths.parent_edge[obj] < GARBAGE}:
        found = {obj: _cut_of(snapshot, int(paths.parent[obj]), int(paths.parent_edge[obj])) for obj in waiting}
        cuts.update(filter(None, found.values()))
        waiting = {int(paths.parent[obj]) for obj, cut in found.items() if not cut}
    return sorted(cuts)


def _cut_of(snapshot: Snapshot, holder: int, edge: int) -> Cut | None:
    kind, _, name = snapshot.label(edge)
    if kind == Kind.VALUE:
        return Cut(How.SET_ITEM, holder, edge, key=int(snapshot.edge_target[edge + 1]))
    if kind == Kind.CONTENTS:
        return Cut(How.SET_CELL, holder, edge)
    if (
        kind == Kind.ATTRIBUTE
        and name
        and (name in WRITABLE_IN_C or snapshot.types["is_python_class"][snapshot.type[holder]])
    ):
        return Cut(How.SET_ATTRIBUTE, holder, edge, name=name)
    if kind in (Kind.ITEM, Kind.KEY) and snapshot.type_name(holder) in CONTAINERS:
        return Cut(How.CLEAR, holder)
    return None


def cross_checked(heap: Heap, findings: list[Finding], clone: Experiments | None) -> list[Finding]:
    """The same findings, of which the first few have what the model and the clone say of them."""
    simulation = cache(lambda: Simulation(heap.snapshot))
    first, rest = findings[:CHECKED_FINDINGS], findings[CHECKED_FINDINGS:]
    return [_cross_checked(heap, finding, simulation, clone) for finding in first] + rest


def _cross_checked(
    heap: Heap, finding: Finding, simulation: Callable[[], Simulation], clone: Experiments | None
) -> Finding:
    evidence, result = list(finding.evidence), None
    if finding.kind == "fragmentation" and clone and (trimmed := clone.trimmed_bytes()) is not None:
        text = f"Tried in a copy, malloc_trim(0) returns {units.size(trimmed)}."
        evidence.append(Evidence("measured", "checked", text))
    if clone and finding.members is not None:
        evidence += _allocation_stack(heap, finding.members, clone)
    if finding.cuts == [] and finding.kind != "cycle":
        evidence.append(Evidence("modelled", "checked", "Nothing can be cut: a running thread or C code holds these."))
    elif finding.cuts is not None:
        model = _figures(heap.snapshot, finding, simulation().free_by_cutting(finding.cuts))
        freed = clone.free_by_cutting(finding.cuts) if clone else None
        real = _figures(heap.snapshot, finding, freed) if freed else None
        agrees = None if real is None else abs(model.bytes - real.bytes) <= max(TOLERANCE * real.bytes, NEGLIGIBLE)
        result = CrossCheck(model, real, agrees)
        text = _describe(heap.snapshot, finding, result)
        evidence.append(Evidence("measured" if real else "modelled", "checked", text))
    return replace(finding, evidence=evidence, cross_check=result)


def _figures(snapshot: Snapshot, finding: Finding, freed: Freed) -> Figures:
    objects = np.flatnonzero(freed.objects)
    # A collection frees other cycles too. Their arenas cannot be told apart, but their objects can.
    if not finding.cuts and finding.members is not None:
        objects = finding.members[freed.objects[finding.members]]
    return Figures(len(objects), int(snapshot.size[objects].sum()) + freed.table_bytes, freed.arenas)


def _describe(snapshot: Snapshot, finding: Finding, check: CrossCheck) -> str:
    cuts, model, real = finding.cuts or [], check.model, check.real
    if not cuts:
        action = "A full collection"
    elif all(cut.how == How.CLEAR for cut in cuts):
        action = "Emptying it"
    else:
        action = "Dropping these references"
    if real and not check.agrees:
        sizes = f"{units.size(model.bytes)} in the model, but {units.size(real.bytes)} with the real collector"
        return f"DOUBTFUL. {action} frees {sizes}."
    figures = real or model
    in_python = (
        snapshot.size[finding.members[snapshot.is_object[finding.members]]].sum() if finding.members is not None else 0
    )
    if figures.bytes < (1 - MOST) * (in_python or finding.bytes):
        others = "a running thread or another holder has the rest"
        outcome = f"Nothing can be cut here. {action} frees only {units.size(figures.bytes)}, as {others}"
    else:
        arenas = f" and returns {units.counted(figures.arenas, 'arena')} to the system" if figures.arenas else ""
        rest = ", and other references hold the rest" if figures.bytes < MOST * in_python else ""
        is_partly_native = max(in_python, figures.bytes) < MOST * finding.bytes
        counted = " of Python objects (native memory is not counted)" if is_partly_native else ""
        outcome = f"{action} frees {units.size(figures.bytes)}{counted}{arenas}{rest}"
    return f"{outcome}: " + ("the model and the real collector agree." if real else "this is the model's figure alone.")


def _allocation_stack(heap: Heap, members: Array, clone: Experiments) -> list[Evidence]:
    """Where tracemalloc saw most of the bytes allocated, if it is on in the target."""
    snapshot = heap.snapshot
    members = members[snapshot.place[members] < Place.PSEUDO]
    if not len(members):
        return []
    ends = np.cumsum(snapshot.size[members])
    # Objects are sampled at even steps of their bytes, so that large ones count for more.
    steps = np.linspace(0, ends[-1], TRACED_SAMPLE, endpoint=False)
    sample = members.take(np.searchsorted(ends, steps, side="right"), mode="clip")
    return [
        Evidence("measured", "allocated", " <- ".join(f"{file}:{line}" for file, line in stack[:FRAMES_SHOWN]))
        for stack, _ in Counter(clone.allocation_stacks(sample)).most_common(1)
    ]
