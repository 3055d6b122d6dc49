"""Asks a walker that has stayed what the real collector and allocators do at the instant of its snapshot.

runtime/experiments.c answers. Each method returns None where it could not: a finalizer waited for a lock, say.
"""

from collections.abc import Callable, Sequence
from contextlib import closing
from itertools import islice

import numpy as np

from leakhunt.capture.walker import protocol, stream
from leakhunt.capture.walker.pipes import Pipes
from leakhunt.capture.walker.protocol import CUT_TAG_BITS, CUTS_MADE, IS_ARENA, IS_SIZE, KEEP_ALIVE, Outcome, Question
from leakhunt.errors import LeakhuntError
from leakhunt.heap.arrays import pieces
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.cuts import Cut, Freed, emptied_by
from leakhunt.heap.graph.greenlets import suspended_greenlets
from leakhunt.heap.snapshot import Array, Snapshot

DEPTH_LIMIT = 65535  # the most frames that tracemalloc keeps
HEADER_SIZES = (0, 16, 32)  # before an object: nothing, the collector's links, or those and a managed dict's words
# A cut may free most of the heap, and finding a block's object takes about 40 bytes.
EVENTS_AT_ONCE = 100_000
MALLINFO_FIELDS = (
    "arena",
    "ordblks",
    "smblks",
    "hblks",
    "hblkhd",
    "usmblks",
    "fsmblks",
    "uordblks",
    "fordblks",
    "keepcost",
)


class Experiments:
    def __init__(self, pipes: Pipes, snapshot: Snapshot, functions: dict[str, int], watch: Callable[[], None]) -> None:
        self._pipes, self._snapshot, self._functions, self._watch = pipes, snapshot, functions, watch
        self._is_broken = False

    def knows(self, function: str) -> bool:
        return function in self._functions

    def _ask(self, question: Question, function: str = "", details: bytes = b"") -> Array | None:
        if self._is_broken or (function and not self.knows(function)):
            return None
        try:
            request = protocol.Request(question=question, function=self._functions.get(function, 0), size=len(details))
            self._pipes.send(bytes(request) + details)
            incoming = stream.Stream(self._pipes.data)
            outcome = incoming.read_until("outcome", lambda _: self._watch())[0]
            return incoming.array("answer") if outcome == Outcome.COMPLETE else None
        except (OSError, EOFError, ValueError, LeakhuntError):
            self._is_broken = True
            self._pipes.close()
            return None

    def free_by_cutting(self, cuts: Sequence[Cut]) -> Freed | None:
        """What the cuts free, once the garbage that was already there is gone. With no cuts: that garbage."""
        # A helper is one of the target's threads, and so would resume a greenlet of that thread's in order to end it.
        waiting = self._snapshot.address[suspended_greenlets(self._snapshot)[1]].tolist()
        kept = [protocol.Cut(how=KEEP_ALIVE, holder=greenlet) for greenlet in waiting]
        details = b"".join([*kept, *map(self._pack_cut, cuts)])
        if (events := self._ask(Question.FREE_BY_CUTTING, details=details)) is None or CUTS_MADE not in events:
            return None
        before, after = np.split(events, np.flatnonzero(events == CUTS_MADE)[:1])
        objects = self._objects_in(after[1:]) & ~self._objects_in(before) if cuts else self._objects_in(before)
        arenas = int(np.count_nonzero((after if cuts else before) & np.uint64(IS_ARENA)))
        sizes = (after[after & np.uint64(IS_SIZE) != 0] >> np.uint64(CUT_TAG_BITS)).astype(int)
        emptied = emptied_by(cuts)
        return Freed(objects, arenas, int((self._snapshot.size[emptied] - sizes).sum(where=~objects[emptied])))

    def _pack_cut(self, cut: Cut) -> protocol.Cut:
        holder, key = self._snapshot.address[[cut.holder, cut.key]].tolist()
        name = protocol.c_string(cut.name, protocol.ATTRIBUTE_NAME_SIZE)
        return protocol.Cut(how=cut.how, holder=holder, key=key, name=name)

    def _objects_in(self, events: Array) -> Array:
        """A mask of those in the freed blocks. A block's object starts after the headers that its type gives it."""
        snapshot = self._snapshot
        mask = np.zeros(len(snapshot), bool)
        with closing(kernels.AddressIndex()) as index:
            index.complete(snapshot.address)
            for piece in pieces(len(events), EVENTS_AT_ONCE):
                blocks = events[piece][events[piece] & np.uint64(IS_ARENA | IS_SIZE) == 0]
                rows = np.zeros(len(blocks), np.uint32)
                for size in HEADER_SIZES:
                    found = index.rows_of(blocks + np.uint64(size))
                    np.maximum(rows, found, out=rows, where=snapshot.types["header_size"][snapshot.type[found]] == size)
                mask[rows] = True
        return np.asarray(mask & snapshot.is_object)

    def unreachable(self) -> Array | None:
        """The addresses of what a full collection finds."""
        return self._ask(Question.LIST_UNREACHABLE)

    def pymalloc_table(self) -> str | None:
        """What sys._debugmallocstats() prints."""
        words = self._ask(Question.PYMALLOC_TABLE)
        return None if words is None else words.tobytes().decode(errors="replace").rstrip("\0")

    def mallinfo(self) -> dict[str, int] | None:
        words = self._ask(Question.MALLINFO, "mallinfo2")
        return None if words is None else dict(zip(MALLINFO_FIELDS, words.tolist(), strict=False))

    def trimmed_bytes(self) -> int | None:
        """How many resident bytes malloc_trim(0) gives back."""
        words = self._ask(Question.TRIM, "malloc_trim")
        return None if words is None or len(words) != 2 else max(int(words[0]) - int(words[1]), 0)

    def allocator_total(self) -> int | None:
        """The bytes in use, as jemalloc or tcmalloc counts them."""
        words = self._ask(Question.JEMALLOC_TOTAL, "mallctl")
        if words is None:
            words = self._ask(Question.TCMALLOC_TOTAL, "MallocExtension_GetNumericProperty")
        return None if words is None or not len(words) else int(words[0])

    def allocation_stacks(self, objects: Array) -> list[tuple[tuple[str, int], ...]]:
        """For each object that tracemalloc saw made, its files and lines, innermost first."""
        snapshot = self._snapshot
        blocks = snapshot.address[objects] - snapshot.types["header_size"][snapshot.type[objects]].astype(np.uint64)
        answer = self._ask(Question.ALLOCATION_STACKS, "_PyTraceMalloc_GetTraceback", blocks.tobytes())
        words = iter([] if answer is None else answer.tolist())

        def frame() -> tuple[str, int]:
            line, length = next(words, 0), next(words, 0)
            return "".join(chr(code % 0x110000) for code in islice(words, length)), line

        return [tuple(frame() for _ in range(min(depth, DEPTH_LIMIT))) for depth in words if depth]
