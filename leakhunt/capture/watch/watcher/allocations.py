"""Catches the calls of malloc and its kin that ask for the size of a leak's blocks.

Every call stops its thread, so the probe soon turns from the calls to a few of their blocks, to see which of them stay.
"""

import math
import random
import time
from collections.abc import Iterator
from typing import NamedTuple

from leakhunt.capture.arch import processor
from leakhunt.capture.linux.perf import Point
from leakhunt.capture.watch.watcher.budget import Budget
from leakhunt.capture.watch.watcher.probe import Moves, log_uniform
from leakhunt.capture.watch.watcher.protocol import Allocations, Catch, Sign
from leakhunt.capture.watch.watcher.target import Stacks, Target
from leakhunt.capture.watch.watcher.tenants import Tenants

# For each function, the arguments whose product is the size.
COMMON = {"malloc": (0,), "calloc": (0, 1), "realloc": (1,)}
# These share the fourth watchpoint, a window at a time. The first is by far the most used.
ALIGNED, ALIGNED_WEIGHTS = {"posix_memalign": (2,), "aligned_alloc": (1,), "memalign": (1,)}, (4, 1, 1)
# It sees up to this many times the blocks that it can follow, by chance, and so not always the start of a request.
MOST_PASSED_OVER = 8
# In seconds, how long it then follows them. Most blocks that are freed at all are freed within their request.
SHORTEST_FOLLOW, LONGEST_FOLLOW = 0.02, 0.2
UNUSED = Point(0)


class _Allocation(NamedTuple):
    number: int  # of the watchpoint
    size: int
    stacks: Stacks
    returns_to: int
    result_at: int  # posix_memalign writes the block's address there


class AllocationProbe:
    def __init__(self, target: Target, aim: Allocations, budget: Budget) -> None:
        self._target, self._aim, self._budget = target, aim, budget
        self._functions = [*COMMON, *random.choices(list(ALIGNED), ALIGNED_WEIGHTS)]
        self.points = [Point(target.interpreter.find(name), is_instruction=True) for name in self._functions]
        self.seconds = math.inf
        libc = next(image for image in target.interpreter.libc if image.find("malloc"))
        self._tenants = Tenants(target, aim.tenant, libc)
        # An object's references are all seen only if it is followed from its first moment.
        self._is_counting = aim.tenant.sign == Sign.EVERY_COUNT
        fewest = 1 if self._is_counting else processor.WATCHPOINTS
        self._wanted_blocks = int(log_uniform(fewest, fewest * MOST_PASSED_OVER))
        self._under_way: dict[int, _Allocation] = {}  # by thread
        self._blocks: dict[int, _Allocation] = {}
        self._began = 0.0
        self._follower: int | None = None  # the thread whose watchpoints are on blocks

    def begin(self) -> None:
        self._began = time.monotonic()

    def note_hit(self, thread: int, number: int, registers: processor.Registers) -> Moves | None:
        if thread == self._follower:
            self._tenants.note_write(number, registers)
            return None
        if self._follower:
            return dict.fromkeys(range(len(self.points)), UNUSED)
        if not (call := self._under_way.get(thread)):
            if moves := self._note_call(thread, number, registers):
                return moves
            return self._turn_to_blocks(thread) if self._blocks and self._budget.is_low else None
        if number != call.number:  # one of these functions may call another
            return None
        del self._under_way[thread]
        if registers.instruction == call.returns_to:
            block = self._target.word(call.result_at) if call.result_at else registers.result
            self._blocks.pop(block, None)
            self._blocks[block] = call
        if len(self._blocks) >= self._wanted_blocks:
            return self._turn_to_blocks(thread)
        return {number: self.points[number]}

    def _note_call(self, thread: int, number: int, registers: processor.Registers) -> Moves | None:
        """At a call of the right size, the watchpoint moves to where that returns, to see the block."""
        function, arguments = self._functions[number], registers.arguments
        size = math.prod(arguments[position] for position in (COMMON | ALIGNED)[function])
        # A signal that was blocked at the hit comes later, at another instruction.
        if not self._aim.has(size) or registers.instruction != self.points[number].address:
            return None
        returns_to = registers.return_address(self._target.word)
        result_at = arguments[0] if function == "posix_memalign" else 0
        call = _Allocation(number, size, self._target.stacks(registers), returns_to, result_at)
        self._under_way[thread] = call
        return {number: Point(returns_to, is_instruction=True)}

    def _turn_to_blocks(self, thread: int) -> Moves:
        self._follower = thread
        self.seconds = time.monotonic() - self._began + log_uniform(SHORTEST_FOLLOW, LONGEST_FOLLOW)
        blocks = self._follow_latest(1 if self._is_counting else len(self.points))
        points = [self._tenants.point_in(block, self._blocks[block].size) for block in blocks]
        return dict.fromkeys(range(len(self.points)), UNUSED) | dict(enumerate(points))

    def _follow_latest(self, count: int) -> list[int]:
        blocks = list(filter(None, self._blocks))[-count:]
        for block in blocks:
            self._tenants.follow(block, self._blocks[block].size, self._blocks[block].stacks)
        return blocks

    def mark(self) -> None:
        if not (self._follower or self._is_counting):  # the calls were so few that it has seen them all
            self._follow_latest(len(self._blocks))
        self._tenants.mark()

    def catches(self) -> Iterator[Catch]:
        return self._tenants.catches()
