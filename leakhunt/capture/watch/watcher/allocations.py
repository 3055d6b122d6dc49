"""Catches the calls of malloc and its kin that ask for the size of a leak's blocks."""

import random
from collections.abc import Iterator
from dataclasses import dataclass

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.interpreter import Interpreter
from leakhunt.capture.linux.perf import Point
from leakhunt.capture.watch.watcher.probe import Probe
from leakhunt.capture.watch.watcher.protocol import Allocations, Catch, Mark, size_class
from leakhunt.capture.watch.watcher.stacks import Stacks, StackTaker
from leakhunt.heap.stacks import Act

# For each function, the arguments whose product is the size.
COMMON = {"malloc": (0,), "calloc": (0, 1), "realloc": (1,)}
# These share the fourth watchpoint, a window at a time. glibc has the last two at one address, up to 2.37.
ALIGNED = {"posix_memalign": (2,), "aligned_alloc": (1,), "memalign": (1,)}
# An object begins after up to 32 bytes of headers, and 16 more under the debug allocator.
HEADERS = (0, 16, 32, 48)


@dataclass
class _Allocation:
    function: str
    size: int
    stacks: Stacks
    returns_to: int
    result_at: int  # posix_memalign writes the block's address there
    mark: Mark | None = None


class AllocationProbe(Probe):
    def __init__(self, interpreter: Interpreter, stacks: StackTaker, aim: Allocations) -> None:
        super().__init__(interpreter, stacks)
        self._size_classes = aim.size_classes
        aligned = random.choices(list(ALIGNED), weights=(4, 1, 1))  # posix_memalign is by far the most used
        self._functions = [*COMMON, *aligned]
        self.points = [Point(interpreter.find(name), is_instruction=True) for name in self._functions]
        self._under_way: dict[int, _Allocation] = {}  # by thread
        self._by_block: dict[int, _Allocation] = {}

    def note_hit(self, number: int, registers: processor.Registers) -> Point | None:
        """At a call of the right size, the watchpoint moves to where that returns, to see the block."""
        function, call = self._functions[number], self._under_way.get(registers.thread_pointer)
        if call and call.function == function:
            del self._under_way[registers.thread_pointer]
            if registers.instruction == call.returns_to:
                self._by_block[self._memory.word(call.result_at) if call.result_at else registers.result] = call
            return self.points[number]
        # One of these functions may call another. A signal that was blocked at the hit comes elsewhere.
        if call or registers.instruction != self.points[number].address:
            return None
        arguments, size = registers.arguments, 1
        for position in (COMMON | ALIGNED)[function]:
            size *= arguments[position]
        if size_class(size) not in self._size_classes:
            return None
        returns_to = registers.return_address(self._memory.word)
        result_at = arguments[0] if function == "posix_memalign" else 0
        call = _Allocation(function, size, self._stacks.both(registers), returns_to, result_at)
        self._under_way[registers.thread_pointer] = call
        return Point(returns_to, is_instruction=True)

    def mark(self) -> None:
        for block, call in self._by_block.items():
            call.mark = self._mark_of(block, max(call.size, 16))

    def catches(self) -> Iterator[Catch]:
        for block, call in self._by_block.items():
            if call.mark:
                items = {block + header: call.mark for header in HEADERS if header < call.size}
                # The first is the allocator itself.
                native = self._stacks.outside_interpreter(call.stacks)[1:]
                yield Catch(Act.MADE, call.stacks.python.calls, call.size, items=items, native=native)
