"""The target's code, and what its expressions refer to in the heap."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from leakhunt.diagnose.blame.bytecode import Expression, Statement, statements, warm_lines
from leakhunt.diagnose.finding import Source
from leakhunt.heap.code import Code
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import Array

SURE, LIKELY, NO = 2, 1, 0
LINE_HAS_RUN = 2
# Calls that return an item of the container that they are made on.
LOOKUPS = (".get", ".setdefault")
# Calls whose result has the same items as the container.
VIEWS = (".values", ".copy")
VARIABLES = (Kind.LOCAL, Kind.CELL, Kind.DEFAULT)
ALIAS_DEPTH = 3
SAMPLE_SIZE = 200


@dataclass(frozen=True)
class Site:
    """A statement, in its place."""

    code_object: int
    code: Code
    statement: Statement
    is_loose: bool = False  # it calls the right function, but nothing shows that it adds to this very holder

    @property
    def source(self) -> Source:
        return Source(self.code.filename, self.statement.line)


class LoadedCode:
    def __init__(self, heap: Heap) -> None:
        self.heap, self.snapshot = heap, heap.snapshot
        self.sites_in = cache(self._sites_in)
        self._hides_signs = cache(self._is_cold)
        self._text_numbers = cache(self._find_texts)

    def _sites_in(self, code_object: int) -> list[Site]:
        code = self.snapshot.code(code_object)
        return [Site(code_object, code, each) for each in statements(code, self.snapshot.release[:2])] if code else []

    def _find_texts(self, name: str) -> Array:
        snapshot, wanted = self.snapshot, np.frombuffer(name.encode(), np.uint8)
        numbers = np.flatnonzero(np.diff(snapshot.text_ends, prepend=0) == len(wanted))
        spelled = snapshot.text_bytes[snapshot.text_ends[numbers, None] - np.arange(len(wanted), 0, -1)]
        matching: Array = numbers[(spelled == wanted).all(axis=1)]
        return matching

    def codes_using(self, *names: str) -> set[int]:
        """The code objects that have any of these names."""
        codes = self.snapshot.codes
        numbers = np.concatenate([np.empty(0, int), *map(self._text_numbers, names)])
        places = np.flatnonzero(np.isin(self.snapshot.code_names, numbers))
        return set(codes["object"][np.searchsorted(codes["first_name"], places, side="right") - 1].tolist())

    def is_name(self, text: str) -> bool:
        """Whether it is a module's name, or is in the name tables of any code."""
        return not text or text in self.heap.paths.modules.names.values() or bool(self.codes_using(text))

    def codes_in(self, files: set[str]) -> set[int]:
        codes = self.snapshot.codes
        numbers = np.concatenate([np.empty(0, int), *map(self._text_numbers, files)])
        return set(codes["object"][np.isin(codes["file_text"], numbers)].tolist())

    def codes_named(self, name: str) -> set[int]:
        codes = self.snapshot.codes
        return set(codes["object"][np.isin(codes["name_text"], self._text_numbers(name))].tolist())

    def sites(self, code_objects: set[int]) -> Iterator[Site]:
        for code_object in sorted(code_objects):
            yield from self.sites_in(code_object)

    def signs_of_running(self, site: Site) -> int:
        """LINE_HAS_RUN if its line has run, 1 if its function has, and 0 if nothing shows that."""
        lines = warm_lines(site.code, self.snapshot.release[:2])
        has_returned = self.snapshot.codes["has_returned"][self.snapshot.codes["object"] == site.code_object].any()
        return (
            LINE_HAS_RUN
            if site.statement.line in lines
            else int(bool(lines) or has_returned or site.code_object in self._running)
        )

    def may_have_run(self, site: Site) -> bool:
        return bool(self.signs_of_running(site)) or self._hides_signs(site.code.filename)

    def may_run_often(self, site: Site) -> bool:
        """A module's own code runs once, unless it is seen to loop."""
        return self.signs_of_running(site) == LINE_HAS_RUN if site.code.name == "<module>" else self.may_have_run(site)

    def _is_cold(self, file: str) -> bool:
        """Whether nothing in this file of the user's has warmed up: it has barely run, or a tracer prevents that."""
        if not self.heap.paths.modules.is_user_file(file) or self.snapshot.release < (3, 11):
            return False
        neighbours = map(self.snapshot.code, self.codes_in({file}))
        return not any(warm_lines(each, self.snapshot.release[:2]) for each in neighbours if each)

    @cached_property
    def _running(self) -> set[int]:
        snapshot = self.snapshot
        edges = snapshot.edges_of(np.flatnonzero(snapshot.of_types("running frame", "frame")))
        return set(np.unique(snapshot.edge_target[edges[snapshot.kinds(edges) == Kind.CODE]]).tolist())

    def is_users(self, code: Code) -> bool:
        return self.heap.paths.modules.is_user_file(code.filename)

    @cached_property
    def packages_by_code(self) -> dict[int, str]:
        """Empty for code that a library generates, which has no module."""
        text, codes, by_file = self.snapshot.text, self.snapshot.codes, self.heap.paths.modules.packages_by_file
        by_text = {number: by_file.get(text(number), "") for number in np.unique(codes["file_text"]).tolist()}
        return {obj: by_text[number] for obj, number in codes[["object", "file_text"]].tolist()}

    @cached_property
    def globals_by_file(self) -> dict[str, set[int]]:
        """The namespaces that each file's code runs in."""
        snapshot = self.snapshot
        functions = np.flatnonzero(snapshot.of_types("function"))
        edges = snapshot.edges_of(functions)
        to_code = edges[snapshot.kinds(edges) == Kind.CODE]
        to_globals = edges[self.is_named(edges, "__globals__")]
        code_of = np.zeros(len(snapshot), np.uint32)
        code_of[snapshot.holder_of(to_code)] = snapshot.edge_target[to_code]
        file_of = dict(snapshot.codes[["object", "file_text"]].tolist())
        pairs = np.unique(np.stack([code_of[snapshot.holder_of(to_globals)], snapshot.edge_target[to_globals]]), axis=1)
        by_text = {(file_of[code], namespace) for code, namespace in pairs.T.tolist() if code in file_of}
        # A script may define no function at all.
        for frame in np.flatnonzero(snapshot.of_types("running frame", "frame"))[:SAMPLE_SIZE].tolist():
            code, namespace = snapshot.referent(frame, Kind.CODE), snapshot.referent(frame, Kind.ATTRIBUTE, "f_globals")
            by_text |= {(file_of[code], namespace)} if code in file_of and namespace else set()
        found: dict[str, set[int]] = {}
        for text, namespace in by_text:
            found.setdefault(snapshot.text(text) or "", set()).add(namespace)
        return found

    def is_named(self, edges: Array, name: str) -> Array:
        mask: Array = np.isin(self.snapshot.labels["text"], self._text_numbers(name))[self.snapshot.edge_label[edges]]
        return mask

    def methods_of(self, cls: int) -> set[int]:
        """The code of a class's functions and of its bases', through any decorators."""
        snapshot = self.snapshot
        classes = np.array(snapshot.bases(cls), int)
        edges = snapshot.edges_of(classes)
        reached = snapshot.edge_target[edges[snapshot.kinds(edges) == Kind.NAMESPACE]]
        is_callable = snapshot.of_types(
            "function", "cell", "property", "classmethod", "staticmethod", "functools._lru_cache_wrapper"
        )
        codes: set[int] = set()
        for _ in range(6):
            edges = snapshot.edges_of(reached)
            targets = snapshot.edge_target[edges]
            codes.update(targets[snapshot.kinds(edges) == Kind.CODE].tolist())
            reached = np.unique(targets[is_callable[targets]])
        return codes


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
        texts = self._snapshot.labels["text"][np.unique(self._snapshot.edge_label[edges])]
        return set(filter(None, map(self._snapshot.text, texts.tolist())))

    @cached_property
    def codes(self) -> set[int]:
        """The code objects that may name them. A variable such as `self` means them only in its own file."""
        loaded, snapshot = self._loaded, self._snapshot
        is_variable = np.isin(snapshot.kinds(self._edges), VARIABLES)
        attributes = self._names_on(self._edges[~is_variable])
        frames = np.unique(snapshot.holder_of(self._edges[is_variable]))[:SAMPLE_SIZE].tolist()
        in_their_files = loaded.codes_in({code.filename for code in map(snapshot.code, frames) if code})
        return loaded.codes_using(*attributes, *(name.removeprefix("_") for name in attributes)) | (
            loaded.codes_using(*self._names_on(self._edges[is_variable])) & in_their_files
        )

    def _holders(self, name: str, *kinds: Kind) -> Array:
        if name and name not in self._names:
            return np.empty(0, int)
        edges = self._edges[np.isin(self._snapshot.kinds(self._edges), kinds)]
        return np.unique(self._snapshot.holder_of(edges[self._loaded.is_named(edges, name)] if name else edges))

    def referents(self, name: str) -> "Referent":
        """What they have as this attribute."""
        snapshot = self._snapshot
        edges = snapshot.edges_of(self.objects)
        edges = np.concatenate(
            [edges, snapshot.edges_of(snapshot.edge_target[edges[snapshot.kinds(edges) == Kind.NAMESPACE]])]
        )
        return Referent(self._loaded, snapshot.edge_target[edges[self._loaded.is_named(edges, name)]])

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
        above = np.unique(np.concatenate([parent[dicts], parent[parent[dicts]]])).tolist()
        return np.array([obj for obj in above if "_thread._local" in self._snapshot.base_names(obj)], int)

    def match(self, site: Site, expression: Expression, depth: int = 0) -> int:
        """SURE if the heap shows that the expression refers to one of the objects, LIKELY if only its start is open."""
        hops = _with_lookups_as_items(expression.hops)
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
        classes = {int(snapshot.types["object"][number]) for number in np.unique(snapshot.type[self.objects]).tolist()}
        classes |= {obj for obj in self.objects.tolist() if obj in snapshot.class_names}
        return set().union(*(self._loaded.methods_of(cls) for cls in classes if cls))


def _assigns(statement: Statement, variable: str) -> bool:
    return statement.action == "assign" and statement.target == Expression("local", variable, ())


def _with_lookups_as_items(hops: tuple[str, ...]) -> tuple[str, ...]:
    plain: list[str] = []
    for hop in hops:
        if hop == "()" and plain and plain[-1] in LOOKUPS:
            plain[-1] = "[]"
        elif hop == "()" and plain and plain[-1] in VIEWS:
            plain.pop()
        else:
            plain.append(hop)
    return tuple(plain)
