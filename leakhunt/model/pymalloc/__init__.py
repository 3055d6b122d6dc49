"""pymalloc, CPython's allocator for small objects. Start reading at allocator.py."""

from leakhunt.model.pymalloc.allocator import Pymalloc
from leakhunt.model.pymalloc.freed_arenas import Released, arenas_released
from leakhunt.model.pymalloc.geometry import Geometry, geometry_for
from leakhunt.model.pymalloc.state import ArenaState, PoolState, State
from leakhunt.model.pymalloc.stats import ClassStats, Stats, parse_debugmallocstats
from leakhunt.model.pymalloc.trace import Operation, Trace

__all__ = [
    "ArenaState",
    "ClassStats",
    "Geometry",
    "Operation",
    "PoolState",
    "Pymalloc",
    "Released",
    "State",
    "Stats",
    "Trace",
    "arenas_released",
    "geometry_for",
    "parse_debugmallocstats",
]
