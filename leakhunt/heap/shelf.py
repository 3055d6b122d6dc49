"""Keeps the latest heaps of a hunt's processes within a budget, by packing those that are not in use.

Forked workers share most of their memory, but each has a whole heap of its own here.
"""

import gc
import math

from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.packing import Packed


class Shelf:
    def __init__(self) -> None:
        self.room = math.inf  # in bytes, for the heaps that are open
        self._open: list[Slot] = []  # the one that was opened last comes last

    def make_room(self, size: int) -> None:
        """Processes are visited in turn, so the heap that was opened last is the last to be needed again."""
        while self._open and size + sum(each.size for each in self._open) > self.room:
            self._open.pop().pack()

    def note_open(self, slot: "Slot") -> None:
        self.forget(slot)
        self._open.append(slot)

    def forget(self, slot: "Slot") -> None:
        self._open = [each for each in self._open if each is not slot]


class Slot:
    """The place of one process's latest heap."""

    def __init__(self, shelf: Shelf, heap: Heap) -> None:
        self._shelf = shelf
        self._heap: Heap | Packed = heap
        self.size = heap.nbytes  # when it is open
        self.derived: dict[object, object] = {}  # what others have worked out that refers to the heap
        shelf.note_open(self)

    @property
    def heap(self) -> Heap:
        if isinstance(packed := self._heap, Packed):
            self._shelf.make_room(self.size)
            self._heap = packed.unpack()
            self._shelf.note_open(self)
        assert isinstance(self._heap, Heap)
        return self._heap

    def make_room_for_another(self) -> None:
        """For the process's next heap. This one is then needed only if that never comes, so it is the first to go."""
        if isinstance(self._heap, Heap):
            self._strip()
            self._shelf.note_open(self)
        self._shelf.make_room(self.size)

    def pack(self) -> None:
        heap = self._strip()
        self._heap = Packed(heap.snapshot, heap.passing)

    def vacate(self) -> None:
        self._shelf.forget(self)

    def _strip(self) -> Heap:
        """Drops what can be worked out again."""
        assert isinstance(self._heap, Heap)
        if self._heap.is_analysed:
            self._heap, self.derived = Heap(self._heap.snapshot, self._heap.passing), {}
            gc.collect()  # some of that refers to itself
        return self._heap
