"""Catches the making of small objects, in blocks of pymalloc's that are free. A leak takes them all in the end."""

import random
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from leakhunt.capture.arch import processor
from leakhunt.capture.watch.watcher.probe import log_uniform
from leakhunt.capture.watch.watcher.protocol import Blocks
from leakhunt.capture.watch.watcher.target import Target
from leakhunt.capture.watch.watcher.tenants import Tenants

# Of a pool: its first free block, the next pool, and the first and last offsets of blocks that it has never used.
POOL_HEADER = "<8xQQ16xII"
# How far down the free blocks the probe picks, at the least and at the most. Short-lived objects may keep the first
# ones to themselves, and a request may leak dozens.
SHALLOWEST, DEEPEST = 128, 2048
# In seconds. A window yields one object for each block at most, but has to be as long as the request that leaks it.
SHORTEST_WINDOW, LONGEST_WINDOW = 0.02, 0.4


class BlockProbe:
    def __init__(self, target: Target, aim: Blocks, count: int) -> None:
        self._target, self._aim = target, aim
        self._tenants = Tenants(target, aim.tenant, target.interpreter.python)
        self.seconds = log_uniform(SHORTEST_WINDOW, LONGEST_WINDOW)
        if is_fast := aim.per_second * LONGEST_WINDOW >= SHALLOWEST:
            self.seconds = max(self.seconds, SHALLOWEST / aim.per_second)
        free = list(islice(self._free_blocks(), min(max(int(aim.per_second * self.seconds), SHALLOWEST), DEEPEST)))
        # Picking evenly among all that the leak is about to take gives each of its lines its true share. A slow leak
        # will reach only the first few.
        depth = random.uniform if is_fast else log_uniform
        self._blocks = {free[int(depth(1, len(free) + 1)) - 1] for _ in range(count) if free}
        self.points = [self._tenants.point_in(block, aim.size) for block in self._blocks]
        self.mark, self.catches = self._tenants.mark, self._tenants.catches

    def _free_blocks(self) -> Iterator[int]:
        """In the order that pymalloc will give them out. The lists change as they are read."""
        memory, aim = self._target.interpreter.memory, self._aim
        with suppress(OSError):
            _, pool, *_ = memory.unpack(POOL_HEADER, aim.pools)
            while pool != aim.pools:
                block, following, unused, last = memory.unpack(POOL_HEADER, pool)
                if not block:
                    return
                while block:
                    yield block
                    block = memory.word(block)
                yield from range(pool + unused, pool + last + 1, aim.size)
                pool = following

    def begin(self) -> None:
        for block in self._blocks:
            self._tenants.follow(block, self._aim.size)

    def note_hit(self, thread: int, number: int, registers: processor.Registers) -> None:
        self._tenants.note_write(number, registers)
