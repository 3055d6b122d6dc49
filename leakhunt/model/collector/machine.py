"""Runs a random program in the model. It gets the program and the release's rules, and nothing measured."""

from leakhunt.model.collector.heap import ModelHeap
from leakhunt.model.collector.objects import Object, ObjectKind
from leakhunt.model.collector.programs import RandomProgram
from leakhunt.model.collector.rules import Rules

Outcome = dict[str, list[int]]  # the names of objects, by what happened to them
KINDS = {
    "atom": ObjectKind.ATOM,
    "list": ObjectKind.LIST,
    "nest": ObjectKind.LIST,
    "dict": ObjectKind.DICT,
    "tuple": ObjectKind.TUPLE,
    "method": ObjectKind.METHOD,
    "generator": ObjectKind.GENERATOR,
    "weakref": ObjectKind.WEAKREF,
    "callback": ObjectKind.WEAKREF,
}
IN_A_CYCLE_FROM_BIRTH = ("class", "phoenix", "weakref", "callback")
UNNAMED = -1


class Machine:
    """Each operation of a program is the method of that name. A closure or a class, with its parts, is one object."""

    def __init__(self, rules: Rules, program: RandomProgram, automatic: bool) -> None:
        self.heap = ModelHeap(rules)
        self.heap.schedule.enabled = automatic
        self.heap.schedule.thresholds = program.thresholds or rules.thresholds
        self.slots = self.heap.new(UNNAMED, ObjectKind.FRAME, [None] * program.slots)
        self.rescued: list[Object] = []
        self.finalized: list[Object] = []
        self.called_back: list[Object] = []
        self.outcomes: list[Outcome] = []  # one for each collection that the program asks for
        self.counts: list[list[int]] = []  # after each step
        for self.name, (operation, *arguments) in enumerate(program.steps):
            getattr(self, operation)(*arguments)
            self.heap.eval_breaker()
            self.counts.append(list(self.heap.schedule.counts))

    def new(self, slot: int, shape: str, first: int, second: int) -> None:
        heap, slots = self.heap, self.slots.fields
        fields: list[Object | None] = [slots[first], slots[second]] if shape == "tuple" else [None, None]
        if shape == "nest":  # two allocations with no eval breaker between them
            fields[0] = heap.new(UNNAMED, ObjectKind.LIST)
        obj = slots[slot] = heap.new(self.name, KINDS.get(shape, ObjectKind.OTHER), fields)
        if shape == "nest":
            heap.decref(*obj.referents)
        if shape in IN_A_CYCLE_FROM_BIRTH:
            heap.incref(obj)
            obj.fields.append(obj)
        if obj.kind is ObjectKind.WEAKREF and (referent := slots[first]):
            heap.point(obj, referent)
            obj.callback = self.called_back.append if shape == "callback" else None
        finalizers = {"mortal": self.finalized.append, "generator": self.finalized.append, "phoenix": self._rescue}
        obj.finalizer = finalizers.get(shape)
        obj.has_legacy_finalizer = shape == "legacy"

    def _rescue(self, obj: Object) -> None:
        self.finalized.append(obj)
        self.heap.incref(obj)
        self.rescued.append(obj)

    def drop(self, slot: int) -> None:
        self.heap.store(self.slots, slot, None)

    def store(self, slot: int, position: int, value: int) -> None:
        holder = self.slots.fields[slot]
        assert holder
        self.heap.store(holder, position, self.slots.fields[value])

    def collect(self, generation: int, slot: int, save_all: bool) -> None:
        heap = self.heap
        frame = heap.new(UNNAMED, ObjectKind.FRAME, [self.slots.fields[slot]])
        self.drop(slot)
        heap.save_all = save_all
        found = heap.collect(generation)
        heap.store(self.slots, slot, frame.fields[0])
        heap.decref(frame)
        observed = {
            "unreachable": found.collectable,
            "uncollectable": found.uncollectable,
            "finalized": self.finalized,
            "called back": self.called_back,
            "live weak references": [obj for obj in self.slots.referents if obj.referent],
            "gc.garbage": heap.garbage,
        }
        self.outcomes.append({what: sorted(obj.name for obj in objects) for what, objects in observed.items()})
        self.finalized.clear()
        self.called_back.clear()

    def drop_rescued(self) -> None:
        held, self.rescued, self.heap.garbage = self.rescued + self.heap.garbage, [], []
        self.heap.decref(*held)

    def freeze(self) -> None:
        self.heap.freeze()

    def unfreeze(self) -> None:
        self.heap.unfreeze()
