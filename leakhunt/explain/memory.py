"""All that `leakhunt memory` says about one snapshot."""

from dataclasses import dataclass

import numpy as np

from leakhunt.diagnose.footprint import Footprint, measure_footprint
from leakhunt.diagnose.kinds.fragmentation import Survivors, find_survivors
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.holders import TypeTotal, type_totals
from leakhunt.heap.graph.paths import GARBAGE, UNOWNED, unexplained_references
from leakhunt.heap.graph.spelling import spell_path
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import IMMORTAL, Array, Place, Process
from leakhunt.model.pymalloc.pools import Pools

SHOWN = 5
MANY_REFERENCES, STATIC_COUNT = 10_000, 900_000_000


@dataclass(frozen=True)
class SizeClass:
    block_size: int
    pools: int
    blocks_in_use: int
    free_blocks: int


@dataclass(frozen=True)
class Owner:
    path: str
    blocks: int
    bytes: int


@dataclass(frozen=True)
class Overcounted:
    """An object with many more references than anything explains. C code may be losing one at each call."""

    path: str
    type: str
    unexplained: int


@dataclass(frozen=True)
class MemoryReport:
    process: Process
    footprint: Footprint
    arenas: int
    size_classes: list[SizeClass]
    survivors: list[Survivors]
    native_owners: list[Owner]
    lost_blocks: list[TypeTotal]  # native blocks that nothing points to
    ownerless: list[TypeTotal]  # objects with references that nothing explains, and no path
    overcounted: list[Overcounted]
    immortal_strings: TypeTotal  # that only the table of interned strings has


def describe_memory(heap: Heap) -> MemoryReport:
    snapshot, paths = heap.snapshot, heap.paths
    is_native, has_no_path = snapshot.place == Place.NATIVE, paths.parent_edge == UNOWNED
    has_edge = np.flatnonzero(paths.parent_edge < GARBAGE)
    interned = has_edge[(snapshot.labels["kind"] == Kind.INTERNED)[snapshot.edge_label[paths.parent_edge[has_edge]]]]
    interned = interned[snapshot.flags[interned] & IMMORTAL != 0]
    return MemoryReport(
        process=snapshot.process,
        footprint=measure_footprint(heap),
        arenas=len(snapshot.arenas),
        size_classes=_size_classes(Pools(snapshot)),
        survivors=[survivors for survivors, _ in find_survivors(heap, SHOWN)],
        native_owners=_native_owners(heap, is_native),
        lost_blocks=type_totals(snapshot, np.flatnonzero(is_native & has_no_path))[:SHOWN],
        ownerless=type_totals(snapshot, np.flatnonzero(snapshot.is_object & has_no_path))[:SHOWN],
        overcounted=_overcounted(heap),
        immortal_strings=TypeTotal("str", len(interned), int(snapshot.size[interned].sum())),
    )


def _overcounted(heap: Heap) -> list[Overcounted]:
    snapshot, unexplained = heap.snapshot, unexplained_references(heap.snapshot)
    # Before 3.12, static objects start with a count of nearly a billion instead of being immortal.
    objects = np.flatnonzero((unexplained >= MANY_REFERENCES) & (unexplained < STATIC_COUNT))
    return [
        Overcounted(spell_path(heap.paths, obj), snapshot.type_name(obj), int(unexplained[obj]))
        for obj in objects[np.argsort(-unexplained[objects])][:SHOWN].tolist()
    ]


def _size_classes(pools: Pools) -> list[SizeClass]:
    in_use = pools.blocks_in_use > 0
    found = []
    for size in distinct(pools.block_size[in_use]).tolist():
        chosen = in_use & (pools.block_size == size)
        used = int(pools.blocks_in_use[chosen].sum())
        found.append(SizeClass(size, int(chosen.sum()), used, int(pools.capacity[chosen].sum()) - used))
    return found


def _native_owners(heap: Heap, is_native: Array) -> list[Owner]:
    """Each block counts towards the first native block on its path, and those are grouped by shape."""
    snapshot, paths, shapes = heap.snapshot, heap.paths, heap.shapes
    is_first = is_native & ~is_native[paths.parent]
    entry = kernels.inherit(paths.order, paths.parent, np.where(is_first, shapes.of, 0))
    lost = kernels.inherit(paths.order, paths.parent, is_native & (paths.parent_edge == UNOWNED))
    blocks = np.flatnonzero(is_native & (lost == 0))
    counts, sizes = kernels.count_and_sum(entry[blocks], snapshot.size[blocks], len(shapes.table))
    return [
        Owner(
            spell_path(paths, int(np.flatnonzero(is_first & (shapes.of == shape))[0])),
            int(counts[shape]),
            int(sizes[shape]),
        )
        for shape in np.argsort(-sizes, kind="stable")[:SHOWN].tolist()
        if counts[shape]
    ]
