"""For a holder that a library keeps: whose it is, and which of the user's calls make the library add to it."""

import sys
from dataclasses import replace
from functools import cached_property

import numpy as np

from leakhunt.diagnose.blame.loaded_code import LoadedCode, Site
from leakhunt.diagnose.blame.referent import SURE, Referent
from leakhunt.diagnose.situation import Hop, Situation
from leakhunt.heap.code import Code
from leakhunt.heap.graph.packages import dotted_name, package_of
from leakhunt.heap.graph.spelling import short_name
from leakhunt.heap.snapshot import Array

CONSTRUCTORS = ("__init__", "__new__")
# Calls inside a library are followed by name alone, which soon leads everywhere.
DEPTH, BREADTH = 6, 60
# Much leads to the standard library's own tables: every asyncio.sleep() adds a timer, and is seldom to blame.
DEPTH_IN_THE_STANDARD_LIBRARY = 1


class Libraries:
    def __init__(self, loaded: LoadedCode, situation: Situation) -> None:
        self._loaded, self._situation = loaded, situation
        self._snapshot, self._modules = loaded.snapshot, loaded.heap.paths.modules

    def keeper(self) -> str | None:
        """The library's class or module that the holder is, or is a part of that the user's code never names."""
        situation = self._situation
        owner = next((hop for hop in reversed(situation.above) if self._package(hop)), None)
        if not owner or self._package(owner) in self._of_user or self._snapshot.code(owner.obj):
            return None
        if situation.holder_is_item and self._is_container(owner):
            return None  # it is an item that the user put there
        if owner.obj != situation.holder and self._using(situation.holder_name):
            return None
        return dotted_name(situation.heap.paths, owner.obj)

    def calls_that_lead_to(self, writers: list[Site]) -> list[Site]:
        """The user's calls that are the fewest calls away from these statements of a library."""
        loaded = self._loaded
        codes = {site.code_object: site.code for site in writers}
        packages = {*map(self._package, self._situation.hops), *map(self._package_of_code, codes)} - self._of_user
        installed = packages - sys.stdlib_module_names - {None}
        seen = set(codes)
        for depth in range(DEPTH):
            if installed:
                entrances = [obj for obj in codes if self._package_of_code(obj) in installed]
            else:
                entrances = [obj for obj in codes if depth <= DEPTH_IN_THE_STANDARD_LIBRARY or obj in self._methods]
            if found := [site for obj in entrances for site in self._calls_of_code(obj, codes[obj])]:
                return found
            names = {called_as(code) for code in codes.values()}
            nearby = {obj for obj in loaded.codes_using(*names) - seen if self._package_of_code(obj) in packages}
            callers = [site for site in loaded.sites(nearby) if site.statement.called in names]
            codes = {site.code_object: site.code for site in callers if loaded.signs_of_running(site)}
            seen |= set(codes)
            if len(codes) > BREADTH:
                break
        return []

    def calls_that_make_items(self) -> list[Site]:
        """Where the items are of the same library as what holds them, making one is what registers it."""
        item = next((hop for hop in self._situation.below if self._package(hop)), None)
        if not item or self._package(item) not in set(map(self._package, self._situation.above)) - self._of_user:
            return []
        return self._calls([self._snapshot.class_of(item.obj)], {short_name(item.type)})

    def _is_container(self, hop: Hop) -> bool:
        loaded = self._loaded
        return bool(loaded.methods_of(self._snapshot.class_of(hop.obj)) & loaded.codes_named("__setitem__"))

    def _calls_of_code(self, obj: int, code: Code) -> list[Site]:
        if code.name not in CONSTRUCTORS and not self._using(code.name):
            return []
        snapshot = self._snapshot
        functions = snapshot.holder_of(snapshot.edges_to(np.array([obj])))
        if code.name not in CONSTRUCTORS:
            calls = self._calls(functions.tolist(), {code.name})
            return self._made_on_the_path(calls, functions) if obj in self._methods else calls
        owners = Referent(self._loaded, functions).owners(f".{code.name}").objects.tolist()
        classes = [each for each in owners if each in snapshot.class_names]
        return self._calls(classes, {short_name(snapshot.class_names[each]) for each in classes})

    def _calls(self, callees: list[int], names: set[str]) -> list[Site]:
        loaded, referent = self._loaded, Referent(self._loaded, np.array(callees, int))
        calls = [site for site in loaded.sites(self._using(*names)) if site.statement.called in names]
        return [
            replace(site, is_loose=True)
            for site in calls
            if loaded.may_run_often(site) and referent.match(site, site.statement.target)
        ]

    def _made_on_the_path(self, calls: list[Site], methods: Array) -> list[Site]:
        """Of the calls of a method, those on the object that has the holder, or else those on an unknown one."""
        owners = Referent(self._loaded, np.array([hop.obj for hop in self._situation.above]))
        callees = Referent(self._loaded, methods)
        sure = [site for site in calls if owners.match(site, site.statement.target.receiver) == SURE]
        return [replace(site, is_loose=False) for site in sure] or [
            site for site in calls if callees.match(site, site.statement.target) != SURE
        ]

    def _using(self, *names: str) -> set[int]:
        """The user's code objects that have any of these names."""
        return {obj for obj in self._loaded.codes_using(*names) if self._package_of_code(obj) in self._of_user}

    @cached_property
    def _methods(self) -> set[int]:
        """The code of the objects on the way to the holder."""
        classes = {self._snapshot.class_of(hop.obj) for hop in self._situation.above if self._package(hop)}
        return set().union(*map(self._loaded.methods_of, classes))

    @cached_property
    def _of_user(self) -> set[str]:
        return {_top(self._modules.names.get(obj, "__main__")) for obj in self._modules.of_user}

    def _package_of_code(self, obj: int) -> str | None:
        return self._loaded.packages_by_code.get(obj)

    def _package(self, hop: Hop) -> str | None:
        return package_of(self._loaded.heap.paths, hop.obj)


def called_as(code: Code) -> str:
    """A class's __init__ is called by the class's name."""
    return code.qualname.removesuffix(".__init__").rpartition(".")[2]


def _top(dotted: str) -> str:
    return dotted.partition(".")[0]
