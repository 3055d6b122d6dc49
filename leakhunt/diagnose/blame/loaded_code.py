"""The code that the target has loaded: its statements, who it belongs to, and whether it has run."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property

import numpy as np

from leakhunt.diagnose.blame.bytecode import Statement, statements, warm_lines
from leakhunt.diagnose.finding import Source
from leakhunt.heap import roots
from leakhunt.heap.arrays import distinct
from leakhunt.heap.code import Code
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import Array

NO_SIGN, FUNCTION_HAS_RUN, LINE_HAS_RUN = range(3)
# From a class's namespace to a method's code, through two decorators of two hops each.
DECORATOR_HOPS = 6
DECORATORS = ("function", "cell", "property", "classmethod", "staticmethod", "functools._lru_cache_wrapper")
# Objects of one shape are alike, so a search looks at no more of them than this.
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

    def callers_of(self, function: str) -> list[Site]:
        """Where the user's code calls something of this name."""
        codes = self.of_users(self.codes_using(function))
        return [site for site in self.sites(codes) if site.statement.called == function]

    def signs_of_running(self, site: Site) -> int:
        """The best evidence that it has run: a warm inline cache on its line, or any sign of its function."""
        lines = warm_lines(site.code, self.snapshot.release[:2])
        has_returned = self.snapshot.codes["has_returned"][self.snapshot.codes["object"] == site.code_object].any()
        if site.statement.line in lines:
            return LINE_HAS_RUN
        return FUNCTION_HAS_RUN if lines or has_returned or site.code_object in self._running else NO_SIGN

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
        edges = snapshot.edges_of(np.flatnonzero(snapshot.of_types(roots.RUNNING_FRAME, "frame")))
        return set(distinct(snapshot.edge_target[edges[snapshot.kinds(edges) == Kind.CODE]]).tolist())

    def calls_under_way(self, code_object: int) -> int:
        """How many threads, generators and coroutines are in this code."""
        callers = self.snapshot.holder_of(self.snapshot.edges_to(np.array([code_object])))
        return int(self.snapshot.are_of_types(callers, roots.RUNNING_FRAME, "frame", "generator", "coroutine").sum())

    def is_users(self, code: Code) -> bool:
        return self.heap.paths.modules.is_user_file(code.filename)

    def of_users(self, code_objects: set[int]) -> set[int]:
        """Choosing these first saves decoding the libraries' code, of which a common name can bring in megabytes."""
        return code_objects & self._users_codes

    @cached_property
    def _users_codes(self) -> set[int]:
        text, codes, modules = self.snapshot.text, self.snapshot.codes, self.heap.paths.modules
        files = [each for each in distinct(codes["file_text"]).tolist() if modules.is_user_file(text(each) or "?")]
        return set(codes["object"][np.isin(codes["file_text"], files)].tolist())

    @cached_property
    def packages_by_code(self) -> dict[int, str | None]:
        text, codes, modules = self.snapshot.text, self.snapshot.codes, self.heap.paths.modules
        files = distinct(codes["file_text"]).tolist()
        by_text = {number: modules.package_of_file(text(number) or "<none>") for number in files}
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
        pairs = zip(
            code_of[snapshot.holder_of(to_globals)].tolist(), snapshot.edge_target[to_globals].tolist(), strict=True
        )
        by_text = {(file_of[code], namespace) for code, namespace in pairs if code in file_of}
        # A script may define no function at all.
        for frame in np.flatnonzero(snapshot.of_types(roots.RUNNING_FRAME, "frame"))[:SAMPLE_SIZE].tolist():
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
        codes: set[int] = set()
        for _ in range(DECORATOR_HOPS):
            edges = snapshot.edges_of(reached)
            targets = snapshot.edge_target[edges]
            codes.update(targets[snapshot.kinds(edges) == Kind.CODE].tolist())
            reached = distinct(targets[snapshot.are_of_types(targets, *DECORATORS)])
        return codes
