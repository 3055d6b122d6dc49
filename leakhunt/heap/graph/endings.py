"""Finds the paths that end with what a user has typed."""

import re
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from leakhunt.heap.arrays import distinct
from leakhunt.heap.graph.hops import Frontier, Hops, alike, joined, kinds_into, objects_of, split_by
from leakhunt.heap.graph.lookup import Lookup
from leakhunt.heap.graph.spelling import FIXED_HOPS, short_name, spell_edge
from leakhunt.heap.graph.typed_path import squeezed
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import NO_TEXT, ROOT, Array

# So many meanings of an ending are enough to show that it is not unique.
MEANINGS_LIMIT = 20
ITEMS = re.compile(r"(?:\[\*\])*")
# The kinds of edge that are spelled with the types at their ends, or as "probably" or "native memory".
SPELLED_BY_TYPE = (Kind.OPAQUE, Kind.STATIC)


class Meaning(NamedTuple):
    start: str  # the whole path up to the first hop of the ending, and with it
    frontier: Frontier  # where the ending leads from there


def meanings_of(lookup: Lookup) -> list[Meaning]:
    """One for each place where the ending starts. Another name for the same objects is no other meaning."""
    # Nearly every object is an item, so the search starts after those hops, and they are compared afterwards.
    items = ITEMS.match(lookup.text)
    ending = _Ending(lookup, lookup.text[items.end() if items else 0 :])
    if len(found := ending.meanings()) >= MEANINGS_LIMIT:
        return found  # and there may be more, which lead elsewhere
    found = [each for each in found if not items or items[0] in each.start]
    kept: list[Meaning] = []
    for each in sorted(found, key=lambda each: -len(objects_of(each.frontier))):
        if not np.isin(objects_of(each.frontier), objects_of(*(one.frontier for one in kept))).all():
            kept.append(each)
    return kept


class _Ending:
    def __init__(self, lookup: Lookup, text: str) -> None:
        self._lookup, self._text, self._heap, self._snapshot = lookup, text, lookup.heap, lookup.heap.snapshot

    def meanings(self) -> list[Meaning]:
        lookup, labels = self._lookup, self._snapshot.labels
        found = [
            Meaning(name, frontier)
            for name, objects in lookup.roots()
            for rest in self._after(name)
            if (frontier := lookup.finish({Kind.ROOT: objects}, rest))
        ]
        is_named = labels["text"] != NO_TEXT
        is_fixed = np.isin(labels["kind"], [kind for kind, hop in FIXED_HOPS.items() if hop[1:] in self._text])
        found += self._starting_at(is_fixed | (is_named & lookup.mentions(np.arange(len(labels)))))
        # Most edges have no name, and few endings start with one of those.
        return found or self._starting_at(~is_named & np.isin(labels["kind"], self._unnamed_kinds()))

    def _unnamed_kinds(self) -> tuple[Kind, ...]:
        """Those that the text could start with."""
        word = re.split(r"\W", self._text.lstrip("->.<"))[0].removeprefix("probably")
        if word in {"nativememory", *map(short_name, self._snapshot.type_names)}:
            return SPELLED_BY_TYPE
        if self._text.lstrip(".").startswith(("*", "<", "[", "__dict__[")):
            return Kind.VALUE, Kind.ATTRIBUTE
        return {"keys": (Kind.KEY,), "cell_contents": (Kind.CONTENTS,)}.get(word, ())

    def _after(self, hop: str) -> Iterator[str]:
        """The rest of the text, for each ending of a hop that the text starts with."""
        for start in re.finditer(r"(?<!\w)\S|[^\w\s]", hop):
            ending = squeezed(hop[start.start() :])
            if ending and self._text.startswith(ending) and not re.match(r"\w", rest := self._text[len(ending) :]):
                yield rest

    def _starting_at(self, labels: Array) -> list[Meaning]:
        """Those that start within a hop that has one of these labels."""
        snapshot, shape_of = self._snapshot, self._heap.shapes.of
        edges = np.flatnonzero(labels[snapshot.edge_label])
        edges = edges[edges >= snapshot.edge_start[ROOT + 1]]
        kinds = kinds_into(self._heap.paths, snapshot.holder_of(edges))
        starts: dict[tuple[Kind, str], list[Array]] = {}
        for previous in map(Kind, distinct(kinds).tolist()):
            for group in alike(snapshot, Hops(previous, edges[kinds == previous]), self._lookup.keys):
                for hop in self._lookup.spellings(int(group[0]), previous):
                    for rest in self._after(hop):
                        starts.setdefault((previous, squeezed(hop) + rest), []).append(group)
        by_shape: dict[int, Meaning] = {}
        for (previous, text), parts in starts.items():
            edges = np.concatenate(parts)
            groups = split_by(edges, shape_of[snapshot.holder_of(edges)])
            for edge, found in islice(self._each_that_goes_on(groups, previous, text), MEANINGS_LIMIT):
                shape = int(shape_of[snapshot.holder_of(np.array(edge))])
                start, earlier = by_shape.get(shape) or (spell_edge(self._heap.paths, edge), {})
                by_shape[shape] = Meaning(start, joined(earlier, found))
        return list(by_shape.values())

    def _each_that_goes_on(self, groups: list[Array], previous: Kind, text: str) -> Iterator[tuple[int, Frontier]]:
        """One edge of each group from which the text leads somewhere, and where. Halving passes over the others."""
        holders = distinct(self._snapshot.holder_of(np.concatenate(groups)))
        if found := self._lookup.finish({previous: holders}, text):
            if len(groups) == 1:
                yield int(groups[0][0]), found
            else:
                for half in (groups[: len(groups) // 2], groups[len(groups) // 2 :]):
                    yield from self._each_that_goes_on(half, previous, text)
