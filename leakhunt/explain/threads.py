"""Where each thread was at the instant of a snapshot."""

from collections import Counter
from typing import NamedTuple

from leakhunt.heap import roots
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.labels import Kind
from leakhunt.heap.lines import line_at
from leakhunt.heap.snapshot import ROOT
from leakhunt.heap.stacks import Frame


class Stack(NamedTuple):
    threads: int  # how many were just there
    frames: tuple[Frame, ...]  # innermost first
    users: Frame | None  # the innermost of the user's own code


def thread_stacks(heap: Heap) -> list[Stack]:
    """The oldest thread's comes first. A snapshot from before `calls` was recorded has none."""
    snapshot, offsets = heap.snapshot, dict(heap.snapshot.calls.tolist())

    def frame_of(call: int) -> Frame | None:
        if call not in offsets or not (code := snapshot.code(call)):
            return None
        # A call that has only just begun, or is cleaning up, is on no line.
        line = line_at(code, snapshot.release[:2], offsets[call]) or code.first_line
        return Frame(code.filename, line, code.name)

    stacks = Counter(
        tuple(filter(None, map(frame_of, snapshot.referents(thread, Kind.FRAME))))[::-1]
        for thread in snapshot.referents(ROOT, Kind.ROOT, roots.THREAD)
    )
    is_users = heap.paths.modules.is_user_file
    return [
        Stack(count, frames, next((each for each in frames if is_users(each.filename)), None))
        for frames, count in stacks.items()
        if frames
    ]
