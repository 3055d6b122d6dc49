"""What grew and what shrank between two heaps, by holder and by type. They need not be of one process."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from leakhunt.diagnose.growth.ledger import earlier_keys
from leakhunt.explain.tree import is_namespace, path_of_shape
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.holders import NEARLY_ALL, type_totals
from leakhunt.heap.graph.kernels import ABSENT, KeyIndex
from leakhunt.heap.graph.shapes import NAMED, unnamed_step
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Place, Snapshot


class Amount(NamedTuple):
    objects: int
    bytes: int


@dataclass(frozen=True)
class Change:
    name: str  # a type's, or a holder's path
    before: Amount
    after: Amount

    @property
    def objects(self) -> int:
        return self.after.objects - self.before.objects

    @property
    def bytes(self) -> int:
        return self.after.bytes - self.before.bytes


@dataclass(frozen=True)
class Difference:
    before: Snapshot
    after: Snapshot
    holders: list[Change]  # no byte is in two of them
    types: list[Change]
    holders_left_out: int
    examples: tuple[dict[str, int], dict[str, int]]  # for each heap, an object of each holder that it has


def difference(before: Heap, after: Heap, limit: int) -> Difference:
    """Both lists have the largest change first, whichever its sign."""
    tree = _JointTree(before, after)
    holder_of = tree.holders()
    (objects_then, bytes_then), (objects_now, bytes_now) = (
        [kernels.count_and_sum(holder_of, tree.column(side, name), len(holder_of))[1] for name in ("objects", "bytes")]
        for side in (0, 1)
    )
    changed = np.flatnonzero((bytes_now != bytes_then) | (objects_now != objects_then))
    changed = changed[np.argsort(-np.abs(bytes_now - bytes_then)[changed], kind="stable")]
    holders = [
        Change(
            tree.path(node),
            Amount(int(objects_then[node]), int(bytes_then[node])),
            Amount(int(objects_now[node]), int(bytes_now[node])),
        )
        for node in changed[:limit].tolist()
    ]
    nodes = {holder.name: node for holder, node in zip(holders, changed.tolist(), strict=False)}
    examples = tree.examples(0, nodes), tree.examples(1, nodes)
    types = _by_type(before.snapshot, after.snapshot)
    return Difference(before.snapshot, after.snapshot, holders, types, len(changed) - len(holders), examples)


def _by_type(*snapshots: Snapshot) -> list[Change]:
    then, now = ({name: Amount(count, size) for name, count, size in type_totals(each)} for each in snapshots)
    changes = (Change(name, then.get(name, Amount(0, 0)), now.get(name, Amount(0, 0))) for name in then | now)
    return sorted(
        (each for each in changes if each.before != each.after), key=lambda each: (-abs(each.bytes), each.name)
    )


class _JointTree:
    """The shapes of both heaps as one tree. Its nodes are those of the later heap, and then those that are gone."""

    def __init__(self, before: Heap, after: Heap) -> None:
        self._heaps = before, after
        earlier = _earlier_shapes(before, after)
        node_of = np.full(len(before.shapes.table), ABSENT)
        node_of[earlier[earlier != ABSENT]] = np.flatnonzero(earlier != ABSENT)
        gone = np.flatnonzero(node_of == ABSENT)
        node_of[gone] = len(earlier) + np.arange(len(gone))
        # For each side, the shape of each node.
        self._shapes = np.r_[earlier, gone], np.r_[np.arange(len(earlier)), np.full(len(gone), ABSENT)]
        self._parent = np.r_[after.shapes.parent, node_of[before.shapes.parent[gone]]]
        self._order = np.arange(len(self._parent), dtype=np.uint32)
        self._is_variable, self._is_call = (
            np.r_[trait(after), trait(before)[gone]] for trait in (_is_variable, _is_call)
        )

    def column(self, side: int, name: str) -> Array:
        shapes = self._shapes[side]
        return np.where(shapes == ABSENT, 0, self._heaps[side].shapes.table[name][shapes]).astype(np.int64)

    def path(self, node: int) -> str:
        side = int(self._shapes[1][node] != ABSENT)
        return path_of_shape(self._heaps[side], int(self._shapes[side][node]))

    def examples(self, side: int, nodes: dict[str, int]) -> dict[str, int]:
        objects = self.column(side, "first_object")
        return {path: int(objects[node]) for path, node in nodes.items() if objects[node]}

    def holders(self) -> Array:
        """For each node, the one to which its change is charged.

        On the way from the root, that is the first container whose items differ in number, or the first variable that
        came or went. A node that is below no such place answers for itself.
        """
        then, now = self.column(0, "entries"), self.column(1, "entries")
        differs = (then != now) & ~self._is_call & ~((np.maximum(then, now) == 1) & self._is_wrapper())
        is_first = differs & (kernels.inherit(self._order, self._parent, differs)[self._parent] == 0)
        charged = np.where(self._is_variable, self._order, self._parent)
        marks = kernels.inherit(self._order, self._parent, np.where(is_first, charged + 1, 0)).astype(np.int64)
        return np.where(marks == 0, self._order, marks - 1)

    def _is_wrapper(self) -> Array:
        """Whether nearly all of its change is in one variable, which then says more. So it is with a new module."""
        change = np.abs(
            kernels.subtree_sums(self._order, self._parent, self.column(1, "bytes") - self.column(0, "bytes"))
        )
        largest = np.zeros(len(change), np.int64)
        np.maximum.at(largest, self._parent[self._is_variable], change[self._is_variable])
        return np.asarray(self._is_variable & (largest >= NEARLY_ALL * change))


def _earlier_shapes(before: Heap, after: Heap) -> Array:
    """For each shape of the later heap, that of the earlier one. In one process, a holder may have changed its path."""
    is_one_process = before.snapshot.process.identity == after.snapshot.process.identity
    keys = earlier_keys(before, after) if is_one_process else after.shapes.keys
    earlier = KeyIndex(before.shapes.keys).find(keys)
    # If another object has taken the path of one that moved, the one that moved keeps its past.
    moved_first = np.argsort(keys == after.shapes.keys, kind="stable")
    is_only = np.zeros(len(keys), bool)
    is_only[moved_first[np.unique(earlier[moved_first], return_index=True)[1]]] = True
    return np.where(is_only, earlier, ABSENT)


def _is_variable(heap: Heap) -> Array:
    """For each shape, whether it is reached by a name, even one that is withheld, and not as an item."""
    table = heap.shapes.table
    holders = heap.paths.parent[table["first_object"]]
    return np.asarray((table["step"] & NAMED != 0) | (table["parent"] == ROOT) | is_namespace(heap, holders))


def _is_call(heap: Heap) -> Array:
    """Threads and frames come and go at any instant, and it is their locals that hold memory."""
    table = heap.shapes.table
    is_pseudo = heap.snapshot.place[table["first_object"]] == Place.PSEUDO
    return np.asarray(is_pseudo | (table["step"] == unnamed_step(Kind.FRAME)))
