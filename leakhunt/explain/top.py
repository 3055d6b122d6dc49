"""What `top` shows of one heap: its largest holders, or the inside of one of them."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np

from leakhunt.explain.selection import Selection
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.dominators import holding_labels, retained_by
from leakhunt.heap.graph.holders import (
    WORTH_LISTING,
    WORTH_LISTING_IN_C,
    TypeTotal,
    bytes_below,
    disjoint_holders,
    type_totals,
)
from leakhunt.heap.graph.hops import Hops, alike, hops_from, orphans_by_path
from leakhunt.heap.graph.lookup import DICT, values_of
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.graph.spelling import spell_hop, spell_path
from leakhunt.heap.graph.tiers import Tier
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Place

TYPES_NAMED = 3
# In bytes. A smaller key only names its value, and is no child of its own.
LARGE_KEY = 1000
# Groups of hops that differ only in their types are spelled alike. So many for each row are enough to join those.
GROUPS_SPELLED = 20


@dataclass(frozen=True)
class Row:
    """One holder, or all that have the same path."""

    path: str
    type: str
    address: int  # of the largest
    count: int
    bytes: int  # what would be freed with them
    shared_bytes: int  # what they hold besides, which others hold too
    pids: tuple[int, ...]

    @property
    def total(self) -> int:
        return self.bytes + self.shared_bytes


@dataclass(frozen=True)
class Top:
    holders: list[Row]
    types: list[TypeTotal]
    opened: Row | None = None  # the holder whose inside this is
    children: int = 0  # how many it has, listed or not


class Listing:
    def __init__(self, heap: Heap, left_out: Array | None = None) -> None:
        """`left_out` is a mask of objects that are counted elsewhere, such as those that a worker inherited."""
        self._heap, self._snapshot, self._left_out = heap, heap.snapshot, left_out
        self._size = heap.snapshot.size if left_out is None else np.where(left_out, 0, heap.snapshot.size)

    def whole(self, limit: int) -> Top:
        with ThreadPoolExecutor(1) as pool:
            types = pool.submit(self._types, None if self._left_out is None else self._snapshot.is_object)
            under = bytes_below(self._heap, self._size)
            groups = sorted(self._like_holders(under), key=lambda group: -under[group].sum())[:limit]
            paths = [spell_path(self._heap.paths, int(group[0]), keys=len(group) == 1) for group in groups]
            return Top(self._rows(paths, groups, under), types.result())

    def inside(self, selection: Selection, limit: int) -> Top:
        """One holder has a row for each child. Many have a row for each way in which they hold something."""
        snapshot, paths, holders = self._snapshot, self._heap.paths, selection.objects
        under = bytes_below(self._heap, self._size)
        exits = self._exits(selection)
        listed = [self._without_small_keys(each, under) for each in exits] if len(holders) == 1 else exits
        named = (self._each_child if len(holders) == 1 else self._each_hop)(listed, under, limit)
        prefix = selection.path.removesuffix(DICT)
        rows = self._rows([prefix + hop for hop, _ in named], [children for _, children in named], under)
        children = np.concatenate([np.empty(0, np.int64), *(snapshot.edge_target[edges] for _, edges in exits)])
        count = sum(int(np.count_nonzero(under[snapshot.edge_target[edges]])) for _, edges in listed)
        is_inside = np.zeros(len(snapshot), bool)
        is_inside[holders] = is_inside[children] = True
        is_inside = kernels.inherit(paths.order, paths.parent, is_inside).astype(bool)
        (opened,) = self._rows([selection.path], [holders], under, total=int(self._size[is_inside].sum()))
        return Top(
            rows,
            self._types(is_inside & (snapshot.place != Place.PSEUDO)),
            opened,
            count,
        )

    def _types(self, chosen: Array | None) -> list[TypeTotal]:
        if chosen is not None and self._left_out is not None:
            chosen = chosen & ~self._left_out
        return type_totals(self._snapshot, None if chosen is None else np.flatnonzero(chosen))

    def _like_holders(self, under: Array) -> list[Array]:
        """Holders with the same path are one, as the outputs of a notebook or a local of many threads are."""
        snapshot, paths = self._snapshot, self._heap.paths
        found = disjoint_holders(self._heap, under)
        last_hops = [snapshot.label(edge) if edge < GARBAGE else edge for edge in paths.parent_edge[found].tolist()]
        uses = Counter(last_hops)
        groups: dict[str | int, list[int]] = {}
        for obj, hop in zip(found, last_hops, strict=True):
            # Only those that end alike are worth spelling.
            groups.setdefault(spell_path(paths, obj) if uses[hop] > 1 else obj, []).append(obj)
        orphans = self._orphans(under)
        for path, group in list(groups.items()):
            if paths.parent_edge[group[0]] >= GARBAGE:
                orphans.setdefault(spell_path(paths, group[0]), []).extend(groups.pop(path))
        lone = np.array([group[0] for group in groups.values() if len(group) == 1], np.int64)
        sums = [np.array(group) for group in orphans.values()]
        for group in (each for each in groups.values() if len(each) > 1):
            sums.append(self._with_siblings(group, lone, under))
            lone = lone[~np.isin(lone, sums[-1])]
        return [*sums, *lone[:, None]]

    def _orphans(self, under: Array) -> dict[str, list[int]]:
        """Garbage, and what has no known owner, by path. These are each too small to be listed, but add up to much."""
        least, found = under[ROOT] * WORTH_LISTING, {}
        for path, group in orphans_by_path(self._heap.paths):
            small = group[under[group] < least]
            is_native = self._snapshot.place[group[0]] == Place.NATIVE
            if under[small].sum() > max(least, WORTH_LISTING_IN_C * is_native):
                found[path] = small.tolist()
        return found

    def _with_siblings(self, group: list[int], lone: Array, under: Array) -> Array:
        """Adds those that are too small to be listed, and the `lone` holders that go by another name, such as `_`."""
        snapshot, paths = self._snapshot, self._heap.paths
        edges = snapshot.edges_of(distinct(paths.parent[group]))
        edges = edges[np.isin(snapshot.edge_label[edges], snapshot.edge_label[paths.parent_edge[group]])]
        edges = edges[np.isin(snapshot.type[snapshot.edge_target[edges]], snapshot.type[group])]
        siblings = snapshot.edge_target[edges]
        is_small = (paths.parent_edge[siblings] == edges) & (under[siblings] < under[group].min())
        return np.append(group, distinct(siblings[is_small | np.isin(siblings, lone)]))

    def _exits(self, selection: Selection) -> list[Hops]:
        """One edge to each child. What holds the holder is no child, nor is its class or a module."""
        snapshot, paths = self._snapshot, self._heap.paths
        is_chosen = np.zeros(len(snapshot), bool)
        is_chosen[selection.objects] = True
        is_taken = (kernels.subtree_sums(paths.order, paths.parent, is_chosen) > 0) | (paths.parent == ROOT)
        holds = holding_labels(snapshot) & (self._heap.tiers.of_labels != Tier.INCIDENTAL)
        exits = []
        for previous, edges in hops_from(snapshot, selection.frontier):
            targets = snapshot.edge_target[edges]
            is_in_tree = paths.parent_edge[targets] == edges
            is_name = (snapshot.kinds(edges) == Kind.KEY) & (previous == Kind.NAMESPACE)
            is_child = (is_in_tree | holds[snapshot.edge_label[edges]]) & ~is_taken[targets] & ~is_name
            edges = np.r_[edges[is_child & is_in_tree], edges[is_child & ~is_in_tree]]
            children, firsts = np.unique(snapshot.edge_target[edges], return_index=True)
            is_taken[children] = True
            exits.append(Hops(previous, edges[np.sort(firsts)]))
        return exits

    def _without_small_keys(self, hops: Hops, under: Array) -> Hops:
        snapshot, edges = self._snapshot, hops.edges
        is_small_key = (snapshot.kinds(edges) == Kind.KEY) & (under[snapshot.edge_target[edges]] < LARGE_KEY)
        return Hops(hops.previous, edges[~is_small_key])

    def _each_child(self, exits: list[Hops], under: Array, limit: int) -> list[tuple[str, Array]]:
        targets = self._snapshot.edge_target
        largest = [
            (previous, edge)
            for previous, edges in exits
            for edge in edges[np.argsort(-under[targets[edges]], kind="stable")[:limit]].tolist()
        ]
        largest.sort(key=lambda each: -under[targets[each[1]]])
        return [(spell_hop(self._snapshot, edge, kind, keys=True), targets[[edge]]) for kind, edge in largest[:limit]]

    def _each_hop(self, exits: list[Hops], under: Array, limit: int) -> list[tuple[str, Array]]:
        targets = self._snapshot.edge_target
        groups = [(hops.previous, edges) for hops in exits for edges in alike(self._snapshot, hops)]
        groups.sort(key=lambda group: -under[targets[group[1]]].sum())
        by_hop: dict[str, list[Array]] = {}
        for previous, edges in groups[: GROUPS_SPELLED * limit]:
            hop = spell_hop(self._snapshot, int(edges[0]), previous, keys=False)
            by_hop.setdefault(hop, []).append(targets[edges])
        named = [(hop, np.concatenate(parts)) for hop, parts in by_hop.items()]
        return sorted(named, key=lambda each: -under[each[1]].sum())[:limit]

    def _rows(self, paths: list[str], groups: list[Array], under: Array, total: int | None = None) -> list[Row]:
        snapshot, rows = self._snapshot, []
        retained, below = (each.tolist() for each in retained_by(self._heap.paths, groups, self._size))
        for path, group, own, held in zip(paths, groups, retained, below, strict=True):
            values = values_of(snapshot, group[np.argsort(-under[group], kind="stable")])
            numbers, firsts = np.unique(snapshot.type[values], return_index=True)
            names = list(dict.fromkeys(snapshot.type_names[number] for number in numbers[np.argsort(firsts)].tolist()))
            types = ", ".join(names[:TYPES_NAMED] + ["..."] * (len(names) > TYPES_NAMED))
            address = int(snapshot.address[values[0]]) if len(values) else 0
            rows.append(Row(path, types, address, len(group), own, (total or held) - own, (snapshot.process.pid,)))
        return sorted(rows, key=lambda row: -row.total)
