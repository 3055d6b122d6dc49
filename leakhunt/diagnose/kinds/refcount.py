"""Objects that pile up with no owner: a reference count that was lost, or strings that were made immortal."""

from leakhunt.diagnose.finding import Advice, Finding
from leakhunt.diagnose.kinds.pile import Pile
from leakhunt.diagnose.situation import Situation
from leakhunt.heap import roots
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import IMMORTAL


def recognises(situation: Situation) -> bool:
    return situation.hops[0].kind is None or _is_interned(situation)


def finding(pile: Pile) -> Finding:
    identity, advice = _explain(pile.situation)
    return Finding(
        kind="refcount",
        path=None,
        identity=identity,
        advice=advice,
        evidence=pile.evidence,
        members=pile.members,
        **pile.measured,
    )


def _is_interned(situation: Situation) -> bool:
    return any(hop.kind == Kind.INTERNED or hop.name == roots.INTERNED_STRINGS for hop in situation.hops)


def _explain(situation: Situation) -> tuple[str, Advice]:
    """The finding's identity, and its advice."""
    snapshot = situation.heap.snapshot
    if not _is_interned(situation):
        return situation.hops[0].type, _lost_reference(situation.hops[0].type)
    if not snapshot.flags[situation.example] & IMMORTAL:
        return "str", _lost_reference("str")
    return roots.INTERNED_STRINGS, Advice(
        "Ever new strings are interned, as pathlib does with each part of a path,"
        f" and {snapshot.process.interpreter} makes them immortal.",
        "Stop interning strings that vary: every free-threaded build keeps them."
        if snapshot.process.is_free_threaded
        else "Upgrade CPython to its latest patch release, or stop interning strings that vary.",
    )


def _lost_reference(type_name: str) -> Advice:
    return Advice(
        f"No Python object refers to these {type_name} objects. C code keeps them,"
        " or took a reference and never gave it back.",
        "Find the extension that they are passed to or made by, and upgrade it or add its missing Py_DECREF.",
    )
