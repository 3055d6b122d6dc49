"""Finds the objects that a path leads to: the reverse of spelling.py.

It does not parse the path. It spells the hops that lead on from where it is, and takes those that the text has
next. So it also follows ways that are not in the tree of paths, as a finding's may be.
"""

import ast
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

import numpy as np

from leakhunt.heap import roots
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.following import follow
from leakhunt.heap.graph.hops import Frontier, Hops, alike, ends_of, hops_from, joined, objects_of
from leakhunt.heap.graph.paths import GARBAGE, NO_EDGE
from leakhunt.heap.graph.spelling import ALL_GARBAGE, FIXED_HOPS, short_name, spell_hop, spell_start
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import NO_TEXT, ROOT, Array, Snapshot

QUOTED = r"""b?'(?:[^'\\]|\\.)*'|b?"(?:[^"\\]|\\.)*\""""
KEY = re.compile(rf"\[({QUOTED}|[^\]*]+)\]")
# What stands for many hops: `.next x 2,000`, and the middle that a long path leaves out.
FOLD = re.compile(rf"{QUOTED}|(?P<repeat> x (?:[\d,]+|N)(?!\w))|(?P<gap>\.\.\. [\d,]+ more hops \.\.\.|\.\.\.|…)")
REPEAT, GAP = "\0", "\1"  # in their place, in a squeezed text
REPEATED_GROUP = re.compile(f"\\((.*?)\\){REPEAT}")
DICT = ".__dict__"
# So many meanings of an ending are enough to show that it is not unique.
MEANINGS_LIMIT = 20


def squeezed(text: str) -> str:
    """Without what a shell or a wrapped line may add or take away. Control characters are spelled out, as printed."""
    return re.sub(r"[\s'\"`\\]", "", text.encode("unicode_escape").decode())


class Lookup:
    def __init__(self, heap: Heap, path: str) -> None:
        self._heap, self._snapshot = heap, heap.snapshot
        path = " ".join(re.sub("[\u2018\u2019\u201c\u201d]", "'", path).split())
        self._keys = _keys_in(heap.snapshot, path)
        self._text = _with_marks(path)
        self._mentioned: dict[int, bool] = {NO_TEXT: True}
        self._labels_taken = np.zeros(len(heap.snapshot.labels), bool)
        self._is_loop = False

    def whole(self) -> Frontier:
        """Where the path leads from a root."""
        texts = (self._text, squeezed(f"{roots.STATIC_DATA} ->") + self._text)
        return joined(
            *(
                self._finish({Kind.ROOT: objects}, text.removeprefix(squeezed(name)))
                for name, objects in self._roots()
                for text in texts
                if text.startswith(squeezed(name))
            )
        )

    def endings(self) -> list[Frontier]:
        """Where the paths that end with it lead, apart for each place where the ending starts."""
        snapshot = self._snapshot
        found = [
            self._finish({Kind.ROOT: objects}, rest) for name, objects in self._roots() for rest in self._after(name)
        ]
        is_named = snapshot.labels["text"] != NO_TEXT
        is_fixed = np.isin(snapshot.labels["kind"], [kind for kind, hop in FIXED_HOPS.items() if hop[1:] in self._text])
        found += self._endings_at(is_fixed | (is_named & self._mentions(np.arange(len(is_named)))))
        # Most edges have no name. Such a hop starts with a sign, a type, or one of a few words.
        word = re.split(r"\W", self._text)[0]
        if not any(found) and word.removeprefix("probably") in {
            "",
            "keys",
            "nativememory",
            *map(short_name, snapshot.type_names),
        }:
            found = self._endings_at(~is_named)
        return _widest([each for each in found if each])

    def from_type(self) -> Frontier:
        """`Order().items` starts at each instance. So does a cycle's path, which names each type on the way round."""
        self._is_loop = True
        named = self._named(np.arange(len(self._snapshot)), self._text)
        found = [
            self._finish({Kind.ROOT: objects}, self._text[length:].removeprefix("()")) for length, objects in named
        ]
        return joined(*found, *(self.endings() if self._text.startswith("closureof") else ()))

    def _roots(self) -> Iterator[tuple[str, Array]]:
        snapshot, paths = self._snapshot, self._heap.paths
        edges = np.arange(snapshot.edge_start[ROOT + 1])
        edges = edges[self._mentions(snapshot.edge_label[edges])]
        by_name: dict[str, list[int]] = {}
        for edge, target in zip(edges.tolist(), snapshot.edge_target[edges].tolist(), strict=True):
            by_name.setdefault(spell_start(snapshot, target, edge), []).append(target)
        yield from ((name, np.array(targets)) for name, targets in by_name.items())
        orphans = np.flatnonzero((paths.parent_edge >= GARBAGE) & (paths.parent_edge != NO_EDGE))
        yield ALL_GARBAGE, orphans[paths.parent_edge[orphans] == GARBAGE]
        sorts = 2 * snapshot.type[orphans].astype(np.int64) + (paths.parent_edge[orphans] == GARBAGE)
        is_class = np.isin(orphans, list(snapshot.class_names))
        for group in _split(orphans, np.where(is_class, -orphans, sorts)):
            yield spell_start(snapshot, int(group[0]), int(paths.parent_edge[group[0]])), group

    def _after(self, hop: str) -> Iterator[str]:
        """The rest of the text, for each ending of a hop that the text starts with."""
        for start in re.finditer(r"(?<!\w)\S|[^\w\s]", hop):
            ending = squeezed(hop[start.start() :])
            if ending and self._text.startswith(ending) and not re.match(r"\w", rest := self._text[len(ending) :]):
                yield rest

    def _endings_at(self, labels: Array) -> list[Frontier]:
        """Those that start within a hop that has one of these labels."""
        snapshot = self._snapshot
        edges = np.flatnonzero(labels[snapshot.edge_label])
        holders = snapshot.holder_of(edges)
        edges, holders = edges[holders != ROOT], holders[holders != ROOT]
        kinds = self._kinds_into(holders)
        starts: dict[tuple[Kind, str], list[Array]] = {}
        for previous in map(Kind, np.unique(kinds).tolist()):
            for group in alike(snapshot, Hops(previous, edges[kinds == previous]), self._keys):
                for hop in self._spellings(int(group[0]), previous):
                    for rest in self._after(hop):
                        starts.setdefault((previous, squeezed(hop) + rest), []).append(snapshot.holder_of(group))
        by_shape: dict[int, list[Frontier]] = {}
        for (previous, text), parts in starts.items():
            holders = np.unique(np.concatenate(parts))
            groups = _split(holders, self._heap.shapes.of[holders])
            for holder, found in islice(self._each_that_goes_on(groups, previous, text), MEANINGS_LIMIT):
                by_shape.setdefault(int(self._heap.shapes.of[holder]), []).append(found)
        return [joined(*each) for each in by_shape.values()]

    def _each_that_goes_on(self, groups: list[Array], previous: Kind, text: str) -> Iterator[tuple[int, Frontier]]:
        """One object of each group from which the text leads somewhere, and where. Halving passes over the others."""
        if found := self._finish({previous: np.concatenate(groups)}, text):
            if len(groups) == 1:
                yield int(groups[0][0]), found
            else:
                for half in (groups[: len(groups) // 2], groups[len(groups) // 2 :]):
                    yield from self._each_that_goes_on(half, previous, text)

    def _finish(self, frontier: Frontier, text: str) -> Frontier:
        """A variable's path means its value, and not the cell that has it."""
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
                named = self._named(objects_of(frontier), text[2:])
                yield from ((2 + length, {Kind.ROOT: objects}) for length, objects in named)

    def _hops_at_start(self, frontier: Frontier, text: str) -> dict[str, Array]:
        snapshot, found = self._snapshot, dict[str, list[Array]]()
        for previous, edges in hops_from(snapshot, frontier):
            # `[*]` is any item, also one whose key has a name.
            if previous != Kind.NAMESPACE and text.startswith("[*]"):
                is_item = np.isin(snapshot.kinds(edges), (Kind.ITEM, Kind.VALUE, Kind.INTERNED))
                found.setdefault("[*]", []).append(edges[is_item])
                continue
            hops = Hops(previous, edges[self._mentions(snapshot.edge_label[edges])])
            for group in alike(snapshot, hops, self._keys):
                for hop in set(map(squeezed, self._spellings(int(group[0]), previous))):
                    if text.startswith(hop):
                        found.setdefault(hop, []).append(group)
        return {hop: np.concatenate(groups) for hop, groups in found.items() if hop}

    def _spellings(self, edge: int, previous: Kind) -> set[str]:
        styles = [(False, False), (False, True), *([(True, True)] if len(self._keys) else [])]
        return {spell_hop(self._snapshot, edge, previous, keys=keys, names=names) for keys, names in styles}

    def _mentions(self, labels: Array) -> Array:
        """False for the labels whose name the text cannot have, which saves spelling them."""
        texts, which = np.unique(self._snapshot.labels["text"][labels], return_inverse=True)
        for number in set(texts.tolist()) - self._mentioned.keys():
            last_word = re.split(r"\W", self._snapshot.text(number) or "")[-1]
            self._mentioned[number] = squeezed(last_word) in self._text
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
        paths = self._heap.paths
        edges = self._snapshot.edges_of(objects_of(frontier))
        # The first hop may leave the tree of paths.
        marks = self._mask(joined(frontier, ends_of(self._snapshot, edges)))
        objects = np.flatnonzero(kernels.inherit(paths.order, paths.parent, marks))
        kinds = self._kinds_into(objects)
        return joined(frontier, {Kind(kind): objects[kinds == kind] for kind in np.unique(kinds).tolist()})

    def _named(self, objects: Array, text: str) -> Iterator[tuple[int, Array]]:
        """Those whose type, or own name, the text starts with, and the length of that name."""
        snapshot = self._snapshot
        functions = objects[snapshot.of_types("function")[objects]]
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

    def _kinds_into(self, objects: Array) -> Array:
        paths = self._heap.paths
        is_inner = paths.parent[objects] != ROOT
        kinds = self._snapshot.kinds(np.where(is_inner, paths.parent_edge[objects], 0))
        return np.where(is_inner, kinds, Kind.ROOT)

    def _mask(self, frontier: Frontier) -> Array:
        mask = np.zeros(len(self._snapshot), bool)
        mask[objects_of(frontier)] = True
        mask[ROOT] = False
        return mask


def values_of(snapshot: Snapshot, objects: Array) -> Array:
    """The objects, with the contents of each cell in place of the cell."""
    values, is_cell = objects.astype(np.int64), snapshot.of_types("cell")[objects]
    contents = follow(snapshot, values[is_cell], Kind.CONTENTS)
    values[is_cell] = np.where(contents == ROOT, values[is_cell], contents)
    return values


def _with_marks(path: str) -> str:
    parts, at = [], 0
    for fold in FOLD.finditer(path):
        if fold["repeat"] or fold["gap"]:
            parts += [squeezed(path[at : fold.start()]), REPEAT if fold["repeat"] else GAP]
            at = fold.end()
    return "".join([*parts, squeezed(path[at:])])


def _keys_in(snapshot: Snapshot, path: str) -> Array:
    """The objects whose recorded value is a key in the path. A shell may have taken its quotes."""
    numbers = snapshot.values["text"]
    lengths = np.diff(snapshot.text_ends, prepend=0)[numbers]
    found = [np.empty(0, np.int64)]
    for key in KEY.findall(path):
        with suppress(ValueError, SyntaxError):
            key = ast.literal_eval(key) if re.fullmatch(QUOTED, key) else key
        wanted = np.frombuffer(
            (key.decode("latin-1") if isinstance(key, bytes) else key).encode(errors="replace"), "u1"
        )
        rows = np.flatnonzero(lengths == len(wanted))
        letters = snapshot.text_bytes[snapshot.text_ends[numbers[rows], None] - np.arange(len(wanted), 0, -1)]
        found.append(snapshot.values["object"][rows[(letters == wanted).all(axis=1)]])
    return np.concatenate(found)


def _split(objects: Array, sorts: Array) -> list[Array]:
    order = np.argsort(sorts, kind="stable")
    return np.split(objects[order], np.flatnonzero(np.diff(sorts[order])) + 1) if len(objects) else []


def _widest(found: list[Frontier]) -> list[Frontier]:
    """Leaves out each that adds no object to a larger one, as a second name of one object does."""
    kept: list[Frontier] = []
    for each in sorted(found, key=lambda each: -len(objects_of(each))):
        if not np.isin(objects_of(each), objects_of(*kept)).all():
            kept.append(each)
    return kept
