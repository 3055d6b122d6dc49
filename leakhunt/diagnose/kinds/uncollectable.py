"""What is in gc.garbage, and why."""

import numpy as np

from leakhunt.diagnose.finding import Advice, Finding
from leakhunt.diagnose.kinds.pile import Pile
from leakhunt.diagnose.situation import Situation
from leakhunt.heap import roots
from leakhunt.heap.arrays import distinct
from leakhunt.heap.snapshot import Snapshot

DEBUG_SAVEALL = 32


def garbage_list_advice(snapshot: Snapshot) -> Advice:
    garbage = snapshot.root(roots.GC_GARBAGE)
    types = distinct(snapshot.type[snapshot.edge_target[snapshot.edges(garbage)]]).tolist() if garbage else []
    if legacy := [snapshot.type_names[number] for number in types if snapshot.types["has_tp_del"][number]]:
        return Advice(
            f"{legacy[0]} has the legacy tp_del slot, so the collector cannot free a cycle that has one in it."
            " These are truly uncollectable.",
            "Break the cycle before dropping the object, or upgrade the extension to one that uses tp_finalize.",
        )
    state = "is on" if snapshot.collector.debug & DEBUG_SAVEALL else "was on"
    return Advice(
        f"gc.DEBUG_SAVEALL (a part of DEBUG_LEAK) {state}, so the collector keeps all it finds in gc.garbage."
        " Nothing here is truly uncollectable.",
        "Remove the gc.set_debug() call. In the running process: gc.set_debug(0); gc.garbage.clear().",
    )


def recognises(situation: Situation) -> bool:
    return situation.hops[0].name == roots.GC_GARBAGE


def finding(pile: Pile) -> Finding:
    return Finding(
        kind="uncollectable",
        path=pile.path,
        former_path=pile.former_path,
        identity=pile.identity,
        advice=garbage_list_advice(pile.situation.heap.snapshot),
        evidence=pile.evidence,
        members=pile.members,
        holders=np.concatenate([pile.holders, pile.sharers]),
        cuts=pile.cuts,
        **pile.measured,
    )
