"""Catches the making of small objects, by watching free blocks of pymalloc's until something stays in them.

An object's count is set to 1 when it is made, even from a free list, and is written for each reference after that.
"""

import random
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.frames import Call
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux.perf import Point
from leakhunt.capture.watch.watcher.probe import Probe, is_live_count
from leakhunt.capture.watch.watcher.protocol import Blocks, Catch, Mark
from leakhunt.capture.watch.watcher.stacks import Stacks, StackTaker
from leakhunt.heap.stacks import Act

# Of a pool: its first free block, the next pool, and the first and last offsets of blocks that it has never used.
POOL_HEADER = "<8xQQ16xII"
# Short-lived objects may keep the first free blocks to themselves, so the probe also picks among this many after them.
DEEPEST = 512


@dataclass
class _Life:
    """One object's, or one native block's, from when it was made."""

    made: Stacks
    count: int = 1
    has_type: bool = False  # whether it was seen to be of the type that leaks
    gains: Counter[tuple[Call, ...]] = field(default_factory=Counter)  # references taken less those given back
    takers: dict[tuple[Call, ...], Stacks] = field(default_factory=dict)  # in the order of their last references
    mark: Mark | None = None


class BlockProbe(Probe):
    def __init__(self, interpreter: Interpreter, stacks: StackTaker, aim: Blocks) -> None:
        super().__init__(interpreter, stacks)
        self._aim = aim
        free = list(islice(self._free_blocks(), DEEPEST))
        # As many from the first 10 as from the next 100.
        chosen = {free[int((len(free) + 1) ** random.random()) - 1] for _ in range(processor.WATCHPOINTS) if free}
        self.points = [Point(block + aim.header) for block in chosen]
        self._lives: dict[int, _Life] = {}
        self._are_taken: list[bool] = []
        self._gave_back: set[tuple[Call, ...]] = set()

    def _free_blocks(self) -> Iterator[int]:
        """In the order that pymalloc will give them out. The lists change as they are read."""
        memory, aim = self._memory, self._aim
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
        self._are_taken = [is_live_count(self._word(point.address)) for point in self.points]

    def note_hit(self, number: int, registers: processor.Registers) -> None:
        if not self._aim.type_address:  # a native block's last writer stands for its maker
            self._lives[number] = _Life(self._stacks.both(registers))
            return
        count, type_address = self._memory.unpack("<QQ", self.points[number].address)
        was_taken, self._are_taken[number] = self._are_taken[number], is_live_count(count)
        if not self._are_taken[number]:
            if (life := self._lives.pop(number, None)) and life.has_type:
                self._gave_back |= set(+life.gains)
        elif count == 1 and not was_taken:  # its type may not be set yet
            self._lives[number] = _Life(self._stacks.both(registers))
        elif self._aim.with_counts and type_address == self._aim.type_address and (life := self._lives.get(number)):
            self._note_count(life, count, registers)

    def _note_count(self, life: _Life, count: int, registers: processor.Registers) -> None:
        if count > life.count:
            stacks = self._stacks.both(registers)
            life.takers.pop(calls := stacks.python.calls, None)
            life.takers[calls] = stacks
        else:
            calls = self._stacks.python(registers).calls
        life.gains[calls] += count - life.count
        life.count, life.has_type = count, True

    def mark(self) -> None:
        aim = self._aim
        for number, life in self._lives.items():
            address = self.points[number].address
            if not aim.type_address or self._word(address + self._layout["object_type"]) == aim.type_address:
                life.mark = self._mark_of(address, aim.size - aim.header)

    def catches(self) -> Iterator[Catch]:
        for number, life in self._lives.items():
            if life.mark:
                items = {self.points[number].address: life.mark}
                native = self._stacks.outside_interpreter(life.made)
                yield Catch(Act.MADE, life.made.python.calls, self._aim.size, items=items, native=native)
                for calls, native in self._likely_takers(life)[-1:]:
                    yield Catch(Act.COUNTED, calls, items=dict(items), native=native)

    def _likely_takers(self, life: _Life) -> list[tuple[tuple[Call, ...], tuple[int, ...]]]:
        """The calls into extensions that left an object with more references, the likeliest to have lost one last.

        A call that also took references to objects that then died is known to give them back.
        """
        takers = [(calls, self._stacks.outside_interpreter(life.takers[calls])) for calls in life.takers]
        takers = [(calls, native) for calls, native in takers if native and life.gains[calls] > 0]
        return sorted(takers, key=lambda taker: taker[0] not in self._gave_back)
