"""pymalloc as a snapshot found it: its pools, how full they are, and which objects are in them."""

from contextlib import closing
from functools import cached_property

import numpy as np

from leakhunt.heap.arrays import pieces
from leakhunt.heap.graph import kernels
from leakhunt.heap.snapshot import Array, Place, Snapshot
from leakhunt.model.pymalloc import ArenaState, PoolState, State, geometry_for


class Pools:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self.geometry = geometry_for(snapshot.release)
        self.table = snapshot.pools
        self.block_size: Array = (self.table["size_class"] + 1) * self.geometry.alignment
        self.capacity: Array = (self.geometry.pool_size - self.geometry.header_size) // self.block_size
        carved = (self.table["next_offset"] - self.geometry.header_size) // self.block_size
        self.blocks_in_use: Array = np.minimum(carved, self.capacity) - self.table["chain_length"]

    @property
    def stranded_bytes(self) -> int:
        """Free blocks that only their own size class can use, because their pool has a block in use."""
        return int(((self.capacity - self.blocks_in_use) * self.block_size)[self.blocks_in_use > 0].sum())

    @cached_property
    def arena_of_pool(self) -> Array:
        """Each pool's row in the snapshot's arenas."""
        return kernels.find_rows(self._snapshot.arenas["base"].astype(np.uint64), [self.table["arena"]])[0]

    @cached_property
    def pools_in_arenas(self) -> Array:
        return np.array([len(self.geometry.pools_in(base)) for base in self._snapshot.arenas["base"].tolist()], int)

    def pool_of(self, addresses: Array) -> Array:
        """Each address's row in `table`, plus one. 0 is for those that are in no pool."""
        known = np.concatenate([[0], self.table["address"]]).astype(np.uint64)
        rows, pool_bits = np.empty(len(addresses), np.uint32), ~np.uint64(self.geometry.pool_size - 1)
        with closing(kernels.AddressIndex()) as index:
            index.complete(known)
            for piece in pieces(len(addresses)):
                index.look_up(addresses[piece].view(np.uint64) & pool_bits, rows[piece])
        return rows

    @cached_property
    def of_objects(self) -> Array:
        pools = self.pool_of(self._snapshot.address)
        pools[self._snapshot.place == Place.PSEUDO] = 0
        return pools

    @cached_property
    def _of_buffers(self) -> Array:
        return self.pool_of(self._snapshot.buffers["address"])

    def free_pools(self, freed: Array, emptied: list[int]) -> Array:
        """For each arena, once these objects are freed, those containers emptied, and the free lists cleared."""
        owners = self._snapshot.buffers["object"]
        in_use = np.zeros(len(self.table) + 1, bool)
        for piece in pieces(len(freed)):
            in_use[self.of_objects[piece][~freed[piece]]] = True
        in_use[self._of_buffers[~(freed[owners] | np.isin(owners, emptied))]] = True
        return np.asarray(
            self.pools_in_arenas - np.bincount(self.arena_of_pool[in_use[1:]], minlength=len(self.pools_in_arenas))
        )

    def state(self) -> State:
        """From which the model of pymalloc carries on as the real one would."""
        snapshot, table = self._snapshot, self.table
        chains = np.split(snapshot.free_blocks.astype(np.int64), np.cumsum(table["chain_length"])[:-1])
        pools: dict[int, list[PoolState]] = {}
        for (address, arena, size_class, next_offset, *_), chain in zip(table.tolist(), chains, strict=False):
            pools.setdefault(arena, []).append(PoolState(address, size_class, (address + chain).tolist(), next_offset))
        following = dict(table[["address", "next"]].tolist())
        arenas = [
            ArenaState(base, pools.get(base, []), _follow(empty, following))
            for base, empty, _ in snapshot.arenas.tolist()
        ]
        has_free_pool = self.pools_in_arenas > np.bincount(
            self.arena_of_pool[self.blocks_in_use > 0], minlength=len(arenas)
        )
        partial = table[(self.blocks_in_use > 0) & (self.blocks_in_use < self.capacity)]
        return State(
            arenas,
            _in_order(dict(snapshot.arenas[has_free_pool][["base", "next_usable"]].tolist())),
            {
                size_class: _in_order(dict(partial[partial["size_class"] == size_class][["address", "next"]].tolist()))
                for size_class in np.unique(partial["size_class"]).tolist()
            },
        )


def _follow(first: int, following: dict[int, int]) -> list[int]:
    chain: list[int] = []
    while first in following and len(chain) < len(following):
        chain.append(first)
        first = following[first]
    return chain


def _in_order(following: dict[int, int]) -> list[int]:
    """A linked list starts at the node that none points to."""
    return _follow(min(following.keys() - following.values(), default=0), following)
