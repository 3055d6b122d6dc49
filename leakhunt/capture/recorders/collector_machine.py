"""Runs random programs on the real collector. This is a script for the interpreter under test, 3.9 or later.

It reads the programs on stdin and writes what happened on stdout, both as JSON.
"""

from __future__ import annotations

import contextlib
import ctypes
import gc
import io
import json
import re
import sys
import types
import weakref
from array import array
from collections.abc import Generator
from typing import Any

finalized: list[int] = []
called_back: list[int] = []
rescued: list[object] = []


class Instance:
    __slots__ = ("__weakref__", "first", "itself", "name", "second")

    @classmethod
    def method(cls) -> None:
        pass


class Mortal(Instance):
    __slots__ = ()
    name: int

    def __del__(self) -> None:
        finalized.append(self.name)


class Phoenix(Mortal):
    __slots__ = ()

    def __del__(self) -> None:
        finalized.append(self.name)
        rescued.append(self)


class Legacy(Instance):
    __slots__ = ()

    def __tp_del__(self) -> None:
        pass


class Weak(weakref.ref):  # type: ignore[type-arg]
    __slots__ = ("itself", "name")


def note_callback(reference: Any) -> None:
    called_back.append(reference.name)


def closure(first: object = None, second: object = None) -> Any:
    return lambda: (first, second)


def generator(name: int) -> Generator[None, Any, None]:
    first = second = None
    try:
        while True:
            position, value = yield
            first, second = (first, value) if position else (value, second)
            del value
    finally:
        finalized.append(name)


def build(shape: str, name: int, first: Any, second: Any) -> Any:
    plain = {"atom": object, "list": lambda: [None, None], "dict": dict, "closure": closure}
    if shape in plain:
        return plain[shape]()  # type: ignore[operator]
    if shape == "tuple":
        return first, second
    if shape == "method":
        return Instance.method
    if shape == "class":
        return type("Class", (), {})
    obj: Any
    if shape == "generator":
        next(obj := generator(name))
        return obj
    if shape in ("weakref", "callback"):
        obj = Weak(first, note_callback if shape == "callback" else None)
    else:
        obj = {"instance": Instance, "mortal": Mortal, "phoenix": Phoenix, "legacy": Legacy}[shape]()
    obj.name = name
    if shape in ("weakref", "callback", "phoenix"):
        obj.itself = obj
    return obj


class GraphMachine:
    """Each operation of a program is the method of that name."""

    def __init__(self, program: dict[str, Any]) -> None:
        self.slots: list[Any] = [None] * program["slots"]
        self.names: dict[tuple[int, str], int] = {}  # by address and type, so as to hold no reference
        self.outcomes: list[dict[str, list[int]]] = []
        for self.name, (operation, *arguments) in enumerate(program["steps"]):
            getattr(self, operation)(*arguments)

    def new(self, slot: int, shape: str, first: int, second: int) -> None:
        obj = self.slots[slot] = build(shape, self.name, self.slots[first], self.slots[second])
        if shape in ("class", "closure"):  # a part may lie where a dead object with a name did
            for part in gc.get_referents(obj):
                self.names.pop(key_of(part), None)
        self.names[key_of(obj)] = self.name

    def drop(self, slot: int) -> None:
        self.slots[slot] = None

    def store(self, slot: int, position: int, source: int) -> None:
        holder, value = self.slots[slot], self.slots[source]
        if isinstance(holder, (list, dict)):
            holder[position] = value
        elif isinstance(holder, types.FunctionType) and holder.__closure__:
            holder.__closure__[position].cell_contents = value
        elif isinstance(holder, types.GeneratorType):
            holder.send((position, value))
        else:
            setattr(holder, ("first", "second")[position], value)

    def collect(self, generation: int, slot: int, save_all: bool) -> None:
        local, self.slots[slot] = self.slots[slot], None
        # Only the debugging output tells what was unreachable before the finalizers ran.
        gc.set_debug(gc.DEBUG_COLLECTABLE | gc.DEBUG_UNCOLLECTABLE | gc.DEBUG_SAVEALL * save_all)
        with contextlib.redirect_stderr(io.StringIO()) as log:
            gc.collect(generation)
        gc.set_debug(0)
        self.slots[slot] = local
        self.outcomes.append(self.observe(log.getvalue()))
        finalized.clear()
        called_back.clear()

    def observe(self, log: str) -> dict[str, list[int]]:
        def named(keys: Any) -> list[int]:
            return sorted(self.names[key] for key in keys if key in self.names)

        def logged(verdict: str) -> list[int]:
            return named((int(at, 16), kind) for kind, at in re.findall(rf"gc: {verdict} <(\S+) (\w+)>", log))

        return {
            "unreachable": logged("collectable"),
            "uncollectable": logged("uncollectable"),
            "finalized": sorted(finalized),
            "called back": sorted(called_back),
            "live weak references": named(key_of(obj) for obj in self.slots if type(obj) is Weak and obj() is not None),
            "gc.garbage": named(map(key_of, gc.garbage)),
        }

    def drop_rescued(self) -> None:
        rescued.clear()
        gc.garbage.clear()

    def freeze(self) -> None:
        gc.freeze()

    def unfreeze(self) -> None:
        gc.unfreeze()


def key_of(obj: object) -> tuple[int, str]:
    return id(obj), type(obj).__name__


def run_graph(program: dict[str, Any]) -> list[dict[str, list[int]]]:
    machine = GraphMachine(program)
    machine.slots.clear()
    gc.unfreeze()
    # What this program leaves must not be finalized during the next.
    while finalized or rescued or gc.garbage or gc.collect() or finalized:
        for obj in gc.garbage:
            if isinstance(obj, Legacy):
                obj.__class__ = Instance  # type: ignore[assignment]
        obj = None
        machine.drop_rescued()
        finalized.clear()
    called_back.clear()
    return machine.outcomes


def int_in_state(offset: int) -> ctypes.c_int:
    ctypes.pythonapi.PyInterpreterState_Get.argtypes = ()
    ctypes.pythonapi.PyInterpreterState_Get.restype = ctypes.c_void_p
    return ctypes.c_int.from_address(ctypes.pythonapi.PyInterpreterState_Get() + offset)


def run_schedule(program: dict[str, Any], count_offsets: list[int]) -> dict[str, Any]:
    """All in one frame, since a call could allocate. The counts are read from memory, since gc.get_count() does."""
    young, middle, old = (int_in_state(offset) for offset in count_offsets)
    steps = [(step + [0] * 4)[:5] for step in program["steps"]]
    slots: list[Any] = [None] * program["slots"]
    counts = array("i")
    note = counts.append
    defaults, before = gc.get_threshold(), gc.get_stats()
    gc.set_threshold(*program["thresholds"] or defaults)
    remaining = iter(steps)
    # A full collection of nothing leaves the state that the model starts in: no counts, free lists or survivors.
    gc.freeze()
    gc.collect()
    gc.enable()
    for operation, slot, what, first, second in remaining:
        if operation == "drop":
            slots[slot] = None
        elif operation == "freeze":
            gc.freeze()
        elif operation == "store" and slots[slot].__class__ is not Instance:
            slots[slot][what] = slots[first]
        elif operation == "store":
            setattr(slots[slot], "second" if what else "first", slots[first])
        elif what == "instance":
            slots[slot] = Instance()
        elif what == "method":
            slots[slot] = Instance.method
        elif what == "tuple":
            slots[slot] = slots[first], slots[second]
        elif what == "nest":
            slots[slot] = [[], None]
        else:
            slots[slot] = {} if what == "dict" else [None, None]
        sys.getrecursionlimit()  # allocates nothing, and is followed by an eval breaker
        note(young.value)
        note(middle.value)
        note(old.value)
    gc.disable()
    gc.set_threshold(*defaults)
    collections = [after["collections"] - before[each]["collections"] for each, after in enumerate(gc.get_stats())]
    collections[2] -= 1
    return {"counts": counts.tolist(), "collections": collections}


def main() -> None:
    request = json.load(sys.stdin)
    if int_in_state(request["threshold_offset"]).value != gc.get_threshold()[0]:
        sys.exit("its collector is not laid out as its release's headers say")
    gc.disable()
    if request["has_legacy"]:
        __import__("_testcapi").with_tp_del(Legacy)
    graphs = [run_graph(program) for program in request["graphs"]]
    # The first run of some code allocates what later runs do not.
    run_schedule({**request["schedules"][0], "steps": request["schedules"][0]["steps"][:200]}, request["count_offsets"])
    schedules = [run_schedule(program, request["count_offsets"]) for program in request["schedules"]]
    json.dump({"graphs": graphs, "schedules": schedules}, sys.stdout)


if __name__ == "__main__":
    main()
