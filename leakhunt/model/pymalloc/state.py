"""A description of pymalloc at one instant, in the terms of its own structs. The model can start from one."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field


@dataclass(frozen=True)
class PoolState:
    address: int
    size_class: int  # `szidx`; an empty pool keeps that of its last use
    free_chain: Sequence[int]  # the addresses of the blocks, from `freeblock` on
    next_offset: int  # `nextoffset`: the blocks from here on are free too, and have never been on the chain


@dataclass(frozen=True)
class ArenaState:
    base: int
    pools: Sequence[PoolState]  # all that were ever used, empty ones included: those below `pool_address`
    empty_pools: Sequence[int] = ()  # their addresses, from `freepools` on


@dataclass(frozen=True)
class State:
    """The orders matter only to the addresses of later blocks, and to which arena is kept."""

    arenas: Sequence[ArenaState] = ()
    usable_arenas: Sequence[int] = ()  # the bases of those with a free pool, from `usable_arenas` on
    partial_pools: Mapping[int, Sequence[int]] = field(default_factory=dict)  # `usedpools`: addresses by size class
