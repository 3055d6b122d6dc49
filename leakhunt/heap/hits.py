"""Writes hits to a snapshot's tables, and reads them back. Hits with the same stack share its frames."""

from functools import cache

import numpy as np

from leakhunt.heap.snapshot import COLUMNS, Snapshot
from leakhunt.heap.stacks import Act, Frame, Hit

NO_LINE = -1


def record_hits(snapshot: Snapshot, hits: list[Hit]) -> None:
    frames: list[Frame] = []
    firsts = {}
    for stack in dict.fromkeys(hit.stack for hit in hits):
        firsts[stack] = len(frames)
        frames += stack
    names = [name for frame in frames for name in (frame.filename, frame.function)]
    texts = snapshot.add_texts([*names, *(hit.variable for hit in hits)])
    snapshot.frames = np.array(
        [(texts[each.filename], each.line or NO_LINE, texts[each.function]) for each in frames], COLUMNS["frames"]
    )
    snapshot.hits = np.array(
        [
            (hit.act, firsts[hit.stack], len(hit.stack), hit.amount, hit.holder, texts[hit.variable], hit.item)
            for hit in hits
        ],
        COLUMNS["hits"],
    )


def hits_in(snapshot: Snapshot) -> list[Hit]:
    text = cache(snapshot.text)

    @cache
    def stack(first: int, count: int) -> tuple[Frame, ...]:
        rows = snapshot.frames[first:][:count].tolist()
        return tuple(Frame(text(file) or "?", line if line > 0 else None, text(name)) for file, line, name in rows)

    return [
        Hit(Act(act), stack(first, count), max(amount, 1), holder, text(variable), item)
        for act, first, count, amount, holder, variable, item in snapshot.hits.tolist()
    ]
