"""Works out what a container's new entries take, from the live objects and with no snapshot.

The figures err on the low side. What they miss still shows in the counters, so they cannot hide a leak.
"""

import gc
import sys
from collections import Counter
from types import MethodDescriptorType
from typing import NamedTuple

# In bytes: what pymalloc rounds each block up to, and what comes before an object that the collector may track.
ALIGNMENT = GC_HEADER = 16
HAS_GC_HEADER = 1 << 14  # Py_TPFLAGS_HAVE_GC
# These have a second block for their items, once they are larger than when empty.
EMPTY_SIZES: dict[type, int] = {kind: kind().__sizeof__() for kind in (list, dict, set, bytearray)}
# In bytes: the largest block of pymalloc's, the smallest that malloc may give pages of its own, and a page.
LARGEST_IN_PYMALLOC, SMALLEST_MAPPED, PAGE = 512, 128 * 1024, 4096
# A walk of this many objects takes about 50 ms, and snapshots are then the quicker way.
MOST_OBJECTS = 20_000
# getrefcount() also counts its argument, and the walk's own table.
OWN_REFERENCES = 2


class Weight(NamedTuple):
    blocks: int
    bytes: int
    rounding: int  # the most bytes that the allocators may add to that
    makeup: Counter[str]  # the types of the entries and the new objects under them, but for strings and numbers


def weigh(entries: list[object]) -> Weight:
    """What would be freed with the entries. Call it while the older objects are frozen.

    The list has an object once for each reference that a container has to it. It is emptied, so that it holds none.
    """
    references = Counter(map(id, entries))
    objects, parts = _new_objects_under(entries)
    for addresses in parts.values():
        references.update(addresses)
    makeup = Counter(type(obj).__name__ for obj in objects.values() if type(obj).__flags__ & HAS_GC_HEADER)
    held_elsewhere = [each for each in objects if sys.getrefcount(objects[each]) - OWN_REFERENCES > references[each]]
    while held_elsewhere:
        address = held_elsewhere.pop()
        objects.pop(address, None)
        held_elsewhere += parts.pop(address, ())
    sizes = list(map(size_of, objects.values()))
    return Weight(sum(map(_blocks_of, objects.values())), sum(sizes), sum(map(_most_rounding, sizes)), makeup)


def _most_rounding(size: int) -> int:
    """An object may have a header that its size leaves out. malloc adds its own, and any remnant too small to use."""
    if size >= SMALLEST_MAPPED:
        return PAGE
    return 3 * ALIGNMENT if size > LARGEST_IN_PYMALLOC else ALIGNMENT


def _new_objects_under(waiting: list[object]) -> tuple[dict[int, object], dict[int, list[int]]]:
    """By address, the objects and the addresses of their parts. Any untracked object may be new."""
    unfrozen = set(map(id, gc.get_objects()))
    objects: dict[int, object] = {}
    parts: dict[int, list[int]] = {}
    while waiting and len(objects) < MOST_OBJECTS:
        obj = waiting.pop()
        if id(obj) not in objects and (id(obj) in unfrozen or not gc.is_tracked(obj)):
            # The collector is not shown a dict's keys if they are all strings.
            referents = [*obj, *obj.values()] if type(obj) is dict else gc.get_referents(obj)
            objects[id(obj)], parts[id(obj)] = obj, list(map(id, referents))
            waiting += referents
    waiting.clear()
    return objects, parts


def type_name(kind: type) -> str:
    """As a snapshot has it. Generated classes may have no module, and a proxy's has a property in its place."""
    module = getattr(kind, "__module__", None)
    return f"{module}.{kind.__qualname__}" if isinstance(module, str) and module != "builtins" else kind.__qualname__


def _blocks_of(obj: object) -> int:
    return 2 if type(obj) in EMPTY_SIZES and obj.__sizeof__() > EMPTY_SIZES[type(obj)] else 1


def size_of(obj: object) -> int:
    """sys.getsizeof() would run a class's own __sizeof__, which a mock records as a call."""
    methods = (vars(each).get("__sizeof__") for each in type(obj).__mro__)
    size: int = next(each for each in methods if type(each) is MethodDescriptorType)(obj)
    header = GC_HEADER if type(obj).__flags__ & HAS_GC_HEADER else 0
    return size + header + -size % ALIGNMENT
