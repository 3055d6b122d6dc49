"""What an expression refers to in one call of a function, as far as the heap shows."""

from dataclasses import dataclass

import numpy as np

from leakhunt.diagnose.blame.bytecode import Constant, Expression
from leakhunt.diagnose.blame.loaded_code import SAMPLE_SIZE, LoadedCode
from leakhunt.diagnose.blame.referent import ALIAS_DEPTH, VARIABLES, with_lookups_as_items
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import NO_TEXT, ROOT, Snapshot


@dataclass(frozen=True)
class Scope:
    loaded: LoadedCode
    code_object: int
    function: int  # a function or a frame with that code, which has the values of its variables
    receiver: int = ROOT  # the `self` of a method

    def objects(self, expression: Expression) -> list[int]:
        """A subscript's key is not known, so it stands for all the items but those with names of their own."""
        snapshot, expression = self.loaded.snapshot, unaliased(self.loaded, self.code_object, expression)
        found = [self._variable(expression)]
        for hop in expression.hops:
            if hop == "[]":
                edges = snapshot.edges_of(np.array(found, int))
                edges = edges[snapshot.labels["text"][snapshot.edge_label[edges]] == NO_TEXT]
                found = snapshot.edge_target[edges[np.isin(snapshot.kinds(edges), (Kind.ITEM, Kind.VALUE))]].tolist()
            else:
                found = [attribute(snapshot, obj, hop[1:]) for obj in found[:SAMPLE_SIZE] if obj and hop != "()"]
        return [obj for obj in found if obj]

    def count(self, limit: Expression | Constant | int) -> int | None:
        snapshot = self.loaded.snapshot
        if isinstance(limit, int):
            return limit
        if isinstance(limit, Constant):
            constants = attribute(snapshot, self.code_object, "co_consts")
            # A tuple reports its items last first.
            found = list(snapshot.referents(constants, Kind.ITEM))[::-1][limit.index :]
        else:
            found = [] if "[]" in unaliased(self.loaded, self.code_object, limit).hops else self.objects(limit)
        return snapshot.count(found[0]) if found else None

    def _variable(self, expression: Expression) -> int:
        snapshot, name = self.loaded.snapshot, expression.name
        if not (code := snapshot.code(self.code_object)) or expression.scope == "unknown":
            return ROOT
        if expression.scope == "global":
            namespaces = self.loaded.globals_by_file.get(code.filename, set())
            values = {snapshot.referent(namespace, Kind.VALUE, name) for namespace in namespaces}
            return (values.pop() or ROOT) if len(values) == 1 else ROOT
        if self.receiver and code.variables[:1] == (name,):
            return self.receiver
        value = next((obj for kind in VARIABLES for obj in snapshot.referents(self.function, kind, name)), ROOT)
        return (snapshot.referent(value, Kind.CONTENTS) or ROOT) if snapshot.type_name(value) == "cell" else value


def unaliased(loaded: LoadedCode, code_object: int, expression: Expression) -> Expression:
    """After `rows = self.rows`, and no other assignment to it, `rows` is `self.rows`."""
    assignments = [site.statement for site in loaded.sites_in(code_object) if site.statement.action == "assign"]
    for _ in range(ALIAS_DEPTH):
        variable = Expression("local", expression.name)
        values = [each.values[0] for each in assignments if each.target == variable]
        if expression.scope != "local" or len(values) != 1:
            break
        hops = with_lookups_as_items(values[0].hops)
        if values[0].scope == "unknown" or "()" in hops:
            break
        expression = Expression(values[0].scope, values[0].name, hops + expression.hops)
    return expression


def attribute(snapshot: Snapshot, obj: int, name: str) -> int:
    """An object's own attribute, or else its class's. The root if it has neither."""
    is_class = obj in snapshot.class_names
    for owner in snapshot.bases(obj) if is_class else [obj, *snapshot.bases(snapshot.class_of(obj))]:
        namespace = snapshot.referent(owner, Kind.NAMESPACE)
        found = snapshot.referent(owner, Kind.ATTRIBUTE, name)
        if found := found or (namespace and snapshot.referent(namespace, Kind.VALUE, name)):
            # A property `rows` stands for the attribute `_rows` by convention.
            return attribute(snapshot, obj, f"_{name}") if snapshot.type_name(found) == "property" else found
    return ROOT
