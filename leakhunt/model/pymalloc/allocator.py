"""pymalloc, exact to the address.

The system supplies *arenas*. An arena is cut into *pools*, and a pool into *blocks* of one size class. Memory goes
back the same way: a pool when all of its blocks are free, and an arena when all of its pools are. So one live block
keeps a whole arena, and pymalloc fills the fullest arenas first to give the others a chance to empty.
"""

from bisect import insort_left
from collections import OrderedDict, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field

from leakhunt.model.pymalloc.geometry import Geometry
from leakhunt.model.pymalloc.state import ArenaState, PoolState, State
from leakhunt.model.pymalloc.stats import ClassStats, Stats


@dataclass(eq=False, slots=True)
class Pool:
    address: int
    arena: "Arena" = field(repr=False)
    size_class: int
    capacity: int
    # A stack. Blocks that were never used lie at the bottom, so they go out last and in address order.
    free_blocks: list[int]


@dataclass(eq=False, slots=True)
class Arena:
    base: int
    pool_addresses: range
    pools: list[Pool] = field(default_factory=list)  # those cut so far, from the lowest address up
    empty_pools: list[Pool] = field(default_factory=list)  # a stack

    def free_pools(self) -> int:
        return len(self.empty_pools) + len(self.pool_addresses) - len(self.pools)


class Pymalloc:
    """The system is the caller's to play: `map_arena` gives the base of a new arena, `release_arena` takes one back."""

    def __init__(
        self,
        geometry: Geometry,
        map_arena: Callable[[], int],
        release_arena: Callable[[int], object],
        state: State | None = None,
    ) -> None:
        self.geometry = geometry
        self._map_arena = map_arena
        self._release_arena = release_arena
        self._arenas: dict[int, Arena] = {}
        self._pools: dict[int, Pool] = {}
        # The arenas that have a free pool, those with the fewest first.
        self._usable_arenas: list[Arena] = []
        # For each size class, an ordered set of its pools that are neither full nor empty.
        self._partial_pools: list[OrderedDict[Pool, None]] = [OrderedDict() for _ in range(geometry.classes)]
        if state:
            self._restore(state)

    # Blocks

    def malloc(self, size: int) -> int | None:
        """The address of the new block, or None if the request goes to the system's `malloc`."""
        if not self.geometry.is_small(size):
            return None
        size_class = self.geometry.size_class(size)
        partial = self._partial_pools[size_class]
        if not partial:
            partial[self._take_pool(size_class)] = None
        pool = next(iter(partial))
        block = pool.free_blocks.pop()
        if not pool.free_blocks:
            del partial[pool]  # a full pool is on no list
        return block

    def free(self, address: int) -> None:
        pool = self._pools.get(self.geometry.pool_of(address))
        if pool is None:
            return  # the system's block
        if not pool.free_blocks:
            self._reopen_full_pool(pool)
        pool.free_blocks.append(address)
        if len(pool.free_blocks) == pool.capacity:
            del self._partial_pools[pool.size_class][pool]
            self._return_pool(pool)

    def realloc(self, address: int, size: int) -> int | None:
        """The block's address afterwards, or None if it is then the system's."""
        if not address:
            return self.malloc(size)
        pool = self._pools.get(self.geometry.pool_of(address))
        if pool is None:
            return None  # the system's block stays there, however far it shrinks
        if self._stays_in_place(size, self.geometry.block_size(pool.size_class)):
            return address
        moved = self.malloc(size)  # before the free, since the contents have to be copied
        self.free(address)
        return moved

    def owns(self, address: int) -> bool:
        return self.geometry.pool_of(address) in self._pools

    def _stays_in_place(self, size: int, block_size: int) -> bool:
        """A copy is worth its cost only if it saves a quarter of the block."""
        return 3 * block_size < 4 * size <= 4 * block_size

    # Pools

    def _reopen_full_pool(self, pool: Pool) -> None:
        """It goes to the front, so the next request fills it again."""
        partial = self._partial_pools[pool.size_class]
        partial[pool] = None
        partial.move_to_end(pool, last=False)

    def _take_pool(self, size_class: int) -> Pool:
        if not self._usable_arenas:
            self._usable_arenas.append(self._add_arena(self._map_arena()))
        arena = self._usable_arenas[0]
        if arena.empty_pools:
            pool = arena.empty_pools.pop()
            self._reuse_pool(pool, size_class)
        else:
            pool = self._cut_pool(arena, size_class)
        if not arena.free_pools():
            del self._usable_arenas[0]
        return pool

    def _cut_pool(self, arena: Arena, size_class: int) -> Pool:
        address = arena.pool_addresses[len(arena.pools)]
        blocks = self.geometry.blocks_in(address, size_class)
        pool = self._pools[address] = Pool(address, arena, size_class, len(blocks), list(reversed(blocks)))
        arena.pools.append(pool)
        return pool

    def _reuse_pool(self, pool: Pool, size_class: int) -> None:
        """With the size class of its last use, it keeps its blocks in the order in which they were freed."""
        if pool.size_class != size_class:
            blocks = self.geometry.blocks_in(pool.address, size_class)
            pool.size_class, pool.capacity, pool.free_blocks = size_class, len(blocks), list(reversed(blocks))

    def _return_pool(self, pool: Pool) -> None:
        arena = pool.arena
        goes_back = arena.free_pools() + 1 == len(arena.pool_addresses) and not self._is_spared(arena)
        if arena.free_pools():
            self._usable_arenas.remove(arena)
        arena.empty_pools.append(pool)
        if goes_back:
            self._drop_arena(arena)
        else:
            self._file_arena(arena)

    # Arenas

    def _add_arena(self, base: int) -> Arena:
        arena = self._arenas[base] = Arena(base, self.geometry.pools_in(base))
        return arena

    def _file_arena(self, arena: Arena) -> None:
        """Behind the arenas that have fewer free pools, and ahead of its equals."""
        insort_left(self._usable_arenas, arena, key=Arena.free_pools)

    def _is_spared(self, arena: Arena) -> bool:
        """The last usable arena stays when it empties, or a loop could map and unmap one on every turn."""
        return arena is self._usable_arenas[-1]

    def _drop_arena(self, arena: Arena) -> None:
        for pool in arena.pools:
            del self._pools[pool.address]
        del self._arenas[arena.base]
        self._release_arena(arena.base)

    # The whole

    def stats(self) -> Stats:
        """What `sys._debugmallocstats()` would print."""
        in_use: defaultdict[int, list[Pool]] = defaultdict(list)
        for pool in self._pools.values():
            if len(pool.free_blocks) < pool.capacity:
                in_use[pool.size_class].append(pool)
        classes = {}
        for size_class, pools in sorted(in_use.items()):
            available = sum(len(pool.free_blocks) for pool in pools)
            classes[size_class] = ClassStats(len(pools), sum(pool.capacity for pool in pools) - available, available)
        free_pools = sum(arena.free_pools() for arena in self._arenas.values())
        return Stats(classes, len(self._arenas), self.geometry.arena_size, free_pools)

    def state(self) -> State:
        """A description from which another model would carry on in the same way."""
        return State(
            [self._describe(arena) for arena in self._arenas.values()],
            [arena.base for arena in self._usable_arenas],
            {size_class: [pool.address for pool in pools] for size_class, pools in enumerate(self._partial_pools)},
        )

    def _describe(self, arena: Arena) -> ArenaState:
        end = self.geometry.pool_size  # every free block is on the chain
        pools = [PoolState(pool.address, pool.size_class, pool.free_blocks[::-1], end) for pool in arena.pools]
        return ArenaState(arena.base, pools, [pool.address for pool in reversed(arena.empty_pools)])

    def _restore(self, state: State) -> None:
        for described in state.arenas:
            arena = self._add_arena(described.base)
            arena.pools = [self._restore_pool(arena, pool) for pool in described.pools]
            arena.empty_pools = [self._pools[address] for address in reversed(described.empty_pools)]
        self._usable_arenas = [self._arenas[base] for base in state.usable_arenas]
        for size_class, addresses in state.partial_pools.items():
            self._partial_pools[size_class] = OrderedDict.fromkeys(self._pools[address] for address in addresses)

    def _restore_pool(self, arena: Arena, described: PoolState) -> Pool:
        address, size_class = described.address, described.size_class
        blocks = self.geometry.blocks_in(address, size_class)
        never_used = range(address + described.next_offset, blocks.stop, blocks.step)
        free_blocks = [*reversed(never_used), *reversed(described.free_chain)]
        pool = self._pools[address] = Pool(address, arena, size_class, len(blocks), free_blocks)
        return pool
