"""The table that `sys._debugmallocstats()` prints, as data."""

import re
from dataclasses import dataclass
from typing import NamedTuple

from leakhunt.errors import LeakhuntError

CLASS_ROW = re.compile(r"^ *(\d+) +\d+ +(\d+) +(\d+) +(\d+)$", re.MULTILINE)
ARENAS_ROW = re.compile(r"^(\d+) arenas \* (\d+) bytes/arena", re.MULTILINE)
FREE_POOLS_ROW = re.compile(r"^(\d+) unused pools \*", re.MULTILINE)


class ClassStats(NamedTuple):
    pools: int = 0
    blocks_in_use: int = 0
    available_blocks: int = 0


@dataclass(frozen=True)
class Stats:
    classes: dict[int, ClassStats]  # only the size classes that have a block in use
    arenas: int
    arena_size: int
    free_pools: int


def parse_debugmallocstats(text: str) -> Stats:
    arenas, free_pools = ARENAS_ROW.search(text), FREE_POOLS_ROW.search(text)
    if not arenas or not free_pools:
        raise LeakhuntError(
            "sys._debugmallocstats() printed no table of pools: pymalloc is not in use, or a hook hides it.",
            "Use a build that has pymalloc, with PYTHONMALLOC unset and tracemalloc off.",
        )
    classes = {int(size_class): ClassStats(*map(int, counts)) for size_class, *counts in CLASS_ROW.findall(text)}
    return Stats(classes, arenas=int(arenas[1]), arena_size=int(arenas[2]), free_pools=int(free_pools[1]))
