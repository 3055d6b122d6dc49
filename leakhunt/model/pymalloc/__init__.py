"""pymalloc, CPython's allocator for small objects. Start reading at allocator.py."""

from leakhunt.model.pymalloc.allocator import Pymalloc
from leakhunt.model.pymalloc.freed_arenas import FreedArenas, arenas_freed
from leakhunt.model.pymalloc.geometry import Geometry, geometry_for
from leakhunt.model.pymalloc.state import ArenaState, PoolState, State
from leakhunt.model.pymalloc.stats import ClassStats, Stats, parse_debugmallocstats
from leakhunt.model.pymalloc.trace import AllocatorTrace, Operation

__all__ = [
    "AllocatorTrace",
    "ArenaState",
    "ClassStats",
    "FreedArenas",
    "Geometry",
    "Operation",
    "PoolState",
    "Pymalloc",
    "State",
    "Stats",
    "arenas_freed",
    "geometry_for",
    "parse_debugmallocstats",
]
