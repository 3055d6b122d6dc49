"""Findings about memory that grows outside any Python object."""

import numpy as np

from leakhunt.diagnose import books, footprint
from leakhunt.diagnose.causes import native_owners
from leakhunt.diagnose.finding import Advice, Evidence, Finding, fingerprint_of
from leakhunt.diagnose.growth.history import History
from leakhunt.diagnose.kinds.figures import measured, sizes
from leakhunt.diagnose.kinds.pile import Pile
from leakhunt.diagnose.situation import Situation
from leakhunt.heap import roots
from leakhunt.heap.graph import kernels
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import ROOT, Place

# Native memory is told apart by a conservative scan, which is noisier than the object graph.
NOISE_FACTOR = 16
INTERPRETER_VARIABLE = "python: "
LOST = "lost"
FIX_FOR_LOST = (
    "Find the extension, or the ctypes or cffi call, that allocates this size, and free the block or upgrade it."
)


def recognises(situation: Situation) -> bool:
    """Where Python objects pile up too, native memory belongs to their finding."""
    places = situation.heap.snapshot.place
    return bool(all(places[hop.obj] == Place.NATIVE for hop in situation.below or situation.above[-1:]))


def is_interpreters_own(situation: Situation) -> bool:
    """The interpreter's tables, such as the method cache, grow along with other things."""
    root, *hops = situation.hops
    in_c = [situation.heap.snapshot.place[hop.obj] == Place.NATIVE for hop in hops]
    if root.kind != Kind.ROOT or not hops:
        return False
    is_its_variable = hops[0].kind == Kind.STATIC and (hops[0].name or "").startswith(INTERPRETER_VARIABLE)
    # Its state also has stale pointers, as in its free lists, which lead to ever other objects that C code has lost.
    is_in_its_state = root.name == roots.INTERPRETER and (any(in_c) or situation.holder == root.obj)
    return is_its_variable or is_in_its_state or (root.name == roots.THREAD and in_c[0])


def finding(pile: Pile) -> Finding:
    situation, place = pile.situation, pile.situation.heap.snapshot.place
    # The last object that has a name, rather than one of its inner parts.
    objects = [hop for hop in situation.hops if place[hop.obj] < Place.PSEUDO]
    owner = next((hop for hop in reversed(objects) if hop.name), objects[-1] if objects else None)
    if situation.hops[0].kind is None and not owner:
        cause = "C code allocates these blocks and loses them: nothing in the process points to them."
        path, identity, advice, caveats = None, LOST, Advice(cause, FIX_FOR_LOST), []
    else:
        path, identity = pile.path, owner.type if owner else situation.c_variable or "a thread's native stack"
        advice = native_owners.advise(situation)
        caveats = [Evidence("inferred", "owner", "Found by a conservative scan, which a stale pointer can mislead.")]
    return Finding(
        kind="native",
        path=path,
        former_path=pile.former_path if path else None,
        identity=identity,
        former_fingerprints=_as_a_variables(situation) if owner else [],
        advice=advice,
        evidence=[*pile.evidence, *caveats],
        members=pile.members,
        holders=np.concatenate([pile.holders, pile.sharers]),
        **pile.measured,
    )


def _as_a_variables(situation: Situation) -> list[str]:
    """Release 0.1.0 gave a block to whatever was fewest pointers away, be that an object or a C variable."""
    snapshot = situation.heap.snapshot
    edges = snapshot.edges_of(np.array([snapshot.root(roots.STATIC_DATA) or ROOT]))
    edges, is_native = edges[snapshot.kinds(edges) == Kind.STATIC], snapshot.place == Place.NATIVE
    marks = np.zeros(len(snapshot), np.uint32)
    marks[snapshot.edge_target[edges]] = edges
    edge = kernels.spread(snapshot, snapshot.labels_with(Flag.POSSIBLE), marks * is_native, is_native)[
        situation.example
    ]
    return [fingerprint_of("native", snapshot.label(edge).name or "")] if edge else []


def counted(history: History, bytes_per_second: float) -> Finding:
    """Blocks that the allocators count and the scan misses, since what a block held before can disguise it."""
    series = history.timeline.times * bytes_per_second
    cause = "C code allocates blocks and does not free them. The allocators count them, and no holder has them."
    return Finding(
        kind="native", path=None, identity=LOST, advice=Advice(cause, FIX_FOR_LOST), **measured(history, series)
    )


def smallest_leak(history: History) -> float:
    return NOISE_FACTOR * history.smallest_leak


def unattributed(history: History, found: list[Finding]) -> list[Finding]:
    """Growth that the resident pages show and no holder does. A leak may well account for as much again as its own."""
    if history.censuses[-1].footprint.not_walked:
        return []
    in_malloc = np.array([census.footprint[footprint.NATIVE] - census.tracing_bytes for census in history.censuses])
    causes = {
        footprint.NATIVE: (in_malloc, "C code allocates more than it frees, in no one place that can be named."),
        footprint.OTHER: (
            books.hidden_bytes(history),
            "Memory is mapped with mmap(), outside malloc, and never unmapped.",
        ),
    }
    accounted_for = 2 * sum(each.bytes_per_second for each in found if each.is_leak) * history.timeline.span
    fix = "Run the program under a native allocation tracer, such as heaptrack, to find the call."
    least = accounted_for + max(books.SMALLEST_UNEXPLAINED, history.smallest_leak)
    return [
        Finding(
            kind="native",
            path=None,
            identity=row,
            advice=Advice(cause, fix),
            evidence=[sizes(series)],
            **measured(history, series),
        )
        for row, (series, cause) in causes.items()
        if history.timeline.grows(series, least, history.context)
    ]
