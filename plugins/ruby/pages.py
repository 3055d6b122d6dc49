"""Works out Ruby's heap pages from the addresses in a dump. Their sizes differ between releases and platforms."""

import numpy as np

from leakhunt.heap.dump import Pages
from leakhunt.heap.snapshot import Array

PAGE_HEADER = 8  # a pointer
PAGE_SIZES = [1 << bits for bits in range(12, 25)]


def count_pages(address: Array, slot_size: Array, is_live: Array, is_garbage: Array) -> list[Pages]:
    """Takes a row for each slot that the dump lists. Before Ruby 3.2 all are of one size, which it gives as 0."""
    address, slot_size = address.astype(np.int64), slot_size.astype(np.int64)
    if not slot_size.all():
        slot_size[:] = np.diff(np.unique(address)).min(initial=PAGE_SIZES[0])
    page_size = _page_size(address, slot_size)
    found = []
    for size in np.unique(slot_size).tolist():
        chosen = slot_size == size
        _, one_in_each = np.unique(address[chosen] // page_size, return_index=True)
        first_slot = PAGE_HEADER + (address[chosen][one_in_each] % page_size - PAGE_HEADER) % size
        slots = int(((page_size - first_slot) // size).sum())
        live, garbage = int(is_live[chosen].sum()), int(is_garbage[chosen].sum())
        found.append(Pages(size, page_size, len(one_in_each), live, garbage, slots - live - garbage))
    return found


def _page_size(address: Array, slot_size: Array) -> int:
    """A page is aligned to its size and starts with a header, so no slot covers a multiple of that size."""
    for size in PAGE_SIZES:
        if ((address - 1) // size == (address + slot_size - 1) // size).all():
            return size
    raise ValueError("its addresses are not those of slots in pages")
