"""Whether an expression in the target's code can stand for given objects of its heap."""

from functools import cache, cached_property

import numpy as np

from leakhunt.diagnose.blame.bytecode import Expression, Statement
from leakhunt.diagnose.blame.loaded_code import SAMPLE_SIZE, LoadedCode, Site
from leakhunt.heap.arrays import distinct
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import Array

SURE, LIKELY, NO = 2, 1, 0
# Calls that return an item of the container that they are made on.
LOOKUPS = (".get", ".setdefault")
# Calls whose result has the same items as the container.
VIEWS = (".values", ".copy")
VARIABLES = (Kind.LOCAL, Kind.CELL, Kind.DEFAULT)
# How many assignments such as `rows = self.rows` are followed. This also ends a search that goes in a circle.
ALIAS_DEPTH = 3


class Referent:
    """Some objects, and the question whether an expression can stand for one of them.

    It is answered backwards, from the objects to whoever refers to them by that name, so it needs no running frame.
    """

    def __init__(self, loaded: LoadedCode, objects: Array) -> None:
        self._loaded, self._snapshot = loaded, loaded.snapshot
        self.objects = objects[:SAMPLE_SIZE]
        self._owners = cache(self._find_owners)

    @cached_property
    def _edges(self) -> Array:
        """The edges to the objects, and to the cells that they are in."""
        snapshot = self._snapshot
        if not len(self.objects):
            return np.empty(0, int)
        edges = snapshot.edges_to(self.objects)
        cells = snapshot.holder_of(edges[snapshot.kinds(edges) == Kind.CONTENTS])
        return np.concatenate([edges, snapshot.edges_to(cells)]) if len(cells) else edges

    @cached_property
    def _names(self) -> set[str]:
        return self._names_on(self._edges)

    def _names_on(self, edges: Array) -> set[str]:
        texts = self._snapshot.labels["text"][distinct(self._snapshot.edge_label[edges])]
        return set(filter(None, map(self._snapshot.text, texts.tolist())))

    @cached_property
    def codes(self) -> set[int]:
        """The code objects that may name them. A variable such as `self` means them only in its own file."""
        loaded, snapshot = self._loaded, self._snapshot
        is_variable = np.isin(snapshot.kinds(self._edges), VARIABLES)
        attributes = self._names_on(self._edges[~is_variable])
        frames = distinct(snapshot.holder_of(self._edges[is_variable]))[:SAMPLE_SIZE].tolist()
        in_their_files = loaded.codes_in({code.filename for code in map(snapshot.code, frames) if code})
        return loaded.codes_using(*attributes, *(name.removeprefix("_") for name in attributes)) | (
            loaded.codes_using(*self._names_on(self._edges[is_variable])) & in_their_files
        )

    def _holders(self, name: str, *kinds: Kind) -> Array:
        if name and name not in self._names:
            return np.empty(0, int)
        edges = self._edges[np.isin(self._snapshot.kinds(self._edges), kinds)]
        return distinct(self._snapshot.holder_of(edges[self._loaded.is_named(edges, name)] if name else edges))

    def referents(self, name: str) -> "Referent":
        """What they have as this attribute."""
        snapshot = self._snapshot
        edges = snapshot.edges_of(self.objects)
        edges = np.concatenate(
            [edges, snapshot.edges_of(snapshot.edge_target[edges[snapshot.kinds(edges) == Kind.NAMESPACE]])]
        )
        return Referent(self._loaded, snapshot.edge_target[edges[self._loaded.is_named(edges, name)]])

    def functions_with(self, variable: str) -> list[int]:
        """The functions and frames that have one of them in a variable of this name."""
        return list(map(int, self._holders(variable, *VARIABLES)[:SAMPLE_SIZE])) if variable else []

    def owners(self, hop: str) -> "Referent":
        """The objects from which this hop leads to these."""
        found = self._owners(hop)
        # A property `rows` stands for the attribute `_rows` by convention.
        return found if len(found.objects) or hop == "[]" else self._owners(f"._{hop[1:]}")

    def _find_owners(self, hop: str) -> "Referent":
        if hop == "[]":
            return Referent(self._loaded, self._holders("", Kind.ITEM, Kind.VALUE))
        in_dicts = Referent(self._loaded, self._holders(hop[1:], Kind.VALUE))
        owners = [
            self._holders(hop[1:], Kind.ATTRIBUTE),
            in_dicts._holders("", Kind.NAMESPACE) if len(in_dicts.objects) else np.empty(0, int),
        ]
        found = np.concatenate([*owners, self._thread_locals(in_dicts.objects)])
        # An attribute of a class is also one of its subclasses, and of the instances of all those.
        classes = [obj for obj in found[:SAMPLE_SIZE].tolist() if obj in self._snapshot.class_names]
        if not classes:
            return Referent(self._loaded, found)
        heirs = Referent(self._loaded, np.array(classes)).owners("[]")._holders("__mro__", Kind.ATTRIBUTE)
        is_heir = np.isin(self._snapshot.types["object"], [*classes, *heirs])
        return Referent(self._loaded, np.concatenate([found, heirs, np.flatnonzero(is_heir[self._snapshot.type])]))

    def _thread_locals(self, dicts: Array) -> Array:
        """A threading.local keeps each thread's attributes in a dict, within a dict of its own."""
        parent = self._loaded.heap.paths.parent
        above = distinct(parent[dicts], parent[parent[dicts]]).tolist()
        return np.array([obj for obj in above if "_thread._local" in self._snapshot.base_names(obj)], int)

    def match(self, site: Site, expression: Expression, depth: int = 0) -> int:
        """SURE if the heap shows that the expression refers to one of the objects, LIKELY if only its start is open."""
        hops = with_lookups_as_items(expression.hops)
        referent, resolved = self, 0
        while hops and hops[-1] != "()" and len(referent.objects):
            referent, resolved = referent.owners(hops[-1]), resolved + (hops[-1] != "[]")
            hops = hops[:-1]
        if not len(referent.objects):
            return NO
        if hops or expression.scope == "unknown":
            return LIKELY if resolved else NO
        if expression.scope == "global":
            namespaces = self._loaded.globals_by_file.get(site.code.filename, set())
            return SURE if namespaces & set(referent._holders(expression.name, Kind.VALUE).tolist()) else NO
        return referent._match_variable(site, expression.name, depth, otherwise=LIKELY if resolved else NO)

    def _match_variable(self, site: Site, name: str, depth: int, otherwise: int) -> int:
        snapshot, code = self._snapshot, site.code
        keyword_defaults = Referent(self._loaded, self._holders(name, Kind.VALUE))
        holders = [
            *self._holders(name, *VARIABLES),
            *(keyword_defaults._holders("__kwdefaults__", Kind.ATTRIBUTE) if len(keyword_defaults.objects) else ()),
        ]
        if any(snapshot.referent(holder, Kind.CODE) == site.code_object for holder in holders[:SAMPLE_SIZE]):
            return SURE
        if name in ("self", "cls") and code.variables[:1] == (name,):
            return SURE if site.code_object in self._methods else NO
        # A nested function that is not running has no cells, but the frame of the one around it has.
        is_free = code.free_count and name in code.variables[-code.free_count :]
        if is_free and any(
            (outer := snapshot.code(holder)) and outer.filename == code.filename for holder in holders[:SAMPLE_SIZE]
        ):
            return LIKELY
        assigned = [
            each.statement.values[0]
            for each in self._loaded.sites_in(site.code_object)
            if _assigns(each.statement, name)
        ]
        through_aliases = [self.match(site, value, depth + 1) for value in assigned] if depth < ALIAS_DEPTH else []
        return max([otherwise, *through_aliases])

    @cached_property
    def _methods(self) -> set[int]:
        snapshot = self._snapshot
        classes = {int(snapshot.types["object"][number]) for number in distinct(snapshot.type[self.objects]).tolist()}
        classes |= {obj for obj in self.objects.tolist() if obj in snapshot.class_names}
        return set().union(*(self._loaded.methods_of(cls) for cls in classes if cls))


def _assigns(statement: Statement, variable: str) -> bool:
    return statement.action == "assign" and statement.target == Expression("local", variable, ())


def with_lookups_as_items(hops: tuple[str, ...]) -> tuple[str, ...]:
    plain: list[str] = []
    for hop in hops:
        if hop == "()" and plain and plain[-1] in LOOKUPS:
            plain[-1] = "[]"
        elif hop == "()" and plain and plain[-1] in VIEWS:
            plain.pop()
        else:
            plain.append(hop)
    return tuple(plain)
