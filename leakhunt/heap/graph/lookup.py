"""Finds the objects that a path leads to: the reverse of spelling.py.

It does not parse the path. It spells the hops that lead on from where it is, and takes those that the text has
next. So it also follows ways that are not in the tree of paths, as a finding's may be.
"""

import re
from collections.abc import Iterator

import numpy as np

from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.following import follow
from leakhunt.heap.graph.hops import (
    Frontier,
    Hops,
    alike,
    ends_of,
    hops_from,
    joined,
    kinds_into,
    objects_of,
    orphans_by_path,
)
from leakhunt.heap.graph.paths import GARBAGE
from leakhunt.heap.graph.spelling import ALL_GARBAGE, LRU_CACHE, short_name, spell_hop, spell_start
from leakhunt.heap.graph.typed_path import GAP, REPEAT, TypedPath, squeezed
from leakhunt.heap.labels import Kind
from leakhunt.heap.roots import STATIC_DATA
from leakhunt.heap.snapshot import NO_TEXT, ROOT, Array, Snapshot

REPEATED_GROUP = re.compile(f"\\((.*?)\\){REPEAT}")
DICT = ".__dict__"


class Lookup:
    def __init__(self, heap: Heap, path: str) -> None:
        self.heap, self._snapshot, self._typed = heap, heap.snapshot, TypedPath(path)
        self.text, self.keys = self._typed.text, self._typed.keys_in(heap.snapshot)
        self._mentioned: dict[int, bool] = {NO_TEXT: True}
        self._labels_taken = np.zeros(len(heap.snapshot.labels), bool)
        self._is_loop = False

    def whole(self) -> Frontier:
        """Where the path leads from a root."""
        texts = (self.text, squeezed(f"{STATIC_DATA} ->") + self.text)
        return joined(
            *(
                self.finish({Kind.ROOT: objects}, text.removeprefix(squeezed(name)))
                for name, objects in self.roots()
                for text in texts
                if text.startswith(squeezed(name))
            )
        )

    def from_type(self) -> Frontier:
        """`Order().items` starts at each instance. So does a cycle's path, which names each type on the way round."""
        self._is_loop = True
        starts = [(self.text[length:].removeprefix("()"), objects) for length, objects in self._named(self.text)]
        # A function's first hop names it already.
        if self.text.startswith("closureof"):
            starts.append((f"->{self.text}", np.flatnonzero(self._snapshot.of_types("function"))))
        return joined(*(self.finish({Kind.ROOT: objects}, text) for text, objects in starts))

    def roots(self) -> Iterator[tuple[str, Array]]:
        """The starts of paths, each with its objects."""
        snapshot, paths = self._snapshot, self.heap.paths
        edges = np.arange(snapshot.edge_start[ROOT + 1])
        edges = edges[self.mentions(snapshot.edge_label[edges])]
        by_name: dict[str, list[int]] = {}
        for edge, target in zip(edges.tolist(), snapshot.edge_target[edges].tolist(), strict=True):
            by_name.setdefault(spell_start(snapshot, target, edge), []).append(target)
        yield from ((name, np.array(targets)) for name, targets in by_name.items())
        yield ALL_GARBAGE, np.flatnonzero(paths.parent_edge == GARBAGE)
        yield from orphans_by_path(paths)

    def finish(self, frontier: Frontier, text: str) -> Frontier:
        """Where the rest of the text leads. A variable's path means its value, and not the cell that has it."""
        snapshot = self._snapshot
        if text.endswith(DICT) and len(owners := objects_of(self._follow(frontier, text.removesuffix(DICT)))):
            namespaces = follow(snapshot, owners, Kind.NAMESPACE)
            if found := joined({Kind.NAMESPACE: namespaces[namespaces != ROOT]}):
                return found
        found = self._follow(frontier, text)
        return joined(
            *(
                {kind: values_of(snapshot, each) if kind in (Kind.CELL, Kind.LOCAL) else each}
                for kind, each in found.items()
            )
        )

    def _follow(self, frontier: Frontier, text: str) -> Frontier:
        waiting = {0: frontier}  # by how much of the text has been read
        while waiting and (at := min(waiting)) < len(text):
            for length, reached in self._moves(waiting.pop(at), text[at:]):
                if reached := joined(waiting.get(at + length, {}), reached):
                    waiting[at + length] = reached
        return waiting.get(len(text), {})

    def _moves(self, frontier: Frontier, text: str) -> Iterator[tuple[int, Frontier]]:
        """Each way to read the start of the text: how many characters it takes, and where it leads."""
        if gap := re.match(f"(?:->)?{GAP}", text):
            yield gap.end(), self._below(frontier)
        elif group := REPEATED_GROUP.match(text):
            yield group.end(), self._repeat(frontier, group[1])
        else:
            for hop, edges in self._hops_at_start(frontier, text).items():
                self._labels_taken[self._snapshot.edge_label[edges]] = True
                if text.startswith(hop + REPEAT):
                    yield len(hop) + 1, self._repeat(frontier, hop)
                else:
                    yield len(hop), ends_of(self._snapshot, edges)
            if self._is_loop and text.startswith("->"):
                named = self._named(text[2:], objects_of(frontier))
                yield from ((2 + length, {Kind.ROOT: objects}) for length, objects in named)

    def _hops_at_start(self, frontier: Frontier, text: str) -> dict[str, Array]:
        snapshot, found = self._snapshot, dict[str, list[Array]]()
        for previous, edges in hops_from(snapshot, frontier):
            # `[*]` is any item, also one whose key has a name.
            if previous != Kind.NAMESPACE and text.startswith("[*]"):
                is_item = np.isin(snapshot.kinds(edges), (Kind.ITEM, Kind.VALUE, Kind.INTERNED))
                found.setdefault("[*]", []).append(edges[is_item])
                edges = edges[is_item & snapshot.of_types(LRU_CACHE)[snapshot.edge_target[edges]]]  # named besides
            hops = Hops(previous, edges[self.mentions(snapshot.edge_label[edges])])
            for group in alike(snapshot, hops, self.keys):
                for hop in set(map(squeezed, self.spellings(int(group[0]), previous))):
                    if text.startswith(hop):
                        found.setdefault(hop, []).append(group)
        return {hop: np.concatenate(groups) for hop, groups in found.items() if hop}

    def spellings(self, edge: int, previous: Kind) -> set[str]:
        styles = [(False, False), (False, True), *([(True, True)] if len(self.keys) else [])]
        return {spell_hop(self._snapshot, edge, previous, keys=keys, names=names) for keys, names in styles}

    def mentions(self, labels: Array) -> Array:
        """False for the labels whose name the text cannot have, which saves spelling them."""
        texts, which = np.unique(self._snapshot.labels["text"][labels], return_inverse=True)
        for number in set(texts.tolist()) - self._mentioned.keys():
            self._mentioned[number] = self._typed.may_have(self._snapshot.text(number) or "")
        return np.array([self._mentioned[number] for number in texts.tolist()], bool)[which]

    def _repeat(self, frontier: Frontier, unit: str) -> Frontier:
        """Any number of times, since a chain has grown by the time that its path is pasted."""
        self._labels_taken = np.isin(self._snapshot.labels["kind"], (Kind.NAMESPACE, Kind.FRAME, Kind.CONTENTS))
        first = self._follow(frontier, unit)
        first = joined(first, self._follow(first, unit))
        everywhere = np.ones(len(self._snapshot), bool)
        links = np.flatnonzero(kernels.spread(self._snapshot, self._labels_taken, self._mask(first), everywhere))
        return joined(first, self._follow(dict.fromkeys(first, links), unit))

    def _below(self, frontier: Frontier) -> Frontier:
        paths = self.heap.paths
        edges = self._snapshot.edges_of(objects_of(frontier))
        # The first hop may leave the tree of paths.
        marks = self._mask(joined(frontier, ends_of(self._snapshot, edges)))
        objects = np.flatnonzero(kernels.inherit(paths.order, paths.parent, marks))
        kinds = kinds_into(paths, objects)
        return joined(frontier, {Kind(kind): objects[kinds == kind] for kind in distinct(kinds).tolist()})

    def _named(self, text: str, objects: Array | None = None) -> Iterator[tuple[int, Array]]:
        """Those whose type, or own name, the text starts with, and the length of that name."""
        snapshot = self._snapshot
        objects = np.arange(len(snapshot)) if objects is None else objects
        functions = objects[snapshot.are_of_types(objects, "function")]
        code_of = follow(snapshot, functions, Kind.CODE)
        for name in {*snapshot.type_names, *map(short_name, snapshot.type_names)}:
            if text.startswith(squeezed(name)):
                names = [each for each in snapshot.type_names if name in (each, short_name(each))]
                is_named = snapshot.of_types(*names)
                if not text.startswith(f"{squeezed(name)}()"):
                    is_named[[obj for obj, each in snapshot.class_names.items() if each in names]] = True
                yield len(squeezed(name)), objects[is_named[objects]]
        for code, number in snapshot.codes[["object", "name_text"]].tolist():
            if (name := squeezed(snapshot.text(number) or "?")) and text.startswith(name):
                yield len(name), functions[code_of == code]

    def _mask(self, frontier: Frontier) -> Array:
        mask = np.zeros(len(self._snapshot), bool)
        mask[objects_of(frontier)] = True
        mask[ROOT] = False
        return mask


def values_of(snapshot: Snapshot, objects: Array) -> Array:
    """The objects, with the contents of each cell in place of the cell."""
    values, is_cell = objects.astype(np.int64), snapshot.are_of_types(objects, "cell")
    contents = follow(snapshot, values[is_cell], Kind.CONTENTS)
    values[is_cell] = np.where(contents == ROOT, values[is_cell], contents)
    return values
