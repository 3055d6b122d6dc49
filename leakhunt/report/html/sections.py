"""The sections about one heap, as JSON. Every list has a limit, so the page's size does not depend on the heap's."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.footprint import PYMALLOC_FREE
from leakhunt.diagnose.growth.history import Census
from leakhunt.explain.collector import describe_collector
from leakhunt.explain.pages import page_rows
from leakhunt.explain.tree import branches, weightiest
from leakhunt.heap.dump import Dump
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.holders import TypeTotal, type_totals
from leakhunt.heap.snapshot import ROOT, Array, Snapshot
from leakhunt.model.pymalloc.pools import Pools
from leakhunt.report import health, meanings
from leakhunt.report.collector import full_collection
from leakhunt.report.names import printable

PROCESS_LIMIT = 8
# The processes share these.
BRANCH_LIMIT, TYPE_LIMIT, ARENA_LIMIT = 6000, 8000, 4096
LONGEST_NAME, LONGEST_PATH = 120, 1000
# A pool is two characters, counted from this one: its tenths in use, rounded up, and its size class.
FIRST_CHARACTER = ord("A")


class Subject(NamedTuple):
    label: str
    heap: Heap
    census: Census
    changes: Array | None  # by shape, in bytes used since an earlier snapshot; they colour the flame graph
    named: Mapping[str, int]  # the paths that the report prints, each with the shape that it ends at
    findings: Sequence[Finding] = ()
    unexplained_growth: str | None = None


def sections(subject: Subject, sharing: int) -> dict[str, Any]:
    """`sharing` is how many heaps the page has."""
    snapshot = subject.heap.snapshot
    return {
        "label": printable(subject.label, LONGEST_NAME),
        "interpreter": printable(snapshot.process.interpreter),
        "taken": snapshot.process.taken,
        "flames": _flames(subject, BRANCH_LIMIT // sharing),
        "types": _types(snapshot, TYPE_LIMIT // sharing),
        **(_dumped(snapshot) if isinstance(snapshot, Dump) else _captured(subject, sharing)),
    }


def _dumped(dump: Dump) -> dict[str, Any]:
    return {"footprint": {"rows": _with_meanings(page_rows(dump))}, "pages": dump.pages}


def _captured(subject: Subject, sharing: int) -> dict[str, Any]:
    footprint = subject.census.footprint
    return {
        "footprint": {
            "rows": _with_meanings([*footprint.rows, (meanings.UNEXPLAINED, footprint.unexplained)]),
            "notWalked": footprint.not_walked,
            "health": health.of_rss(footprint, subject.findings, subject.unexplained_growth),
        },
        "collector": _collector(subject),
        "arenas": _arenas(subject, ARENA_LIMIT // sharing) if len(subject.heap.snapshot.arenas) else None,
    }


def _with_meanings(rows: Iterable[tuple[str, int]]) -> list[tuple[str, str, int]]:
    return [(name, meanings.OF_MEMORY[name], size) for name, size in rows]


def _flames(subject: Subject, limit: int) -> dict[str, Any]:
    """Rows of parent row, step, title, objects, bytes, change, and the sum of all the gains below."""
    heap, shapes = subject.heap, subject.heap.shapes
    changes = np.zeros(len(shapes.table), np.int64) if subject.changes is None else subject.changes
    gains = np.maximum(changes, 0)
    # Scaled, so that a small leak in a large heap gets as many rows as the heap does.
    weights = shapes.table["bytes"] + gains * (shapes.total_bytes[ROOT] // max(gains.sum(), 1))
    figures = np.column_stack(
        [shapes.table["entries"], shapes.total_bytes, shapes.totals(changes), shapes.totals(gains)]
    )
    rows, row_of = [(-1, "", "all", *figures[ROOT].tolist())], {ROOT: 0}
    for branch in branches(heap, weightiest(heap, weights, limit, always=subject.named.values())):
        row_of[branch.shape] = len(rows)
        names = printable(branch.step, LONGEST_NAME), printable(branch.title, LONGEST_NAME)
        rows.append((row_of[branch.parent], *names, *figures[branch.shape].tolist()))
    return {
        "rows": rows,
        "named": [(printable(path, LONGEST_PATH), row_of[shape]) for path, shape in subject.named.items()],
        "isCompared": subject.changes is not None,
        "isPruned": len(rows) < int(np.count_nonzero(shapes.total_bytes)),
    }


def _types(snapshot: Snapshot, limit: int) -> list[tuple[str, int, int]]:
    totals = type_totals(snapshot)
    if rest := totals[limit:]:
        objects, size = sum(each.objects for each in rest), sum(each.bytes for each in rest)
        totals[limit:] = [TypeTotal(f"({len(rest):,} smaller types)", objects, size)]
    return [(printable(name, LONGEST_NAME), objects, size) for name, objects, size in totals]


def _collector(subject: Subject) -> dict[str, Any]:
    state = describe_collector(subject.heap)
    collector, meaning = state.collector, meanings.of_populations(subject.heap.snapshot)
    counters = zip(collector.counts, collector.thresholds, collector.statistics, strict=True)
    return {
        "populations": [(each.name, meaning[each.name], each.objects, each.bytes) for each in state.populations],
        "counters": [(count, threshold, runs, freed) for count, threshold, (runs, freed, _) in counters],
        "aboutCounters": meanings.of_counters(subject.heap.snapshot),
        "fullCollection": full_collection(state),
        "health": health.of_collector(state, subject.findings),
    }


def _arenas(subject: Subject, limit: int) -> dict[str, Any]:
    pools, bases = Pools(subject.heap.snapshot), subject.heap.snapshot.arenas["base"]
    geometry = pools.geometry
    shape = len(bases), geometry.arena_size // geometry.pool_size
    position = ((pools.table["address"] - pools.table["arena"]) // geometry.pool_size).clip(0, shape[1] - 1)
    tenths, classes = np.zeros((2, *shape), np.uint8)
    tenths[pools.arena_of_pool, position] = np.ceil(10 * pools.blocks_in_use / pools.capacity).clip(0, 10)
    classes[pools.arena_of_pool, position] = pools.table["size_class"]
    # An arena that is not aligned to the size of a pool has room for one fewer.
    exists = np.arange(shape[1]) < pools.pools_in_arenas[:, None]
    used = np.bincount(pools.arena_of_pool, pools.blocks_in_use * pools.block_size, len(bases))

    def characters(numbers: Array, row: int) -> str:
        return bytes(numbers[row, exists[row]] + FIRST_CHARACTER).decode()

    return {
        "count": len(bases),
        "arenaSize": geometry.arena_size,
        "poolSize": geometry.pool_size,
        "alignment": geometry.alignment,
        "largestBlock": geometry.largest_request,
        "poolsByTenths": np.bincount(tenths[exists], minlength=11).tolist(),
        "health": health.of_arenas(int(used.sum()), subject.census.footprint[PYMALLOC_FREE], subject.findings),
        "shown": [
            (f"{bases[row]:#x}", int(used[row]), characters(tenths, row), characters(classes, row))
            for row in np.argsort(bases)[:: -(-len(bases) // limit)].tolist()
        ],
    }
