"""A place in the heap that grows: a container, a chain or a buffer."""

from dataclasses import dataclass, field

from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.snapshot import Array


@dataclass
class Growth:
    """All numbers here are shapes of the latest snapshot."""

    holder: int
    items: list[int]  # the shapes just below the holder that have more and more objects; none for a buffer
    holder_swells: bool
    series: Array  # bytes in each snapshot
    bulk: int  # where most of the growth is
    gained: int  # how many items
    size_when_full: int | None = None
    is_enough: bool = True  # to be a leak by itself; less may still be a second holder of another leak's objects
    shared_with: list["Growth"] = field(default_factory=list)

    def shapes(self, heap: Heap) -> Array:
        mask = heap.shapes.below(self.items)
        mask[self.holder] |= self.holder_swells
        return mask
