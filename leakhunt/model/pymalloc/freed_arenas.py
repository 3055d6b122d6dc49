"""How many arenas go back to the system when many blocks are freed, in an order that is not known."""

from collections.abc import Iterable
from typing import NamedTuple


class FreedArenas(NamedTuple):
    """The two are equal, or one apart where the order decides."""

    at_least: int
    at_most: int


class _Arena(NamedTuple):
    pools: int
    free_before: int
    free_after: int


def arenas_freed(pools: Iterable[int], free_before: Iterable[int], free_after: Iterable[int]) -> FreedArenas:
    """Takes three counts for every arena of the process: its pools, and the free ones before and after.

    Every arena that empties goes back, unless it is last in the list of usable arenas as its last pool comes free.
    That spares at most one, since whichever is spared stays behind the others.
    """
    arenas = list(map(_Arena._make, zip(pools, free_before, free_after, strict=True)))
    emptied = [arena for arena in arenas if arena.free_before < arena.free_after == arena.pools]
    staying = [arena for arena in arenas if not arena.free_before < arena.free_after == arena.pools]
    if not emptied:
        return FreedArenas(0, 0)
    # The list is sorted by free pools, and of two equals the one that reached the count first is behind.
    most_before = max((arena.free_before for arena in staying), default=0)
    most_after = max((arena.free_after for arena in staying), default=0)
    none_is_last = all(most_before >= arena.pools - 1 and most_before > arena.free_before for arena in emptied)
    one_is_last = all(most_after < arena.pools - 1 for arena in emptied)
    return FreedArenas(len(emptied) - (0 if none_is_last else 1), len(emptied) - (1 if one_is_last else 0))
