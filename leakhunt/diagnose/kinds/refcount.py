"""Objects that pile up with no owner: a reference count that was lost, or strings that were made immortal."""

from leakhunt.diagnose.finding import Advice, Finding
from leakhunt.diagnose.situation import Situation
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import IMMORTAL


def is_interned(situation: Situation) -> bool:
    return any(hop.kind == Kind.INTERNED or hop.name == "interned strings" for hop in situation.hops)


def explain(finding: Finding, situation: Situation) -> None:
    snapshot, root = situation.heap.snapshot, situation.hops[0]
    finding.kind = "refcount"
    finding.path = finding.holders = finding.cuts = None
    if not is_interned(situation):
        finding.identity = root.type
        finding.advice = lost_reference(root.type)
    elif snapshot.flags[situation.example] & IMMORTAL:
        finding.identity = "interned strings"
        finding.advice = Advice(
            "Ever new strings are interned, as pathlib does with each part of a path,"
            f" and {snapshot.process.interpreter} makes them immortal.",
            "Stop interning strings that vary: every free-threaded build keeps them."
            if snapshot.process.is_free_threaded
            else "Upgrade CPython to its latest patch release, or stop interning strings that vary.",
        )
    else:
        finding.identity = "str"
        finding.advice = lost_reference("str")


def lost_reference(type_name: str) -> Advice:
    return Advice(
        f"No Python object refers to these {type_name} objects. C code keeps them,"
        " or took a reference and never gave it back.",
        "Find the extension that they are passed to or made by, and upgrade it or add its missing Py_DECREF.",
    )
