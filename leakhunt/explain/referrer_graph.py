"""The paths of `why` as one small graph. Objects of one shape are one node, so its size is not the leak's."""

from dataclasses import dataclass

import numpy as np

from leakhunt.explain.referrers import Explanation, Group
from leakhunt.explain.tree import bare, is_namespace, last_step, step
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.dominators import holding_labels
from leakhunt.heap.graph.holders import type_totals
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.snapshot import ROOT, Array

# Of a longer path, the middle is left out.
FIRST_HOPS, LAST_HOPS = 3, 5
MANY = 2
# Shares of the largest path's bytes.
WORTH_DRAWING, WORTH_CUTTING = 0.01, 0.25


@dataclass(frozen=True)
class GraphNode:
    root: str | None  # where paths start at it, its name
    types: list[str]  # largest first
    objects: int
    bytes: int  # of them, of all on the way to the objects asked about, and of what those hold
    is_asked_about: bool
    also_held_by: list[str]


@dataclass(frozen=True)
class Link:
    holder: int
    target: int
    name: str
    skipped_hops: int = 0
    is_cut: bool = False


@dataclass(frozen=True)
class ReferrerGraph:
    nodes: dict[int, GraphNode]  # by shape
    links: list[Link]
    paths_left_out: int


def referrer_graph(heap: Heap, explanation: Explanation) -> ReferrerGraph:
    largest = max((group.bytes for group in explanation.groups), default=0)
    groups = {
        int(heap.shapes.of[group.example]): group
        for group in explanation.groups
        if group.bytes >= WORTH_DRAWING * largest
    }
    chains = {shape: _chain(heap, shape) for shape in groups}
    closing = _closing_edges(heap, list(groups.values()))
    loop_links = [_closing_link(heap, edge) for edge in closing[:1].tolist()]
    cuts = {
        _cut(heap, chains[shape])
        for shape, group in groups.items()
        if group.bytes >= WORTH_CUTTING * largest and not (loop_links and heap.garbage.dead[group.example])
    }
    ways = [*chains.values(), *(_chain(heap, link.holder) for link in loop_links)]
    drawn = {shape for chain in ways for shape in chain[:FIRST_HOPS] + chain[-LAST_HOPS:]}
    drawn |= {end for cut in cuts if cut for end in (cut, int(heap.shapes.parent[cut]))}
    members, sizes = _on_the_way(heap, list(groups.values()), heap.snapshot.holder_of(closing))
    nodes = {shape: _node(heap, members[shape], int(sizes[shape]), groups.get(shape)) for shape in sorted(drawn)}
    links = [link for shape in nodes for link in _links_to(heap, shape, members[shape], drawn, shape in cuts)]
    too_small = sum(heap.shapes.of[group.example] not in drawn for group in explanation.groups)
    return ReferrerGraph(nodes, links + loop_links, explanation.groups_left_out + too_small)


def _chain(heap: Heap, shape: int) -> list[int]:
    chain = []
    while shape != ROOT:
        chain.append(shape)
        shape = int(heap.shapes.parent[shape])
    return chain[::-1]


def _cut(heap: Heap, chain: list[int]) -> int | None:
    """The shape at which few objects become many, or else the last. What hangs from the root has no edge to cut."""
    entries = heap.shapes.table["entries"][chain]
    if len(chain) < 2:
        return None
    fan_out = entries[1:] / entries[:-1]
    return chain[1 + int(fan_out.argmax())] if fan_out.max() >= MANY else chain[-1]


def _closing_edges(heap: Heap, groups: list[Group]) -> Array:
    """In dead cycles, the edges that lead round to where the paths start, from the shape that has most of them."""
    snapshot, paths, shape_of = heap.snapshot, heap.paths, heap.shapes.of
    dead = [group.members for group in groups if heap.garbage.dead[group.example]]
    if not dead:
        return np.empty(0, int)
    is_member = np.zeros(len(snapshot), bool)
    is_member[np.concatenate(dead)] = True
    starts = (kernels.subtree_sums(paths.order, paths.parent, is_member) > 0) & (paths.parent_edge == GARBAGE)
    edges = snapshot.edges_to(np.flatnonzero(starts))
    edges = edges[holding_labels(snapshot)[snapshot.edge_label[edges]] & heap.garbage.dead[snapshot.holder_of(edges)]]
    holders = shape_of[snapshot.holder_of(edges)]
    return np.asarray(edges[holders == np.bincount(holders, minlength=1).argmax()])


def _closing_link(heap: Heap, edge: int) -> Link:
    holder, target = int(heap.snapshot.holder_of(np.array(edge))), heap.snapshot.edge_target[edge]
    return Link(int(heap.shapes.of[holder]), int(heap.shapes.of[target]), bare(step(heap, holder, edge)), is_cut=True)


def _on_the_way(heap: Heap, groups: list[Group], also: Array) -> tuple[dict[int, Array], Array]:
    """For each shape, its objects that lead to the groups' members or to `also`, and the bytes held that way."""
    paths, shapes = heap.paths, heap.shapes
    is_member = np.zeros(len(heap.snapshot), bool)
    for group in groups:
        is_member[group.members] = True
    is_end = is_member.copy()
    is_end[also] = True
    leads = kernels.subtree_sums(paths.order, paths.parent, is_end) > 0
    counted = leads | (kernels.inherit(paths.order, paths.parent, is_member) != 0)
    _, sizes = kernels.count_and_sum(shapes.of[counted], heap.snapshot.size[counted], len(shapes.table))
    objects = np.flatnonzero(leads)
    objects = objects[is_member[objects] | ~is_namespace(heap, objects)]
    objects = objects[np.argsort(shapes.of[objects], kind="stable")]
    found, starts = np.unique(shapes.of[objects], return_index=True)
    return dict(zip(found.tolist(), np.split(objects, starts[1:]), strict=False)), shapes.totals(sizes)


def _node(heap: Heap, objects: Array, size: int, group: Group | None) -> GraphNode:
    objects, first = (group.members if group else objects), int(objects[0])
    return GraphNode(
        root=last_step(heap, first) if heap.shapes.parent[heap.shapes.of[first]] == ROOT else None,
        types=[total.name for total in type_totals(heap.snapshot, objects)] or [heap.snapshot.type_name(first)],
        objects=len(objects),
        bytes=size,
        is_asked_about=group is not None,
        also_held_by=group.also_held_by if group else [],
    )


def _links_to(heap: Heap, shape: int, objects: Array, drawn: set[int], is_cut: bool) -> list[Link]:
    """One from the shape above, and one from each shape below that goes round to this one again, as a chain does."""
    above = _chain(heap, shape)[:-1][::-1]
    objects = objects[~is_namespace(heap, objects)]
    holders, examples = np.unique(heap.shapes.of[heap.paths.parent[objects]], return_index=True)
    names = {
        holder: bare(last_step(heap, example))
        for holder, example in zip(holders.tolist(), objects[examples].tolist(), strict=True)
    }
    back = [Link(holder, shape, name) for holder, name in names.items() if holder >= shape and holder in drawn]
    for skipped, holder in enumerate(above):
        if holder in drawn:
            return [Link(holder, shape, names[above[0]], skipped, is_cut), *back]
    return back
