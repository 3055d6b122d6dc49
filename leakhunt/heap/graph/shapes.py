"""Groups objects by the shape of their path, such as `models[*]._abc_impl`.

Addresses are reused and indexes shift, but a shape means the same in every snapshot, so growth is measured by shape.
"""

import hashlib
from functools import cached_property, lru_cache

import numpy as np

from leakhunt.heap import roots
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.paths import Paths
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import NO_TEXT, ROOT, Array, Snapshot

ITEM_KINDS = (Kind.ITEM, Kind.VALUE, Kind.OPAQUE)
SAME_SHAPE = 0
NAMED = 1  # the low bit of a step


# A hunt asks for those of the same few thousand types in each snapshot of each worker.
@lru_cache(maxsize=1 << 15)
def stable_hash(name: str) -> int:
    return int.from_bytes(hashlib.blake2b(name.encode(), digest_size=8).digest(), "little")


def named_step(name: str) -> int:
    return stable_hash(name) | NAMED


def unnamed_step(kind: Kind) -> int:
    return stable_hash(kind.name) & ~NAMED


GARBAGE_STEP = named_step("<garbage>")


def _label_steps(snapshot: Snapshot) -> Array:
    """A number for each label that is the same in every snapshot. Its low bit says whether the label has a name."""
    labels = snapshot.labels
    # An attribute is the same step whether it is inline, in a slot or in a __dict__.
    kinds = np.where(labels["kind"] == Kind.ATTRIBUTE, Kind.VALUE, labels["kind"])
    steps = np.array([unnamed_step(kind) for kind in Kind], np.uint64)[kinds]
    has_name = labels["text"] != NO_TEXT
    steps[has_name] ^= kernels.hash_texts(snapshot)[labels["text"][has_name]] | np.uint64(NAMED)
    steps[kinds == Kind.NAMESPACE] = SAME_SHAPE
    # A greenlet's frames are its thread's whenever it runs.
    by_name = {snapshot.text(labels["text"][label]): label for label in np.flatnonzero(kinds == Kind.ROOT)}
    if {roots.GREENLET, roots.THREAD} <= by_name.keys():
        steps[by_name[roots.GREENLET]] = steps[by_name[roots.THREAD]]
    return steps


class Steps:
    """What each kind of hop adds to the key of a shape."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.by_label = _label_steps(snapshot)
        self.by_unowned_type = np.array([named_step(f"<unowned {name}>") for name in snapshot.type_names], np.uint64)


class Shapes:
    """`table` has a row for each shape, after its parent's. `of` gives each object's row.

    A row's `entries` are the objects at the end of its path. Its `objects` and `bytes` also count their `__dict__`s,
    and its `references` are the items that they have.
    """

    def __init__(self, paths: Paths, steps: Steps) -> None:
        self.paths, self.steps = paths, steps
        snapshot = self.snapshot = paths.snapshot
        tree = (paths.order, paths.parent, paths.parent_edge)
        is_item = (
            snapshot.labels_with(Flag.OWNS)
            & (snapshot.labels["text"] == NO_TEXT)
            & np.isin(snapshot.labels["kind"], ITEM_KINDS)
        )
        self.table, self.of = kernels.find_shapes(
            snapshot, tree, (steps.by_label, steps.by_unowned_type, GARBAGE_STEP, is_item)
        )
        self._order = np.arange(len(self.table), dtype=np.uint32)
        # A column by itself is read many times as fast as one in the table.
        self.parent, self.keys = np.ascontiguousarray(self.table["parent"]), np.ascontiguousarray(self.table["key"])

    def totals(self, amounts: Array) -> Array:
        """For each shape, the sum of `amounts` over it and all the shapes below it."""
        return kernels.subtree_sums(self._order, self.parent, amounts)

    def totals_of_few(self, shapes: Array, amounts: Array) -> tuple[Array, Array]:
        """`totals` where only these shapes have any amount. Returns the shapes that get a total, and their totals."""
        sums = np.zeros(shapes.max(initial=ROOT) + 1, np.int64)
        sums[shapes] = amounts
        found = np.flatnonzero(kernels.add_to_ancestors(self._order[: len(sums)], self.parent, sums))
        return found, sums[found]

    @cached_property
    def type_hashes(self) -> Array:
        """An odd number for each type, which is the same in every snapshot."""
        return np.array([stable_hash(name) | 1 for name in self.snapshot.type_names], np.uint64)

    @cached_property
    def total_bytes(self) -> Array:
        return self.totals(self.table["bytes"])

    def below(self, shapes: list[int] | Array) -> Array:
        """A mask of these shapes and all the shapes below them."""
        mask = np.zeros(len(self.table), bool)
        mask[shapes] = True
        return kernels.inherit(self._order, self.parent, mask).astype(bool)

    def nearest(self, shapes: Array) -> Array:
        """For each shape, the nearest of these at or above it, or else the root."""
        marks = np.zeros(len(self.table), np.uint32)
        marks[shapes] = shapes
        return kernels.pass_down(self._order, self.parent, marks)

    def key_of(self, obj: int) -> int:
        """The key of an object's shape, which is the same in other snapshots and in other processes."""
        return int(self.keys[self.of[obj]])

    def with_key(self, key: int | None) -> int | None:
        return None if key is None else next(iter(np.flatnonzero(self.keys == np.uint64(key)).tolist()), None)

    def lineage(self, shape: int) -> list[int]:
        """A shape and those above it, without the root."""
        found = []
        while shape != ROOT:
            found.append(shape)
            shape = int(self.parent[shape])
        return found

    def heaviest_below(self, shape: int, weights: Array, at_least: float) -> int:
        """Goes down from a shape for as long as one child has that much of the weight."""
        if self.snapshot.type_name(self.table["last_object"][shape]) == roots.SUSPENDED_GREENLET:
            # Its C stack may weigh more, but it is the locals that say what it is doing.
            shape = self._heaviest_child(self._heaviest_child(shape, Kind.FRAME, weights), Kind.LOCAL, weights)
        while len(children := np.flatnonzero(self.parent == shape)) and weights[children].max() >= at_least:
            shape = int(children[weights[children].argmax()])
        return shape

    def _heaviest_child(self, shape: int, kind: Kind, weights: Array) -> int:
        """The heaviest child that an edge of this kind leads to, or the shape itself if there is none."""
        children = np.flatnonzero(self.parent == shape)
        children = children[self.snapshot.kinds(self.paths.parent_edge[self.table["first_object"][children]]) == kind]
        return int(max(children, key=weights.__getitem__, default=shape))

    def entries(self, shape: int) -> Array:
        """The objects at the end of a shape's path."""
        objects = np.flatnonzero(self.of == shape)
        edges = self.paths.parent_edge[objects]
        has_edge = edges < len(self.snapshot.edge_target)
        is_namespace = np.zeros(len(objects), bool)
        is_namespace[has_edge] = self.snapshot.kinds(edges[has_edge]) == Kind.NAMESPACE
        return objects[~is_namespace]
