"""What is in gc.garbage, and why."""

import numpy as np

from leakhunt.diagnose.finding import Advice, Finding
from leakhunt.diagnose.situation import Situation
from leakhunt.heap.snapshot import Snapshot

DEBUG_SAVEALL = 32


def garbage_list_advice(snapshot: Snapshot) -> Advice:
    garbage = snapshot.root("gc.garbage")
    types = np.unique(snapshot.type[snapshot.edge_target[snapshot.edges(garbage)]]).tolist() if garbage else []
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


def explain_garbage_list(finding: Finding, situation: Situation) -> None:
    finding.kind = "uncollectable"
    finding.advice = garbage_list_advice(situation.heap.snapshot)
