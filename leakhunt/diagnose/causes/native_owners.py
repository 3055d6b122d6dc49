"""Advice on memory and objects that C code holds. The scan shows what points to them, and never why."""

import sys

from leakhunt.diagnose.causes.custody import library_of
from leakhunt.diagnose.finding import Advice
from leakhunt.diagnose.situation import Hop, Situation
from leakhunt.heap.graph.packages import package_of
from leakhunt.heap.graph.spelling import short_name
from leakhunt.heap.snapshot import Place
from leakhunt.plugins import provided

IF_IT_IS_BOUNDED = "If it has a limit, a longer hunt shows it level off."


def known_advice(situation: Situation) -> Advice | None:
    return next(filter(None, (rule(situation) for rule in provided("leakhunt.native_causes"))), None)


def advise(situation: Situation) -> Advice:
    return known_advice(situation) or _for_an_object(situation) or _for_a_variable(situation)


def held_by_c(situation: Situation) -> Advice | None:
    """For Python objects that pile up in native memory."""
    if variable := situation.c_variable:
        return Advice(
            f"C code keeps these objects in a table that {variable} points to.",
            "Call whatever that extension has to unregister or clear them, or upgrade it.",
        )
    place = situation.heap.snapshot.place
    is_in_c = any(place[hop.obj] == Place.NATIVE for hop in situation.above[-1:] + situation.below[:1])
    if not is_in_c or not (owner := situation.native_owner):
        return None
    return Advice(
        f"C code keeps these objects in memory that {_described(owner)} points to.",
        f"Call whatever it has to remove them, or make a new {short_name(owner.type)} now and then."
        f" If you never added them, upgrade {_maker(situation, owner)}.",
    )


def _for_an_object(situation: Situation) -> Advice | None:
    if not (owner := situation.native_owner):
        return None
    name, maker = short_name(owner.type), _maker(situation, owner)
    if situation.replaced and situation.replaced.obj == owner.obj:
        return Advice(
            f"{owner.name} is replaced again and again, and each new {owner.type} points to more native memory.",
            f"Each may keep the one that it was made from, so keep a plain value, or a {name} that is made afresh.",
        )
    return Advice(
        f"C code keeps adding to memory that {_described(owner)} points to.",
        f"See whether {maker} has a call that frees what you add to it, or make a new {name} now and then."
        f" If it should keep nothing, upgrade {maker}. {IF_IT_IS_BOUNDED}",
    )


def _for_a_variable(situation: Situation) -> Advice:
    variable = situation.c_variable
    library = variable.partition(":")[0] if variable else "the extension"
    pointer = variable or "a thread's native stack"
    return Advice(
        f"C code keeps adding to memory that {pointer} points to.",
        f"Close or free whatever you make with {library}. If you do, upgrade it. {IF_IT_IS_BOUNDED}",
    )


def _described(owner: Hop) -> str:
    return f"the {owner.type} `{owner.name}`" if owner.name else f"one {owner.type}"


def _maker(situation: Situation, owner: Hop) -> str:
    """The library whose C type it is, whoever has subclassed that."""
    paths, snapshot = situation.heap.paths, situation.heap.snapshot
    classes = [owner.obj, *snapshot.bases(snapshot.class_of(owner.obj))]
    library = next(filter(None, (library_of(paths, each) for each in classes)), None)
    package = package_of(paths, owner.obj)
    return library or (package if package and package in sys.stdlib_module_names else "its extension")
