"""Dead objects of the commonest types wait for reuse. The allocator sees neither their death nor their rebirth."""

from leakhunt.model.collector.objects import Object, ObjectKind
from leakhunt.model.collector.rules import Rules

# Each free list has a number, and that of a list of tuples is their length. tools/generate_headers.py passes these to
# the recorder.
NO_FREE_LIST, LONGEST_TUPLE, LISTS, DICTS, METHODS = 0, 20, 21, 22, 23
CAPACITIES = [0, *[2000] * LONGEST_TUPLE, 80, 80, 20]


def free_list_of(obj: Object, rules: Rules) -> int:
    if obj.kind is ObjectKind.METHOD and rules.reuses_methods:
        return METHODS
    if obj.kind is ObjectKind.TUPLE and len(obj.fields) <= LONGEST_TUPLE:
        return len(obj.fields)
    return {ObjectKind.LIST: LISTS, ObjectKind.DICT: DICTS}.get(obj.kind, NO_FREE_LIST)


class FreeLists:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.depths = [0] * len(CAPACITIES)

    def take(self, which: int) -> bool:
        """Whether a new object could be taken from the list."""
        if not self.depths[which]:
            return False
        self.depths[which] -= 1
        return True

    def give(self, which: int) -> bool:
        """Whether the list had room for a dead object."""
        if self.depths[which] >= CAPACITIES[which]:
            return False
        self.depths[which] += 1
        return True

    def give_many(self, which: int, count: int) -> None:
        self.depths[which] = min(self.depths[which] + count, CAPACITIES[which])
