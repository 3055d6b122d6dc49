"""Seeded random programs, as data, for a real interpreter and the model to run side by side.

A program works on numbered slots, its only roots. A step is an operation and its arguments, and an object is named
after the step that made it. Two things are avoided, since their outcome depends on the order of a generation's list,
which the model does not keep: a tuple directly in a tuple, and a resurrection by an object that is in no cycle.
"""

import random
from dataclasses import dataclass
from typing import Any

from leakhunt.model.collector.rules import Rules, Thresholds

Step = list[Any]
GRAPH_SLOTS, LONGEST_WAVE = 12, 1500
# A phoenix refers to itself, and resurrects itself when it is finalized. A mortal has a plain __del__.
WEAKLY_REFERABLE = ("instance", "mortal", "phoenix", "legacy", "closure", "generator", "class")
IMMUTABLE = ("atom", "tuple", "method", "weakref", "callback")


@dataclass(frozen=True)
class RandomProgram:
    slots: int
    steps: list[Step]
    thresholds: Thresholds | None = None  # None for the interpreter's own


class _Writer:
    """Remembers what each slot holds, so as to write only steps that make sense."""

    def __init__(self, seed: int, slots: int) -> None:
        self.random = random.Random(seed)
        self.shapes: list[str | None] = [None] * slots
        self.steps: list[Step] = []

    def slot(self) -> int:
        return self.random.randrange(len(self.shapes))

    def new(self, slot: int, shape: str) -> None:
        self.drop(slot)
        first, second = self.slot(), self.slot()
        if shape == "tuple" and "tuple" in (self.shapes[first], self.shapes[second]):
            first = second = slot
        if shape in ("weakref", "callback") and self.shapes[first] not in WEAKLY_REFERABLE:
            shape = "instance"
        self.steps.append(["new", slot, shape, first, second])
        self.shapes[slot] = shape

    def drop(self, slot: int) -> None:
        if self.shapes[slot]:
            self.steps.append(["drop", slot])
            self.shapes[slot] = None

    def store(self, holder: int, value: int) -> None:
        if self.shapes[holder] not in (None, *IMMUTABLE):
            self.steps.append(["store", holder, self.random.randrange(2), value])


def graph_program(seed: int, rules: Rules, has_legacy: bool, length: int = 600) -> RandomProgram:
    """Builds tangles of every kind of object, with the collector off but for the collections that it asks for."""
    writer = _Writer(seed, GRAPH_SLOTS)
    choose = writer.random.choice
    shapes = [
        "list",
        "dict",
        "tuple",
        *IMMUTABLE,
        *(each for each in WEAKLY_REFERABLE if has_legacy or each != "legacy"),
    ]
    generations = (0, 2) if rules.incremental else (0, 0, 1, 1, 2)
    while len(writer.steps) < length:
        roll = writer.random.random()
        if roll < 0.30:
            writer.new(writer.slot(), choose(shapes))
        elif roll < 0.75:
            holder = writer.slot()
            writer.store(holder, choose([holder, writer.slot(), writer.slot()]))
        elif roll < 0.93:
            writer.drop(writer.slot())
        elif roll < 0.98:
            # While it runs, what was in the slot is held by a running frame alone.
            writer.steps.append(["collect", choose(generations), writer.slot(), writer.random.random() < 0.1])
        else:
            writer.steps.append([choose(["freeze", "unfreeze", "unfreeze", "drop_rescued", "drop_rescued"])])
    return RandomProgram(GRAPH_SLOTS, writer.steps)


def schedule_program(seed: int, rules: Rules, thresholds: Thresholds | None, length: int) -> RandomProgram:
    """Grows and shrinks in waves, so that free lists fill and drain and the 25% rule both holds and yields.

    Under the default thresholds it has more room and does not freeze, or generation 1 would never come due.
    """
    slots = 2 * LONGEST_WAVE if thresholds else length
    writer = _Writer(seed, slots)
    shapes = ["instance", "instance", "list", "dict", "tuple", "method", "nest"]
    # What an increment frees is not modelled, so there must be no cycle for it to find.
    cycle_share = 0 if rules.incremental else 0.7
    while len(writer.steps) < length:
        is_growing = writer.random.random() < 0.75
        for _ in range(writer.random.randrange(LONGEST_WAVE)):
            slot = writer.slot()
            if not is_growing:
                writer.drop(slot)
                continue
            writer.new(slot, writer.random.choice(shapes))
            if writer.random.random() < cycle_share:
                writer.store(slot, slot)
        if thresholds and writer.random.random() < 0.15:
            writer.steps.append(["freeze"])
    return RandomProgram(slots, writer.steps, thresholds)
