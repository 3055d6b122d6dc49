"""Infers a container's limit from code that compares its length with an int, and acts on the answer."""

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from leakhunt.diagnose.blame.bytecode import Expression, LengthCheck, Statement, length_checks
from leakhunt.diagnose.blame.inference import added_to
from leakhunt.diagnose.blame.loaded_code import LoadedCode, Site
from leakhunt.diagnose.blame.ranking import CONSTRUCTORS, matching
from leakhunt.diagnose.blame.referent import Referent
from leakhunt.diagnose.blame.removal import removed_from
from leakhunt.diagnose.limits.scope import Scope, unaliased
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT

SUPER = Expression("global", "super", ("()",))
# How many objects up a container's path may be its keeper. An instance, its __dict__ and a dict of lists are three.
NEAR = 6


class Bound(NamedTuple):
    container: int
    limit: int
    weight: int = 0  # the sum that is limited, where that is not the number of entries
    code_object: int = ROOT  # with the line, where it is inferred from
    line: int = 0


class Inference:
    def __init__(self, loaded: LoadedCode) -> None:
        self._loaded, self._snapshot = loaded, loaded.snapshot
        self._measuring = loaded.codes_using("len")
        self._checks_in = cache(self._find_checks)
        self._methods_of = cache(loaded.methods_of)

    def bounds(self, referent: Referent) -> list[Bound]:
        containers = set(referent.objects.tolist())
        evicting: list[Bound] = []
        refusing: list[Bound] = []
        for code_object in self._codes_to_read(referent):
            for check in self._checks_in(code_object):
                for scope in self._scopes(referent, code_object, check):
                    checked = containers.intersection(scope.objects(check.container))
                    if not (checked and (limit := scope.count(check.limit))):
                        continue
                    found = [Bound(container, limit, 0, code_object, check.line) for container in checked]
                    if any(self._removes(scope, each, checked) for each in check.when_full):
                        evicting += found
                    elif any(_adds_to(scope, each, checked) for each in check.with_room):
                        refusing += found
        return evicting + (refusing if refusing and not self._has_other_ways_in(referent, evicting + refusing) else [])

    def _codes_to_read(self, referent: Referent) -> list[int]:
        """Libraries have hundreds of functions with a `data` or an `items`. Only those of its keepers are read."""
        loaded, snapshot = self._loaded, self._snapshot
        keepers = loaded.heap.paths.ancestry(int(referent.objects[0]))[-NEAR:].tolist()
        files = {file for file, namespaces in loaded.globals_by_file.items() if not namespaces.isdisjoint(keepers)}
        files |= {code.filename for code in map(snapshot.code, keepers) if code}
        methods = (self._methods_on(obj) for obj in keepers)
        of_keepers = loaded.codes_in(files).union(*methods)
        naming = referent.codes | referent.owners("[]").codes | self._methods_on(keepers[-1])
        return [
            obj
            for obj in sorted(naming & self._measuring)
            if obj in of_keepers or ((code := snapshot.code(obj)) and loaded.is_users(code))
        ]

    def _find_checks(self, code_object: int) -> list[LengthCheck]:
        """Those that are made again and again, by code that does not move the limit itself."""
        loaded, code = self._loaded, self._snapshot.code(code_object)
        if not code or code.name in CONSTRUCTORS or not (checks := length_checks(code, self._snapshot.release[:2])):
            return []
        sites = {site.statement.line: site for site in loaded.sites_in(code_object)}
        return [
            check
            for check in checks
            if check.line in sites and loaded.may_run_often(sites[check.line]) and not self._moves(code_object, check)
        ]

    def _moves(self, code_object: int, check: LengthCheck) -> bool:
        """As a high water mark is moved, or a threshold that doubles after each sweep."""
        if not isinstance(check.limit, Expression):
            return False
        limit = unaliased(self._loaded, code_object, check.limit)
        return any(each.action in ("assign", "augment") and each.target == limit for each in check.when_full)

    def _scopes(self, referent: Referent, code_object: int, check: LengthCheck) -> Iterator[Scope]:
        """The calls in which the check may be about the referent."""
        loaded, snapshot = self._loaded, self._snapshot
        container = unaliased(loaded, code_object, check.container)
        start = referent
        for hop in reversed(container.hops):
            start = start.owners(hop)
        if not len(start.objects):
            return
        code = snapshot.code(code_object)
        if code and code.argument_count and (container.scope, container.name) == ("local", code.variables[0]):
            for obj in start.objects.tolist():
                if code_object in self._methods_on(obj):
                    yield Scope(loaded, code_object, code_object, obj)
        if container.scope == "global":
            yield Scope(loaded, code_object, code_object)
        for function in start.functions_with(container.name):
            if snapshot.referent(function, Kind.CODE) == code_object:
                yield Scope(loaded, code_object, function)

    def _methods_on(self, obj: int) -> set[int]:
        """The code of what can be called on an instance or a class."""
        return self._methods_of(obj if obj in self._snapshot.class_names else self._snapshot.class_of(obj))

    def _removes(self, scope: Scope, statement: Statement, containers: set[int]) -> bool:
        """By itself, or by calling a function such as `self.flush()` that does."""
        if _takes_from(scope, statement, containers):
            return True
        for function in scope.objects(statement.target) if statement.action == "call" else ():
            if code_object := self._snapshot.referent(function, Kind.CODE):
                receivers = scope.objects(statement.target.receiver) if statement.target.hops else []
                inner = Scope(self._loaded, code_object, function, next(iter(receivers), ROOT))
                return any(
                    _takes_from(inner, site.statement, containers) for site in self._loaded.sites_in(code_object)
                )
        return False

    def _has_other_ways_in(self, referent: Referent, bounds: list[Bound]) -> bool:
        """A function that turns items away keeps no limit if another lets them in."""
        checking = {bound.code_object for bound in bounds}

        def is_unchecked(site: Site) -> bool:
            return site.code_object not in checking and site.code.name not in CONSTRUCTORS

        return any(map(self._loaded.may_run_often, filter(is_unchecked, matching(self._loaded, referent, added_to))))


def _takes_from(scope: Scope, statement: Statement, containers: set[int]) -> bool:
    """Replacing it counts, as in `self.rows = []`, but not giving it another name, as in `rows = self.rows`."""
    target = statement.target
    is_replaced = statement.action == "assign" and unaliased(scope.loaded, scope.code_object, target) == target
    if statement.action == "set item":
        # A slice, as in `rows[:] = rows[-10:]`, is a key with no name. Only a list takes one.
        is_list = "list" in scope.loaded.snapshot.base_names(min(containers))
        return is_list and statement.values[1].scope == "unknown" and _is_about(scope, target, containers)
    return _is_about(scope, target if is_replaced else removed_from(statement), containers)


def _adds_to(scope: Scope, statement: Statement, containers: set[int]) -> bool:
    is_inherited = statement.target == SUPER.then(".__setitem__")
    return _is_about(scope, SUPER if is_inherited else added_to(statement), containers)


def _is_about(scope: Scope, expression: Expression | None, containers: set[int]) -> bool:
    if expression == SUPER:
        return scope.receiver in containers
    return expression is not None and not containers.isdisjoint(scope.objects(expression))
