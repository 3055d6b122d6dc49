"""The model beside reality, for one live snapshot. The model is given the snapshot, and never the real answer."""

import mmap
from collections.abc import Mapping

import numpy as np

from leakhunt.diagnose.allocator_replay import compare_stats
from leakhunt.diagnose.comparison import Comparison
from leakhunt.errors import LeakhuntError
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.garbage import untracked_first
from leakhunt.heap.graph.holders import type_totals
from leakhunt.heap.snapshot import Array, Snapshot, Use
from leakhunt.model.pymalloc import Pymalloc, parse_debugmallocstats
from leakhunt.model.pymalloc.pools import Pools


def compare_unreachable(heap: Heap, real: Array) -> Comparison:
    predicted = heap.snapshot.address[heap.unreachable]
    agreement = "the same objects, by address"
    if heap.snapshot.process.is_free_threaded:
        real = np.setdiff1d(real, heap.snapshot.address[untracked_first(heap.snapshot)])
        agreement += "; nested tuples of plain values are not compared"
    differing = np.setxor1d(predicted, real)
    note = f"{len(differing):,} differ, one at {int(differing[0]):#x}" if len(differing) else agreement
    return Comparison("unreachable objects", len(predicted), len(real), not len(differing), note)


def compare_pools(snapshot: Snapshot, debugmallocstats: str) -> list[Comparison]:
    if snapshot.process.is_free_threaded:
        raise LeakhuntError(
            "pymalloc's pools, generations and forecasts, as a free-threaded build has none of them.",
            "Verify a default build instead.",
        )
    pools = Pools(snapshot)
    model = Pymalloc(pools.geometry, map_arena=int, release_arena=int, state=pools.state())
    return compare_stats(model.stats(), parse_debugmallocstats(debugmallocstats))


def compare_malloc(snapshot: Snapshot, mallinfo: Mapping[str, int]) -> tuple[list[Comparison], list[str]]:
    """The comparisons, and why any was left out."""

    def compare(name: str, use: Use, field: str) -> Comparison:
        ours = int(snapshot.footprint[use])
        return Comparison(f"malloc: {name}", ours, mallinfo[field], ours == mallinfo[field], f"mallinfo2's {field}")

    free = compare("free bytes", Use.MALLOC_BINNED, "fordblks")
    # glibc 2.43 adds 16 bytes too many each time that it resizes a mapping.
    if mallinfo["hblkhd"] % mmap.PAGESIZE:
        return [free], ["malloc's own count of mapped bytes has drifted: it is not a whole number of pages."]
    return [free, compare("mapped bytes", Use.MALLOC_MAPPED, "hblkhd")], []


def compare_census(heap: Heap, counts: Mapping[str, int], sizes: Mapping[int, int]) -> list[Comparison]:
    """Against objgraph's count of each type, and pympler's size of each structure, which is given by address."""
    snapshot = heap.snapshot
    ours = {total.name: total.objects for total in type_totals(snapshot)}
    wrong = [name for name, count in counts.items() if ours.get(name, 0) != count]
    retained = {address: int(heap.dominators.retained[snapshot.address == address].sum()) for address in sizes}
    return [
        Comparison(
            "objects by type",
            sum(ours.get(name, 0) for name in counts),
            sum(counts.values()),
            not wrong,
            f"{wrong[0]} differs" if wrong else f"objgraph, {len(counts)} types",
        ),
        Comparison(
            "sizes", sum(retained.values()), sum(sizes.values()), retained == sizes, f"pympler, {len(sizes)} structures"
        ),
    ]
