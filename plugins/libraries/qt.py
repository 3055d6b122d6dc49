"""Qt's connections, through PySide or PyQt. A connection is in C++, and keeps a lambda or a partial for its life."""

import itertools

from leakhunt.diagnose.finding import Advice
from leakhunt.diagnose.situation import Hop, Situation
from leakhunt.heap.graph.spelling import short_name
from leakhunt.heap.snapshot import Place

# A bound method is not among these, since the bindings keep only a weak reference to its instance.
KEPT_SLOTS = ("function", "functools.partial")
BINDINGS = ("libpyside", "libshiboken", "QtCore.", "libQt")


def slot_that_keeps_its_sender(situation: Situation) -> Advice | None:
    if not _slot(situation) or not _is_qobject(situation, situation.example):
        return None
    name = short_name(situation.heap.snapshot.type_name(situation.example))
    return Advice(
        f"A signal of each {name} is connected to a lambda, closure or partial that refers to that {name}."
        " Qt keeps the slot in C++, where the collector cannot see the cycle, so it will never free them.",
        f"Connect a bound method instead, or call disconnect() or deleteLater() when the {name} is done with.",
    )


def connected_again(situation: Situation) -> Advice | None:
    is_qts = (situation.c_variable or "").startswith(BINDINGS)
    if not _slot(situation) or not (is_qts or any(_is_qobject(situation, hop.obj) for hop in situation.above)):
        return None
    return Advice(
        "Slots are connected to a Qt signal and never disconnected. Each connection keeps its slot, with all that"
        " the slot captures, for as long as the sender lives.",
        "Connect once, or call disconnect() when the slot is done with.",
    )


def _slot(situation: Situation) -> Hop | None:
    place, hops = situation.heap.snapshot.place, situation.hops
    held_by_c = (hop for before, hop in itertools.pairwise(hops) if place[before.obj] == Place.NATIVE)
    return next((hop for hop in held_by_c if hop.type in KEPT_SLOTS), None)


def _is_qobject(situation: Situation, obj: int) -> bool:
    return any(name and name.endswith("QtCore.QObject") for name in situation.heap.snapshot.base_names(obj))


CAUSES = [connected_again]
NATIVE_CAUSES = [slot_that_keeps_its_sender]
