"""A place in the heap that grows: a container, a chain or a buffer."""

from dataclasses import dataclass, field

from leakhunt.diagnose.growth.samples import Lengths
from leakhunt.diagnose.standing import Standing
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.snapshot import Array


@dataclass
class Growth:
    """`holder`, `items` and `bulk` are shapes: rows of the latest snapshot's table of shapes.

    For `bus.listeners[*] -> cell 'body'`, the holder is the list, the items are the closures, and the bulk the bodies.
    """

    holder: int
    items: list[int]  # just below the holder, with more and more objects; none for a buffer
    holder_swells: bool  # whether the holder itself gets longer, as a list does and the head of a chain does not
    series: Array  # bytes in each snapshot
    bulk: int  # the deepest shape that still has most of the added bytes
    gained: int  # how many items were added between the first snapshot and the last
    bytes_gained: float  # in the same time
    standing: Standing
    rate: float  # bytes per second
    lengths: Lengths | None = None  # the holder's samples, if it has any
    size_when_full: int | None = None  # in bytes, if it is in a container that has a limit
    is_a_bystanders: bool = False  # its holder is, say, a test runner's
    is_enough: bool = True  # to be a leak by itself; less may still be a second holder of another leak's objects
    shared_with: list["Growth"] = field(default_factory=list)  # other holders of the same objects

    def shapes(self, heap: Heap) -> Array:
        mask = heap.shapes.below(self.items)
        mask[self.holder] |= self.holder_swells
        return mask
