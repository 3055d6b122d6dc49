"""The state of the collector, for `leakhunt gc`."""

from dataclasses import dataclass

import numpy as np

from leakhunt.diagnose.blame.loaded_code import LoadedCode
from leakhunt.diagnose.finding import Advice
from leakhunt.diagnose.kinds import cycle
from leakhunt.diagnose.kinds.uncollectable import garbage_list_advice
from leakhunt.heap import roots
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.snapshot import IMMORTAL, Collector, Place, Snapshot
from leakhunt.model.collector.schedule import Forecast, forecast

DEBUG_FLAGS = {1: "DEBUG_STATS", 2: "DEBUG_COLLECTABLE", 4: "DEBUG_UNCOLLECTABLE", 32: "DEBUG_SAVEALL"}
CYCLES_SHOWN = 5


@dataclass(frozen=True)
class Population:
    name: str
    objects: int
    bytes: int


@dataclass(frozen=True)
class CollectorState:
    collector: Collector
    debug_flags: list[str]
    callbacks: list[str]
    populations: list[Population]
    forecasts: list[Forecast]  # none for the free-threaded collector, whose schedule is not modelled
    garbage: int
    garbage_advice: Advice | None
    unreachable: int
    unreachable_bytes: int  # with the untracked objects that they pin
    uncollectable_bytes: int  # in dead cycles that the collector cannot see through
    cycles: list[cycle.Cycle]


def describe_collector(heap: Heap) -> CollectorState:
    snapshot, loaded = heap.snapshot, LoadedCode(heap)
    counts, sizes = kernels.count_and_sum(snapshot.place, snapshot.size, max(Place) + 1)
    names = ["generation 0", "generation 1", "generation 2", "frozen", "untracked"]
    immortal = snapshot.flags & IMMORTAL != 0
    garbage = len(_items(snapshot, roots.GC_GARBAGE))
    collectable = sum(group.bytes for group in heap.garbage.cycles if heap.is_collectable(group))
    return CollectorState(
        collector=snapshot.collector,
        debug_flags=[name for bit, name in DEBUG_FLAGS.items() if snapshot.collector.debug & bit],
        callbacks=[
            code.qualname if (code := snapshot.code(obj)) else snapshot.type_name(obj)
            for obj in _items(snapshot, roots.GC_CALLBACKS)
        ],
        populations=[
            *(Population(name, int(counts[place]), int(sizes[place])) for place, name in enumerate(names)),
            Population("immortal, among those", int(immortal.sum()), int(snapshot.size[immortal].sum())),
        ],
        forecasts=[] if snapshot.process.is_free_threaded else forecast(snapshot.collector, snapshot.release),
        garbage=garbage,
        garbage_advice=garbage_list_advice(snapshot) if garbage else None,
        unreachable=int(np.count_nonzero(heap.unreachable)),
        unreachable_bytes=collectable,
        uncollectable_bytes=sum(group.bytes for group in heap.garbage.cycles) - collectable,
        cycles=[cycle.describe(heap, loaded, group) for group in heap.garbage.cycles[:CYCLES_SHOWN]],
    )


def _items(snapshot: Snapshot, root: str) -> list[int]:
    holder = snapshot.root(root)
    return snapshot.edge_target[snapshot.edges(holder)].tolist() if holder else []
