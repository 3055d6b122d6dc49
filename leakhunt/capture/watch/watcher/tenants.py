"""Follows who lives in a few blocks of memory, by the writes to one word of each, until something stays in them."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.elf import Image
from leakhunt.capture.cpython.frames import Call, PythonStack
from leakhunt.capture.linux.perf import Point
from leakhunt.capture.watch.watcher.protocol import CHUNK_HEADER, Catch, Mark, Sign, Tenant
from leakhunt.capture.watch.watcher.target import Stacks, Target, is_live_count
from leakhunt.heap.stacks import Act

# A mark begins after the first word, which in an object is its count. This much takes in the start of a str's text.
MARK_OFFSET, MARK_SIZE = 8, 88
# In bytes. glibc links a free block up to this size through its first word. A larger one may be merged with its
# neighbour and be given out again with no write to that, so it is followed by its header.
LARGEST_CACHED = 1032


@dataclass
class _Life:
    """One object's, or one native block's, from when it was made."""

    made: Stacks
    changes: list[tuple[int, Stacks]] = field(default_factory=list)  # of its count since


@dataclass
class _Block:
    start: int  # of the object, which may come after a header
    size: int
    watched: int  # the address of one of its words
    word: int  # the last value of that
    is_vacant: bool
    life: _Life | None  # None also for a tenant that was there before the block was watched
    mark: Mark | None = None


class Tenants:
    def __init__(self, target: Target, wanted: Tenant, allocator: Image) -> None:
        self._target, self._wanted, self._allocator = target, wanted, allocator
        self._blocks: list[_Block] = []
        self._ended: list[_Life] = []

    def point_in(self, block: int, size: int) -> Point:
        if self._goes_by_header(size):
            return Point(block - CHUNK_HEADER)
        wanted, type_at = self._wanted, self._target.interpreter.layout["object_type"]
        return Point(block + wanted.header + (type_at if wanted.sign == Sign.TYPE else 0))

    def _goes_by_header(self, size: int) -> bool:
        return self._wanted.sign == Sign.FIRST_WORD and size > LARGEST_CACHED

    def follow(self, block: int, size: int, made: Stacks | None = None) -> None:
        """Blocks are numbered in the order that they come. `made` is the call that has just allocated it."""
        start, watched = block + self._wanted.header, self.point_in(block, size).address
        # An object whose count is not set yet is made when it is.
        is_taken = is_live_count(self._target.word(start)) if self._wanted.type_address else bool(made)
        life = _Life(made) if made and is_taken else None
        self._blocks.append(_Block(start, size, watched, self._target.word(watched), not is_taken, life))

    def note_write(self, number: int, registers: processor.Registers) -> None:
        block = self._blocks[number]
        before, block.word = block.word, self._target.word(block.watched)
        # Clearing the block next door would otherwise pass for the making of this one's tenant.
        if block.word == before and registers.follows_masked_store(self._target.peek):
            return
        if self._wanted.sign == Sign.TYPE:
            block.life = _Life(self._target.stacks(registers)) if self._is_wanted(block) else None
        elif self._goes_by_header(block.size):
            self._note_header(block, before, registers)
        elif self._wanted.sign == Sign.FIRST_WORD:
            self._note_first_word(block, registers)
        else:
            self._note_count(block, before, registers)

    def _note_header(self, block: _Block, before: int, registers: processor.Registers) -> None:
        """Its lowest bit says whether the chunk before is in use. Any other write frees or allocates this one."""
        if before ^ block.word != 1:
            block.life = _Life(self._target.stacks(registers))

    def _note_first_word(self, block: _Block, registers: processor.Registers) -> None:
        # The C library also fills blocks, with memset or memcpy. Either way, what it held before is gone.
        is_cleared = self._allocator.runs(registers.instruction)
        if is_cleared or block.is_vacant:
            stacks = self._target.stacks(registers)
            if not block.life or block.life.made.python != stacks.python:
                block.life = _Life(stacks)
        block.is_vacant = is_cleared

    def _note_count(self, block: _Block, before: int, registers: processor.Registers) -> None:
        count, life, was_vacant = block.word, block.life, block.is_vacant
        block.is_vacant = not is_live_count(count)
        if block.is_vacant:
            self._ended += [life] if life else []
            block.life = None
        elif was_vacant:  # its type may not be set yet
            block.life = _Life(self._target.stacks(registers)) if count == 1 else None
        elif life and self._wanted.sign == Sign.EVERY_COUNT and self._is_wanted(block):
            life.changes.append((count - before, self._target.stacks(registers, is_brief=True)))

    def _is_wanted(self, block: _Block) -> bool:
        return not self._wanted.type_address or self._target.type_of(block.start) == self._wanted.type_address

    def mark(self) -> None:
        for block in filter(self._is_wanted, self._blocks):
            start, size = block.start + MARK_OFFSET, max(block.size - self._wanted.header - MARK_OFFSET, 8)
            block.mark = Mark(start, self._target.peek(start, min(size, MARK_SIZE)))

    def catches(self) -> Iterator[Catch]:
        # A call that took references to objects which then died is known to give them back.
        innocent = {call for life in self._ended for call in self._takers(life)}
        for block in self._blocks:
            if (life := block.life) and block.mark:
                items, takers = {block.start: block.mark}, self._takers(life)
                yield Catch(Act.MADE, self._target.whole_stack(life.made), block.size, items=items)
                # The call that made an object has mostly just stored it.
                likely = [stack for call, stack in takers.items() if call != life.made.python and call not in innocent]
                yield from (Catch(Act.COUNTED, stack, items=items) for stack in likely or takers.values())

    def _takers(self, life: _Life) -> dict[PythonStack, tuple[Call | int, ...]]:
        """The calls in which an extension took more references than it gave back, each with its whole stack."""
        gains, whole_stacks = Counter[PythonStack](), dict[PythonStack, tuple[Call | int, ...]]()
        for change, stacks in life.changes:
            whole = self._target.whole_stack(stacks)
            if whole and isinstance(whole[0], int):
                gains[stacks.python] += change
                whole_stacks |= {stacks.python: whole} if change > 0 else {}
        return {call: whole_stacks[call] for call in +gains}
