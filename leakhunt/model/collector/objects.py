"""What the collector knows of an object."""

from collections.abc import Callable
from dataclasses import dataclass, field
from enum import Enum, auto


class ObjectKind(Enum):
    ATOM = auto()  # has no collector support: an int, a str, a float
    FRAME = auto()  # a running one. It owns its locals, and no collection examines it, so they count as roots
    GENERATOR = auto()  # owns the locals of its suspended frame, until its finalizer closes it
    LIST = auto()
    DICT = auto()
    TUPLE = auto()
    METHOD = auto()  # a bound one
    WEAKREF = auto()
    OTHER = auto()  # an instance, a function, a class


@dataclass(eq=False)
class Object:
    name: int
    kind: ObjectKind
    fields: list["Object | None"] = field(default_factory=list, repr=False)  # the references that it owns
    refcount: int = 1
    immortal: bool = False
    generation: int | None = None  # None while it is untracked

    finalizer: Callable[["Object"], None] | None = None  # __del__, or a generator's finally clause
    finalized: bool = False  # a finalizer runs once, however often its object is resurrected
    has_legacy_finalizer: bool = False  # the tp_del slot of an old C type

    weakrefs: list["Object"] = field(default_factory=list, repr=False)  # those that point at it
    referent: "Object | None" = field(default=None, repr=False)  # of a weak reference, until that is cleared
    callback: Callable[["Object"], None] | None = None

    @property
    def referents(self) -> list["Object"]:
        """What tp_traverse reports: one entry for each reference, so an object can appear twice."""
        return [each for each in self.fields if each]

    @property
    def may_join_a_cycle(self) -> bool:
        """An untracked dict can still gain a container. An untracked tuple cannot."""
        return self.kind is not ObjectKind.ATOM and not (self.kind is ObjectKind.TUPLE and self.generation is None)

    @property
    def holds_only_atoms(self) -> bool:
        return not any(each.may_join_a_cycle for each in self.referents)
