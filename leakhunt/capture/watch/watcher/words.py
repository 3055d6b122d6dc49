"""Catches the writes that make a container longer, or give a variable a new value."""

import math
import random
import time
from collections.abc import Iterator
from itertools import chain, zip_longest

from leakhunt.capture.arch import processor
from leakhunt.capture.cpython.dicts import newest_entry
from leakhunt.capture.cpython.frames import TAG_BITS
from leakhunt.capture.linux.perf import Point
from leakhunt.capture.watch.watcher.protocol import Catch, Mark, Word, Words
from leakhunt.capture.watch.watcher.target import Target, calls_of, is_live_count
from leakhunt.heap.stacks import Act

# Linux maps nothing below this, so a register with less has a count or a flag.
LOWEST_ADDRESS = 1 << 16
# An item that was added this shortly before the window closed may be about to leave, unseen.
IN_FLIGHT_SECONDS = 0.005


class WordProbe:
    def __init__(self, target: Target, aim: Words) -> None:
        self._target, self.seconds = target, math.inf
        # Each suspect gets a watchpoint before any gets a second one.
        in_turns = chain.from_iterable(zip_longest(*(random.sample(group, len(group)) for group in aim.groups)))
        self._words = list(filter(None, in_turns))[: processor.WATCHPOINTS]
        self.points = [Point(word.address) for word in self._words]
        self._values: list[int] = []
        self._lengths = [0] * len(self._words)
        self._emptied: set[int] = set()
        self._catches: list[Catch] = []
        self._last_adders: dict[int, tuple[Catch, float]] = {}  # by item, with the time

    def begin(self) -> None:
        self._values = [self._target.word(word.address) for word in self._words]
        for number, word in enumerate(self._words):
            if word.act == Act.REPLACED:
                self._is_more(number, self._values[number])

    def note_hit(self, thread: int, number: int, registers: processor.Registers) -> None:
        word, before = self._words[number], self._values[number]
        value = self._values[number] = self._target.word(word.address)
        if word.act == Act.ADDED and value > before and self._target.type_of(word.holder) == word.type_address:
            catch = self._catch(word, registers, value - before)
            # Other containers do not show what is being added. It is in some register, and a snapshot will tell which.
            items = newest_entry(self._target.interpreter, word.holder) if word.is_dict else registers.numbered
            self._last_adders |= dict.fromkeys(filter(self._may_be_alive, items), (catch, time.monotonic()))
        elif word.act == Act.ADDED and value < before:
            self._emptied.add(word.holder)
        elif word.act == Act.REPLACED and value != before and self._is_more(number, value):
            self._catch(word, registers, 1)

    def _is_more(self, number: int, value: int) -> bool:
        """Notes the value's length, if it has one. A line that puts in a shorter list is cleaning up."""
        word, before, value = self._words[number], self._lengths[number], value & ~TAG_BITS
        if not value or self._target.type_of(value) != word.type_address:
            return False
        if not word.length_offset:
            return True
        self._lengths[number] = self._target.word(value + word.length_offset)
        return 0 < before < self._lengths[number]

    def _catch(self, word: Word, registers: processor.Registers, amount: int) -> Catch:
        stack = calls_of(self._target.python_stack(registers))
        self._catches.append(Catch(word.act, stack, amount, word.holder, word.variable))
        return self._catches[-1]

    def _may_be_alive(self, address: int) -> bool:
        if address < LOWEST_ADDRESS or address % 8:
            return False
        return self._target.interpreter.is_free_threaded or is_live_count(self._target.word(address))

    def mark(self) -> None:
        """An item may change while it stays, so only its type marks it."""
        type_at, settled = self._target.interpreter.layout["object_type"], time.monotonic() - IN_FLIGHT_SECONDS
        for address, (catch, added) in self._last_adders.items():
            if added < settled and self._may_be_alive(address):
                catch.items[address] = Mark(address + type_at, self._target.peek(address + type_at, 8))

    def catches(self) -> Iterator[Catch]:
        yield from self._catches
        yield from (Catch(Act.REMOVED, (), holder=holder) for holder in self._emptied)
