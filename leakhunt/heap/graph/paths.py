"""Gives every object one path from the root: the one that tells a programmer most."""

from collections.abc import Sequence

import numpy as np

from leakhunt.heap import roots
from leakhunt.heap.code import Code
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.tiers import Tier, Tiers
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import ROOT, Array, Place, Snapshot

# In place of a parent edge: the root has none; nothing known owns the object; it is in or under a dead cycle.
NO_EDGE, UNOWNED, GARBAGE = 2**32 - 1, 2**32 - 2, 2**32 - 3

# A block that one object owns is pointed to by that, by a neighbour or two, and perhaps by a variable. One that this
# many words point to is shared.
SHARED_FROM = 6


def unexplained_references(snapshot: Snapshot) -> Array:
    """How many of each object's references no edge accounts for."""
    everyone = np.ones(len(snapshot), bool)
    return kernels.subtract_references(snapshot, snapshot.labels_with(Flag.OWNS), everyone, snapshot.signed_refcounts())


def is_on_stack(snapshot: Snapshot, edge: int) -> bool:
    """Whether the edge is a value that a running call has in hand, with no variable for it."""
    if edge >= GARBAGE or snapshot.label(edge).kind != Kind.OPAQUE:
        return False
    return snapshot.type_name(int(snapshot.holder_of(np.array(edge)))) == roots.RUNNING_FRAME


class Paths:
    """A spanning tree of the heap. `order` has every object after its `parent`.

    `passing` are edges that will soon lead elsewhere, such as a loop's variable. They are a last resort.
    """

    def __init__(self, tiers: Tiers, passing: Sequence[int] = ()) -> None:
        snapshot = self.snapshot = tiers.snapshot
        self.modules, self.passing = tiers.modules, np.array(passing, np.int64)
        self.parent_edge = self._reserved_edges()
        unexplained = unexplained_references(snapshot)
        traits = kernels.find_traits(snapshot, unexplained, snapshot.labels_with(Flag.POSSIBLE))
        self._reserve_shared_blocks(tiers.of_labels, unexplained)
        del unexplained  # the search can use its memory
        self.parent, self.order = kernels.find_paths(snapshot, tiers.of_labels, traits, self.passing, self.parent_edge)

    def ancestry(self, obj: int) -> Array:
        """The objects on the path, from the root's child to `obj`."""
        return kernels.trace_back(self.parent, int(obj))

    def task_of(self, stack: int) -> Code | None:
        """What a thread or a greenlet was started to do: its outermost call of the user's, or else of anyone's."""
        codes = list(filter(None, map(self.snapshot.code, self.snapshot.referents(stack, Kind.FRAME))))
        return min(codes, key=lambda code: not self.modules.is_user_file(code.filename), default=None)

    def _reserve_shared_blocks(self, tiers: Array, unexplained: Array) -> None:
        """A library's global state is its variable's, though each of the library's objects may point to it.

        A block has a count of one, and each word that points to it has taken one from `unexplained`.
        """
        snapshot = self.snapshot
        edges = snapshot.edges_of(np.fromiter(snapshot.referents(ROOT, Kind.ROOT, roots.STATIC_DATA), np.int64))[::-1]
        edges = edges[tiers[snapshot.edge_label[edges]] == Tier.POSSIBLE]
        blocks = snapshot.edge_target[edges]
        is_shared = (snapshot.place[blocks] == Place.NATIVE) & (1 - unexplained[blocks] >= SHARED_FROM)
        self.parent_edge[blocks[is_shared]] = edges[is_shared]

    def _reserved_edges(self) -> Array:
        """A module, its globals and the other roots go by their own names, however else they can be reached."""
        snapshot = self.snapshot
        parent_edge = np.full(len(snapshot), NO_EDGE, np.uint32)
        from_root = np.arange(snapshot.edge_start[ROOT + 1])
        from_modules = snapshot.edges_of(snapshot.edge_target[from_root[snapshot.kinds(from_root) == Kind.MODULE]])
        # Where a module has two names, the first is written last and stands.
        edges = np.concatenate([from_modules[snapshot.kinds(from_modules) == Kind.NAMESPACE], from_root[::-1]])
        parent_edge[snapshot.edge_target[edges]] = edges
        parent_edge[ROOT] = NO_EDGE
        return parent_edge
