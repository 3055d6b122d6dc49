"""Free memory that the allocators cannot give back, and the survivors that pin it."""

from dataclasses import dataclass

import numpy as np

from leakhunt import units
from leakhunt.diagnose import footprint
from leakhunt.diagnose.finding import Advice, Evidence, Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.kinds.figures import measured, sizes
from leakhunt.diagnose.standing import Standing
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.spelling import spell_path
from leakhunt.heap.snapshot import Array
from leakhunt.model.pymalloc.pools import Pools

# The share of a pool or an arena that is in use.
NEARLY_EMPTY = 0.2
# In bytes: one arena, the least that pymalloc can strand.
SMALLEST_GROWTH = 1_000_000
# Growth that has stopped takes this many bytes, which is more than a warm-up strands.
LEVELLED_GROWTH = 4_000_000
# Free memory that does not grow is worth a finding when it is over both of these in every snapshot.
LARGE, LARGE_SHARE = 50_000_000, 0.3


@dataclass(frozen=True)
class Survivors:
    path: str
    objects: int
    bytes: int
    pools: int  # the nearly empty pools that they are in
    arenas: int  # the nearly empty arenas


def find_survivors(heap: Heap, limit: int) -> list[tuple[Survivors, Array]]:
    """The objects in nearly empty pools, by who holds them, with the groups that pin most pools first."""
    snapshot, pools, shapes = heap.snapshot, Pools(heap.snapshot), heap.shapes
    is_sparse = np.concatenate([[False], pools.blocks_in_use <= NEARLY_EMPTY * pools.capacity])
    used = np.bincount(pools.arena_of_pool, pools.blocks_in_use * pools.block_size, len(snapshot.arenas))
    objects = np.flatnonzero(is_sparse[pools.of_objects] & snapshot.is_object)
    pairs = distinct(shapes.of[objects].astype(np.int64) << 32 | pools.of_objects[objects])
    pinned = np.bincount(pairs >> 32)
    found = []
    for shape in np.argsort(-pinned, kind="stable")[: min(limit, np.count_nonzero(pinned))].tolist():
        members = objects[shapes.of[objects] == shape]
        arenas = distinct(pools.arena_of_pool[pools.of_objects[members] - 1])
        sparse_arenas = int(np.count_nonzero(used[arenas] <= NEARLY_EMPTY * pools.geometry.arena_size))
        path = spell_path(heap.paths, int(members[-1]))
        found.append(
            (
                Survivors(path, len(members), int(snapshot.size[members].sum()), int(pinned[shape]), sparse_arenas),
                members,
            )
        )
    return found


def findings(history: History) -> list[Finding]:
    timeline, censuses = history.timeline, history.censuses
    memory, stranded = np.array([(census.process.anonymous, census.stranded_bytes) for census in censuses]).T
    in_pymalloc, in_malloc = np.array(
        [(each.footprint[footprint.PYMALLOC_FREE], each.footprint[footprint.MALLOC_FREE]) for each in censuses]
    ).T

    def matters(growing: Array, free: Array) -> bool:
        # Where a container is being drained, free memory grows but the process does not.
        is_in_step = 0.25 < timeline.rate(growing) / max(timeline.rate(memory), 1) < 4
        gained, is_much = growing[-1] - growing[0], free[-1] >= LARGE_SHARE * memory[-1]
        # Unlike a cache, free memory that has levelled off is still wasted.
        has_grown = timeline.standing(growing) >= Standing.LEVELLING and gained >= LEVELLED_GROWTH and is_much
        grows = is_in_step and (timeline.grows(growing, SMALLEST_GROWTH) or has_grown)
        return bool(grows or (free >= np.maximum(LARGE, LARGE_SHARE * memory)).all())

    found = []
    if matters(stranded, in_pymalloc):
        found.append(_in_pymalloc(history, stranded, int(in_pymalloc[-1])))
    if matters(in_malloc, in_malloc):
        advice = Advice(
            "malloc has free chunks between chunks that are in use, and gives memory back only from the top of a heap.",
            "Call malloc_trim(0) after large jobs, or compare settings with `leakhunt tune --allocators`.",
        )
        found.append(_finding(history, "malloc", in_malloc, int(in_malloc[-1]), advice))
    return found


def _in_pymalloc(history: History, series: Array, free: int) -> Finding:
    advice = Advice(
        "A few objects outlive the large batches that they were made in. Each keeps a whole pool, and its arena,"
        " from going back.",
        "Copy the survivors once the batch is freed, keep them packed in one buffer, or do the batch in a subprocess.",
    )
    found = find_survivors(history.heap, 1)
    if not found:
        return _finding(history, "pymalloc", series, free, advice)
    ((survivors, members),) = found
    few = f"{units.counted(survivors.objects, 'object')} of {units.size(survivors.bytes)} in all"
    pins = Evidence("measured", "survivors", f"{few} keep {survivors.pools:,} nearly empty pools.")
    return Finding(
        kind="fragmentation",
        path=survivors.path,
        shape_key=history.heap.shapes.key_of(members[-1]),
        identity="pymalloc",
        advice=advice,
        is_leak=False,
        evidence=[sizes(series), pins],
        **measured(history, series, members) | {"bytes": free},
    )


def _finding(history: History, allocator: str, series: Array, free: int, advice: Advice) -> Finding:
    """One that names no survivors."""
    return Finding(
        kind="fragmentation",
        path=None,
        identity=allocator,
        advice=advice,
        is_leak=False,
        evidence=[sizes(series)],
        **measured(history, series) | {"bytes": free},
    )
