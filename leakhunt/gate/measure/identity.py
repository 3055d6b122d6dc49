"""Names a leak so that it is the same in every test, whichever modules and fixtures lead to its holder."""

from dataclasses import replace

import numpy as np

from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.kinds.pile import STREAMS
from leakhunt.gate.measure.background import first_holder
from leakhunt.gate.measure.ownership import Tools, is_owner
from leakhunt.gate.measure.registries import name_of_registry
from leakhunt.heap import roots
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.homes import way_through
from leakhunt.heap.graph.packages import dotted_name
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.graph.spelling import spell_former_path, spell_hops, spell_path
from leakhunt.heap.labels import Flag
from leakhunt.heap.snapshot import ROOT


def at_a_suspect(heap: Heap, finding: Finding, suspects: frozenset[int]) -> Finding:
    """Makes a container that was seen to get longer with each run the holder, where snapshots chose another.

    They take all the containers that one C struct points to for one holder. And where a path comes round to like
    objects, as from one model to the next, they take it for a chain, and miss a container further down.
    """
    if finding.kind != "retained" or finding.members is None or finding.holders is None:
        return finding
    seen = finding.members[np.isin(heap.snapshot.address[finding.members], list(suspects))]
    if is_held_by_c_code(heap, first_holder(finding)) and (is_seen := np.isin(finding.holders, seen)).any():
        return replace(finding, holders=finding.holders[is_seen])
    inner = np.setdiff1d(seen, finding.holders)
    if first_holder(finding) in seen or not len(inner):
        return finding
    return replace(finding, holders=np.r_[inner[heap.snapshot.size[inner].argmax()], finding.holders])


def off_the_stacks(heap: Heap, tools: Tools, finding: Finding, suspects: frozenset[int]) -> Finding:
    """The threads may happen to be in ever more calls over a series. All that they have then seems to be one growth.

    If a variable among that was seen to get longer with each run, it is the holder.
    """
    if heap.snapshot.type_name(first_holder(finding)) != roots.THREAD:
        return finding
    moved = at_a_suspect(heap, finding, suspects)
    if moved is finding or tools.own(heap, holder := first_holder(moved)):
        return finding
    return replace(moved, path=spell_path(heap.paths, holder), identity=spell_path(heap.paths, holder, counts=False))


def from_its_name(heap: Heap, tools: Tools, finding: Finding) -> Finding:
    """Starts the path at a named object, such as a fixture, since the way to that through a runner says nothing."""
    paths = heap.paths
    chain = paths.ancestry(first_holder(finding)).tolist() if finding.kind == "retained" else []
    for depth, obj in reversed(list(enumerate(chain))):
        name = tools.runner.names.get(int(heap.snapshot.address[obj]))
        if name and finding.path and any(tools.has(heap, above) for above in chain[:depth]):
            return replace(
                finding,
                path=_restarted(finding.path, spell_path(paths, obj), name),
                former_path=_restarted(finding.former_path or "", spell_former_path(paths, obj), name),
                identity=name + spell_hops(heap.snapshot, obj, paths.parent_edge[chain[depth + 1 :]], counts=False),
            )
    return finding


def _restarted(path: str, start: str, name: str) -> str:
    """A path that goes through the module that defines its holder does not pass the named object."""
    return name + path.removeprefix(start) if path.startswith(start) else path


def by_owner(heap: Heap, tools: Tools, finding: Finding) -> str:
    """The nearest module, class or instance above the holder, and the way from there. An instance goes by its class."""
    if finding.kind != "retained" or first_holder(finding) == ROOT:
        return finding.identity
    snapshot, named = heap.snapshot, _named_object(heap, finding)
    if is_held_by_c_code(heap, named) and (registry := name_of_registry(int(snapshot.address[named]))):
        return registry
    chain, edges = way_through(heap.paths, named, named)
    for depth, obj in reversed(list(enumerate(chain.tolist()))):
        if tools.has(heap, obj):
            break
        is_instance = is_owner(heap, obj) and not snapshot.code(obj)
        if obj != named and (is_instance or obj in snapshot.class_names or obj in heap.paths.modules.names):
            return dotted_name(heap.paths, obj) + spell_hops(snapshot, obj, edges[depth + 1 :], counts=False)
    # The tree in which a context keeps its variables gets deeper as it grows.
    return finding.identity.partition(" -> hamt")[0]


def is_held_by_c_code(heap: Heap, obj: int) -> bool:
    """Whether only a scan of memory has found the pointer to it. All that one struct points to so has one shape."""
    edge = int(heap.paths.parent_edge[obj])
    return edge < GARBAGE and bool(heap.snapshot.label(edge).flags & Flag.POSSIBLE)


def _named_object(heap: Heap, finding: Finding) -> int:
    """The holder, unless that does not get longer itself. Then it is the first link of the chain that it has."""
    holder, members = first_holder(finding), finding.members
    if members is None or holder in members or heap.snapshot.type_name(holder) in STREAMS:
        return holder
    return int(next(iter(members[np.equal(heap.paths.parent[members], holder)]), holder))
