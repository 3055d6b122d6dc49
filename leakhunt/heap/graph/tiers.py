"""Ranks edges by how much a path through them tells a programmer."""

from enum import IntEnum, auto

import numpy as np

from leakhunt.heap import roots
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.modules import Modules
from leakhunt.heap.snapshot import ROOT, Array, Snapshot


class Tier(IntEnum):
    """A path uses an edge of a later tier only where the earlier tiers do not reach."""

    USER_MODULES = 0
    LIBRARY_MODULES = auto()
    PASSING = auto()
    THREADS = auto()
    INCIDENTAL = auto()
    USERS_POINTERS = auto()  # the possible edges of objects that the user's modules or a thread have; see c/paths.c
    POSSIBLE = auto()
    IN_BUFFERS = auto()
    STACKS = auto()
    INTERNED = auto()
    NEVER = auto()


# Every object leads to these, but nobody thinks of it as holding them.
INCIDENTAL_ATTRIBUTES = {
    *("__globals__", "__builtins__", "__base__", "__bases__", "__mro__", "__objclass__", "__subclasses__"),
    *("__loader__", "__spec__", "f_back", "f_globals", "f_builtins", "f_locals", "f_func", "gr_frame"),
    # An event loop has whatever is due next, which leads to nearly everything.
    *("_ready", "_scheduled"),
}
TIER_OF_ROOT = {roots.THREAD: Tier.THREADS, roots.GREENLET: Tier.THREADS, roots.NATIVE_STACKS: Tier.STACKS}
# libc never clears its small blocks, nor the interpreter its own state. One stale word in them would take half of a
# structure from its true owner.
NEVER_CLEARED = ("libc.so", "libc-", "python: _PyRuntime")
TIER_OF_KIND = {
    Kind.CLASS: Tier.INCIDENTAL,
    Kind.CODE: Tier.INCIDENTAL,
    Kind.FRAME: Tier.THREADS,
    Kind.MODULE: Tier.LIBRARY_MODULES,
    Kind.ROOT: Tier.INCIDENTAL,
    Kind.INTERNED: Tier.INTERNED,
    Kind.WEAK: Tier.NEVER,
}


class Tiers:
    """`of_labels` has the tier of each of the snapshot's labels."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot, self.modules = snapshot, Modules(snapshot)
        kinds = snapshot.labels["kind"]
        tiers = self.of_labels = np.array([TIER_OF_KIND.get(kind, Tier.USER_MODULES) for kind in Kind], np.uint8)[kinds]
        tiers[snapshot.labels_with(Flag.POSSIBLE)] = Tier.POSSIBLE
        tiers[[label for label, name in self._names(Kind.ATTRIBUTE) if name in INCIDENTAL_ATTRIBUTES]] = Tier.INCIDENTAL
        tiers[[label for label, name in self._names(Kind.STATIC) if name.startswith(NEVER_CLEARED)]] = Tier.STACKS
        edges = np.arange(snapshot.edge_start[ROOT + 1])
        is_users = (snapshot.kinds(edges) == Kind.MODULE) & self._are_users(snapshot.edge_target[edges])
        tiers[snapshot.edge_label[edges[is_users]]] = Tier.USER_MODULES
        for label, name in self._names(Kind.ROOT):
            tiers[label] = TIER_OF_ROOT.get(name, tiers[label])

    def _names(self, kind: Kind) -> list[tuple[int, str]]:
        """Each label of this kind that has a name, with that name."""
        labels = np.flatnonzero(self.snapshot.labels["kind"] == kind)
        pairs = zip(labels.tolist(), self.snapshot.texts(self.snapshot.labels["text"][labels]), strict=True)
        return [(label, name) for label, name in pairs if name]

    def _are_users(self, modules: Array) -> Array:
        return np.array([each in self.modules.of_user for each in modules.tolist()], bool)
