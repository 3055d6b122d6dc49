"""Cycles that pass through native memory, in a library that also lists its objects in a table of its own.

The table makes them look reachable. A callback that C keeps for an object, and that refers to the object, is the leak.
"""

from collections import Counter

import numpy as np

from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.causes.native_owners import known_advice
from leakhunt.diagnose.finding import Advice, Evidence, Finding
from leakhunt.diagnose.kinds import cycle
from leakhunt.diagnose.kinds.pile import Pile
from leakhunt.diagnose.situation import Situation
from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.garbage import DeadCycles
from leakhunt.heap.graph.spelling import short_name
from leakhunt.heap.labels import Flag
from leakhunt.heap.snapshot import Array, Place

# Stale pointers spoil some loops, and the newest objects are still in use.
MOST = 0.5
# One or two loops can be the chance work of stale pointers.
FEWEST_LOOPS = 3
LOOPS_TRIED = 16
# It is about ten hops from a Qt object to its slot. A search that has met this many objects has left their own memory.
NEIGHBOURHOOD = 2000


def finding(pile: Pile, loaded: LoadedCode) -> Finding | None:
    """None unless most of the objects that C holds here are each in a loop of their own."""
    if not pile.situation.c_variable or not len(loop := _typical_loop(pile)):
        return None
    heap, snapshot = pile.situation.heap, pile.situation.heap.snapshot
    described = cycle.describe(heap, loaded, DeadCycles(0, 1, loop, 0, loop))
    callback, owner = int(loop[0]), int(loop[int(snapshot.is_object[loop].argmin()) - 1])
    situation = Situation(heap, int(heap.paths.parent[callback]), owner, pile.situation.types, holder_swells=True)
    name, held = short_name(snapshot.type_name(owner)), short_name(snapshot.type_name(callback))
    advice = Advice(
        f"C code keeps a {held} for each {name}, and the {held} refers to that {name}."
        " The collector cannot see through C, so it will never free them.",
        f"Have the {held} refer to the {name} weakly, or unregister it when the {name} is done with.",
    )
    caveat = Evidence("inferred", "loop", "Found by a conservative scan, which a stale pointer can mislead.")
    return Finding(
        kind="uncollectable",
        path=described.path,
        identity=described.path,
        advice=known_advice(situation) or advice,
        source=situation.definition(callback) or described.source,
        evidence=[*pile.evidence, caveat],
        members=pile.members,
        **pile.measured,
    )


def _typical_loop(pile: Pile) -> Array:
    """From an object that C holds, through the objects that it refers to, and back through their native memory.

    The callbacks may be listed in one table and their objects' memory in another, so a pile may have only a part of it.
    """
    heap, snapshot = pile.situation.heap, pile.situation.heap.snapshot
    is_under_c = heap.shapes.below([int(heap.shapes.of[pile.situation.hops[0].obj])])[heap.shapes.of]
    objects = np.flatnonzero(is_under_c & snapshot.is_object)
    edges = snapshot.edges_of(objects[snapshot.place[heap.paths.parent[objects]] == Place.NATIVE])
    edges = edges[snapshot.labels_with(Flag.OWNS)[snapshot.edge_label[edges]] & is_under_c[snapshot.edge_target[edges]]]
    callbacks = distinct(snapshot.holder_of(edges))
    tried = callbacks[:: max(len(callbacks) // LOOPS_TRIED, 1)].tolist()
    loops = [loop for callback in tried if (loop := _loop_from(heap, callback, is_under_c))]
    # Loops that have a block in common go through the library's table, which then is what keeps them.
    uses = Counter(obj for loop in loops for obj in loop)
    private = [loop for loop in loops if all(uses[obj] == 1 for obj in loop) and np.isin(loop, pile.members).any()]
    is_typical = len(private) >= max(MOST * len(tried), FEWEST_LOOPS)
    return np.array(sorted(private, key=len)[len(private) // 2] if is_typical else [], int)


def _loop_from(heap: Heap, callback: int, is_under_c: Array) -> list[int]:
    snapshot, near = heap.snapshot, np.array([callback])
    while len(near) < NEIGHBOURHOOD:
        targets = snapshot.edge_target[snapshot.edges_of(near)]
        if len(wider := distinct(near, targets[is_under_c[targets]])) == len(near):
            break
        near = wider
    way = snapshot.edge_target[heap.garbage.way_round(DeadCycles(0, 1, near, 0, near), callback)].tolist()
    is_closed = len(way) > 2 and way[-1] == callback
    return [callback, *way[:-1]] if is_closed and snapshot.is_object[way[0]] and not snapshot.is_object[way[-2]] else []
