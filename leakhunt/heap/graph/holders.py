"""What is in memory now: by type, and by who holds it."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.dominators import retained_by
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.graph.spelling import spell_path
from leakhunt.heap.labels import Flag, Kind, Label
from leakhunt.heap.snapshot import ROOT, Array, Place, Snapshot

# As a share of the heap. This bounds the search to a thousand objects at each depth.
WORTH_LISTING = 0.001
# Every interpreter has a few native tables of less than this, mostly never touched.
WORTH_LISTING_IN_C = 1_000_000
# An object gives way to its parts if they have this share of its bytes,
NEARLY_ALL = 0.8
# and an attribute with less than this share is no part worth a row of its own.
A_REAL_PART = 0.005

Hop = tuple[Label, str]  # and the type that it leads from


class TypeTotal(NamedTuple):
    name: str
    objects: int
    bytes: int


@dataclass(frozen=True)
class Holder:
    obj: int
    path: str
    type: str
    address: int
    bytes: int  # what would be freed with it
    shared_bytes: int  # what it holds besides, which others hold too


def type_totals(snapshot: Snapshot, objects: Array | None = None) -> list[TypeTotal]:
    """Largest first. Types of one name count as one."""
    chosen = slice(None) if objects is None else objects
    counts, sizes = kernels.count_and_sum(snapshot.type[chosen], snapshot.size[chosen], len(snapshot.types))
    # Native blocks are listed only where they were asked for.
    counts[snapshot.type[~snapshot.is_object if objects is None else snapshot.place == Place.PSEUDO]] = 0
    totals: dict[str, TypeTotal] = {}
    for number in np.flatnonzero(counts).tolist():
        name = snapshot.type_names[number]
        _, count, size = totals.get(name, (name, 0, 0))
        totals[name] = TypeTotal(name, count + int(counts[number]), size + int(sizes[number]))
    return sorted(totals.values(), key=lambda total: (-total.bytes, total.name))


def largest_holders(heap: Heap, limit: int) -> list[Holder]:
    snapshot = heap.snapshot
    objects = disjoint_holders(heap, bytes_below(heap, snapshot.size))[:limit]
    retained, below = (each.tolist() for each in retained_by(heap.paths, objects))
    return [
        Holder(
            obj,
            spell_path(heap.paths, obj, keys=True),
            snapshot.type_name(obj),
            int(snapshot.address[obj]),
            own,
            total - own,
        )
        for obj, own, total in zip(objects, retained, below, strict=True)
    ]


def bytes_below(heap: Heap, size: Array) -> Array:
    """Each object's size, with that of all below it in the tree of paths."""
    with ThreadPoolExecutor(1) as pool:
        # Fresh memory for this copy can take as long as the search for paths.
        sums, paths = pool.submit(size.astype, np.int64), heap.paths
    return kernels.add_to_ancestors(paths.order, paths.parent, sums.result())


def disjoint_holders(heap: Heap, under: Array) -> list[int]:
    """The holders that have most `under` them, largest first. None is under another.

    A container is listed, rather than the module that has it or each of its items.
    """
    snapshot, paths = heap.snapshot, heap.paths
    large = np.flatnonzero(under >= max(under[ROOT] * WORTH_LISTING, 1))[1:]
    large = large[np.argsort(paths.parent[large], kind="stable")]
    parents = paths.parent[large]
    found: list[int] = []
    waiting: list[tuple[int, frozenset[Hop]]] = [(ROOT, frozenset())]
    while waiting:
        obj, taken = waiting.pop()
        children = large[slice(*parents.searchsorted(np.array([obj, obj + 1], parents.dtype)))].tolist()
        parts = [
            child
            for child in children
            if obj == ROOT or _is_part(heap, child, under[child] / max(under[obj], 1), taken)
        ]
        if obj == ROOT or (parts and under[parts].sum() >= NEARLY_ALL * under[obj]):
            waiting += [(part, taken if obj == ROOT else taken | {_hop_to(heap, part)}) for part in parts]
        elif snapshot.place[obj] < Place.PSEUDO or under[obj] >= WORTH_LISTING_IN_C:
            found.append(obj)
    return sorted(found, key=lambda obj: -under[obj])


def _hop_to(heap: Heap, obj: int) -> Hop:
    edge = heap.paths.parent_edge[obj]
    label = heap.snapshot.label(edge) if edge < GARBAGE else Label(Kind.ROOT, Flag(0), None)
    return label, heap.snapshot.type_name(heap.paths.parent[obj])


def _is_part(heap: Heap, child: int, share: float, taken: frozenset[Hop]) -> bool:
    """Whether the child is a thing of its own, and not one of many items or the next link of a chain."""
    hop = (kind, _, name), _ = _hop_to(heap, child)
    is_attribute = name or _hop_to(heap, int(heap.paths.parent[child]))[0].kind == Kind.NAMESPACE
    return kind in (Kind.NAMESPACE, Kind.FRAME) or (
        hop not in taken and share >= (A_REAL_PART if is_attribute else NEARLY_ALL)
    )
