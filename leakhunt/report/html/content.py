"""What the page shows, as JSON. Every list has a limit, so the page's size does not depend on the heap's."""

from typing import Any

import numpy as np

from leakhunt import __version__
from leakhunt.diagnose.finding import Finding
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.verdict import Diagnosis
from leakhunt.explain.collector import describe_collector
from leakhunt.explain.pages import page_rows
from leakhunt.explain.tree import branches, trends, weightiest
from leakhunt.heap.dump import Dump
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.holders import TypeTotal, type_totals
from leakhunt.heap.snapshot import ROOT, Array, Snapshot
from leakhunt.model.pymalloc.pools import Pools
from leakhunt.report import findings
from leakhunt.report.names import printable
from leakhunt.report.stacks import whole_stacks

PROCESS_LIMIT = 8
TREND_LIMIT = 6
# The processes share these.
BRANCH_LIMIT, TYPE_LIMIT, ARENA_LIMIT = 6000, 8000, 4096
LONGEST_NAME, LONGEST_PATH = 120, 1000
# A pool is two characters, counted from this one: its tenths in use, rounded up, and its size class.
FIRST_CHARACTER = ord("A")


def content(diagnosis: Diagnosis) -> dict[str, Any]:
    rank = {finding.pid: position for position, finding in reversed(list(enumerate(diagnosis.findings)))}
    histories = sorted(
        diagnosis.histories, key=lambda history: (rank.get(history.pid, np.inf), -history.censuses[-1].bytes)
    )
    shown = histories[:PROCESS_LIMIT]
    has_headline = diagnosis.verdict in ("clean", "inconclusive")
    return {
        "version": __version__,
        "verdict": diagnosis.verdict,
        "headline": findings.headline(diagnosis).partition("  ")[2] if has_headline else "",
        "notes": list(map(printable, [*diagnosis.notes, *(findings.summary(diagnosis) if diagnosis.censuses else ())])),
        "findings": [_finding(diagnosis, finding) for finding in diagnosis.findings],
        "processes": [_process(history, len(shown)) for history in shown],
        "processesLeftOut": len(histories) - len(shown),
    }


def _finding(diagnosis: Diagnosis, finding: Finding) -> dict[str, Any]:
    word, heading = findings.heading(diagnosis, finding)
    return {
        "word": word,
        "heading": printable(heading),
        "path": printable(finding.path or ""),
        "contents": printable(findings.contents(finding)),
        "details": [(label, printable(text)) for label, text in findings.details(finding)],
        "stacks": [(printable(title), list(map(printable, frames))) for title, frames in whole_stacks(finding)],
    }


def _process(history: History, sharing: int) -> dict[str, Any]:
    heap, process = history.heap, history.heap.snapshot.process
    start = history.censuses[0].process.uptime
    return {
        "title": printable(f"{process.name} {process.pid or ''}".strip() + f", {process.interpreter}"),
        "taken": process.taken,
        "seconds": [round(census.process.uptime - start, 3) for census in history.censuses],
        "rss": [census.process.rss for census in history.censuses] if process.rss else None,
        "trends": [(printable(path, LONGEST_PATH), sizes) for path, sizes in trends(history, TREND_LIMIT)],
        "tree": _tree(history, BRANCH_LIMIT // sharing),
        "types": _types(heap.snapshot, TYPE_LIMIT // sharing),
        **(_dumped(heap.snapshot) if isinstance(heap.snapshot, Dump) else _captured(history, sharing)),
    }


def _dumped(dump: Dump) -> dict[str, Any]:
    return {"footprint": page_rows(dump), "pages": dump.pages}


def _captured(history: History, sharing: int) -> dict[str, Any]:
    snapshot, footprint = history.heap.snapshot, history.censuses[-1].footprint
    return {
        "footprint": [*footprint.rows, ("unexplained", footprint.unexplained)],
        "notWalked": footprint.not_walked,
        "collector": _collector(history.heap),
        "arenas": _arenas(snapshot, ARENA_LIMIT // sharing) if len(snapshot.arenas) else None,
    }


def _tree(history: History, limit: int) -> list[tuple[object, ...]]:
    """Rows of parent row, step, title, objects, bytes, change, and the sum of all the gains below."""
    heap, shapes = history.heap, history.heap.shapes
    first, last = (history.censuses[index].measures(shapes.table["key"])["used"] for index in (0, -1))
    gains = np.maximum(last - first, 0)
    # Scaled, so that a small leak in a large heap gets as many rows as the heap does.
    weights = shapes.table["bytes"] + gains * (shapes.total_bytes[ROOT] // max(gains.sum(), 1))
    figures = np.column_stack(
        [shapes.table["entries"], shapes.total_bytes, shapes.totals(last - first), shapes.totals(gains)]
    )
    rows, row_of = [(-1, "", "all", *figures[ROOT].tolist())], {ROOT: 0}
    for branch in branches(heap, weightiest(heap, weights, limit)):
        row_of[branch.shape] = len(rows)
        names = printable(branch.step, LONGEST_NAME), printable(branch.title, LONGEST_NAME)
        rows.append((row_of[branch.parent], *names, *figures[branch.shape].tolist()))
    return rows


def _types(snapshot: Snapshot, limit: int) -> list[tuple[str, int, int]]:
    totals = type_totals(snapshot)
    if rest := totals[limit:]:
        objects, size = sum(each.objects for each in rest), sum(each.bytes for each in rest)
        totals[limit:] = [TypeTotal(f"({len(rest):,} smaller types)", objects, size)]
    return [(printable(name, LONGEST_NAME), objects, size) for name, objects, size in totals]


def _collector(heap: Heap) -> dict[str, Any]:
    state = describe_collector(heap)
    collector = state.collector
    counters = zip(collector.counts, collector.thresholds, collector.statistics, strict=True)
    return {
        "enabled": collector.enabled,
        "populations": [(each.name, each.objects, each.bytes) for each in state.populations],
        "counters": [(count, threshold, runs, freed) for count, threshold, (runs, freed, _) in counters],
        "garbage": state.garbage,
        "unreachable": state.unreachable,
        "unreachableBytes": state.unreachable_bytes,
    }


def _arenas(snapshot: Snapshot, limit: int) -> dict[str, Any]:
    pools, bases = Pools(snapshot), snapshot.arenas["base"]
    geometry = pools.geometry
    shape = len(bases), geometry.arena_size // geometry.pool_size
    position = ((pools.table["address"] - pools.table["arena"]) // geometry.pool_size).clip(0, shape[1] - 1)
    tenths, classes = np.zeros((2, *shape), np.uint8)
    tenths[pools.arena_of_pool, position] = np.ceil(10 * pools.blocks_in_use / pools.capacity).clip(0, 10)
    classes[pools.arena_of_pool, position] = pools.table["size_class"]
    used = np.bincount(pools.arena_of_pool, pools.blocks_in_use * pools.block_size, len(bases))

    def characters(numbers: Array) -> str:
        return bytes(numbers + FIRST_CHARACTER).decode()

    return {
        "count": len(bases),
        "arenaSize": geometry.arena_size,
        "poolSize": geometry.pool_size,
        "alignment": geometry.alignment,
        "used": int(used.sum()),
        "shown": [
            (f"{bases[row]:#x}", int(used[row]), characters(tenths[row]), characters(classes[row]))
            for row in np.argsort(bases)[:: -(-len(bases) // limit)].tolist()
        ],
    }
