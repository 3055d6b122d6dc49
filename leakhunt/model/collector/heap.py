"""Objects from birth to death by reference count. Only what is in a cycle needs `collection`."""

from collections.abc import Iterable

from leakhunt.model.collector.collection import Collection, collect
from leakhunt.model.collector.free_lists import FreeLists, free_list_of
from leakhunt.model.collector.objects import Object, ObjectKind
from leakhunt.model.collector.rules import Rules
from leakhunt.model.collector.schedule import GENERATIONS, MIDDLE, OLD, YOUNG, Schedule

FROZEN = OLD + 1


class ModelHeap:
    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.schedule = Schedule(rules.thresholds, rules.incremental)
        self.free_lists = FreeLists()
        self.generations: list[dict[Object, None]] = [{} for _ in range(FROZEN + 1)]  # sets that keep their order
        self.garbage: list[Object] = []  # gc.garbage, which owns a reference to each
        self.save_all = False  # gc.DEBUG_SAVEALL
        self.collecting = False
        self.automatic: list[int] = []  # the generation of each automatic collection so far

    def new(self, name: int, kind: ObjectKind, fields: Iterable[Object | None] = ()) -> Object:
        """The caller owns the one reference to it."""
        obj = Object(name, kind, list(fields))
        for each in obj.referents:
            self.incref(each)
        if kind in (ObjectKind.ATOM, ObjectKind.FRAME):
            return obj
        if not self.free_lists.take(free_list_of(obj, self.rules)) and not self.rules.counts_tracking:
            self.schedule.allocated()
            if not self.rules.waits_for_eval_breaker:
                self._collect_if_due()
        if self._starts_tracked(obj):
            self.track(obj)
        return obj

    def _starts_tracked(self, obj: Object) -> bool:
        always = {ObjectKind.DICT: self.rules.tracks_every_dict, ObjectKind.TUPLE: self.rules.tracks_every_new_tuple}
        return always.get(obj.kind, True) or not obj.holds_only_atoms

    def store(self, holder: Object, position: int, value: Object | None) -> None:
        if value:
            self.incref(value)
            if holder.kind is ObjectKind.DICT and holder.generation is None and value.may_join_a_cycle:
                self.track(holder)
        previous, holder.fields[position] = holder.fields[position], value
        if previous:
            self.decref(previous)

    def point(self, weakref: Object, referent: Object) -> None:
        """A weak reference adds nothing to its referent's count."""
        weakref.referent = referent
        referent.weakrefs.append(weakref)

    def immortalize(self, obj: Object) -> None:
        """Before 3.12 the nearest thing is a reference that nobody gives back."""
        if self.rules.has_immortals:
            obj.immortal = True
            self.untrack(obj)
        else:
            self.incref(obj)

    def incref(self, obj: Object) -> None:
        if not obj.immortal:
            obj.refcount += 1

    def decref(self, *objects: Object) -> None:
        """An object that loses its last reference gives up its own, so one free can bring on any number."""
        losers = list(objects)
        while losers:
            obj = losers.pop()
            if obj.immortal:
                continue
            if obj.refcount == 1:
                self.finalize(obj)  # which resurrects the object if it stores a reference to it
            obj.refcount -= 1
            if not obj.refcount:
                losers += self._deallocate(obj)

    def _deallocate(self, obj: Object) -> list[Object]:
        self.untrack(obj)
        self.clear_weakref(obj)
        self.call_back([each for each in list(obj.weakrefs) if self.clear_weakref(each)])
        has_memory_counted = obj.kind not in (ObjectKind.ATOM, ObjectKind.FRAME) and not self.rules.counts_tracking
        if not self.free_lists.give(free_list_of(obj, self.rules)) and has_memory_counted:
            self.schedule.freed()
        referents, obj.fields = obj.referents, []
        return referents

    def finalize(self, obj: Object) -> None:
        if obj.finalized:
            return
        obj.finalized = True
        if obj.finalizer:
            obj.finalizer(obj)
        if obj.kind is ObjectKind.GENERATOR:
            self.clear(obj)

    def clear(self, obj: Object) -> None:
        """tp_clear: the object lets go of all that it holds."""
        referents, obj.fields = obj.referents, [None] * len(obj.fields)
        self.decref(*referents)

    def clear_weakref(self, weakref: Object) -> bool:
        """Whether it pointed at anything."""
        referent, weakref.referent = weakref.referent, None
        if referent:
            referent.weakrefs.remove(weakref)
        return referent is not None

    def call_back(self, weakrefs: list[Object]) -> None:
        for weakref in weakrefs:
            if weakref.callback:
                weakref.callback(weakref)

    def track(self, obj: Object) -> None:
        self.move([obj], YOUNG)
        if self.rules.counts_tracking:
            self.schedule.allocated()

    def untrack(self, obj: Object) -> None:
        if obj.generation is not None:
            del self.generations[obj.generation][obj]
            obj.generation = None
            if self.rules.counts_tracking:
                self.schedule.freed()

    def move(self, objects: Iterable[Object], generation: int) -> None:
        for obj in list(objects):
            if obj.generation is not None:
                del self.generations[obj.generation][obj]
            obj.generation = generation
            self.generations[generation][obj] = None

    def eval_breaker(self) -> None:
        """The interpreter's look for other work, after a call or a backward jump."""
        if self.rules.waits_for_eval_breaker:
            self._collect_if_due()

    def _collect_if_due(self) -> None:
        if not self.collecting and (generation := self.schedule.due()) is not None:
            self.automatic.append(generation)
            self.collect(generation)

    def collect(self, generation: int = OLD) -> Collection:
        if self.rules.incremental and generation == MIDDLE:
            # An increment. Which objects it takes depends on a work balance and a marking phase that are left out.
            self.schedule.begin(YOUNG)
            return Collection()
        self.collecting = True
        result = collect(self, generation)
        self.collecting = False
        return result

    def freeze(self) -> None:
        """No collection examines these objects again. Their reference counts can still free them."""
        for generation in GENERATIONS:
            self.move(self.generations[generation], FROZEN)
        self.schedule.freeze()

    def unfreeze(self) -> None:
        self.move(self.generations[FROZEN], OLD)
