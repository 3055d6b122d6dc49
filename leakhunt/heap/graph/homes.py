"""Finds the way to an object through the module that defines it. The shortest way may be through one that imported it.

Only the display goes this way. Shapes and fingerprints keep to the tree of paths.
"""

from typing import NamedTuple

import numpy as np

from leakhunt.heap.graph.following import follow
from leakhunt.heap.graph.packages import dotted_name, package_of
from leakhunt.heap.graph.paths import Paths
from leakhunt.heap.graph.spelling import wrapped_by
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array

# The hops to a global are its module, that module's namespace, and the global.
TO_A_GLOBAL = 3
# Further down than this, a path is going along a chain.
DEPTH_LIMIT = 64
# What these have under a name, such as sys.stdout or builtins._, another module has lent them.
BORROWERS = ("sys", "builtins")


class _Global(NamedTuple):
    module: str
    edges: list[int]  # from the root


def way_through(paths: Paths, holder: int, obj: int) -> tuple[Array, Array]:
    """The objects on the way from the root to `obj`, and the edges that lead to them.

    It starts at the last object that a module defines, of those on its path down to `holder`.
    """
    chain = paths.ancestry(obj).astype(np.int64)
    edges = paths.parent_edge[chain].astype(np.int64)
    above = chain[: min(int((chain == holder).argmax()) + 1, DEPTH_LIMIT)] if len(chain) else chain
    homes = _Homes(paths, above)
    for depth in reversed(range(TO_A_GLOBAL - 1, len(above))):
        if way := homes.of(int(chain[depth]), edges[: depth + 1].tolist()):
            return np.r_[paths.snapshot.edge_target[way], chain[depth + 1 :]], np.r_[way, edges[depth + 1 :]]
    return chain, edges


class _Homes:
    def __init__(self, paths: Paths, objects: Array) -> None:
        self._paths, self._snapshot = paths, paths.snapshot
        self._incoming = paths.snapshot.edges_to(objects)

    def of(self, obj: int, way: list[int]) -> list[int] | None:
        """The edges to it through its own module, if the heap shows which that is. `way` has those of its path."""
        snapshot = self._snapshot
        edges = self._incoming[snapshot.edge_target[self._incoming] == obj]
        edges = np.setdiff1d(edges[snapshot.kinds(edges) == Kind.VALUE], self._paths.passing)
        # A global of the user's is the shortest way there is, so a longer path has left it aside for a reason.
        candidates = [each for each in self._globals(edges) if len(way) == TO_A_GLOBAL or not self._is_users(each)]
        definer = self._definer(obj)
        if own := next((each for each in candidates if each.module == definer), None):
            return own.edges
        if obj in snapshot.class_names or snapshot.code(obj):
            return None
        if len(way) == TO_A_GLOBAL:
            # `from module import name` keeps the name, which is the key that follows each of these edges.
            is_global = any(each.edges[-1] == way[-1] for each in candidates)
            keys = snapshot.edge_target[1:]
            return next(
                (each.edges for each in candidates if is_global and keys[each.edges[-1]] == keys[way[-1]]), None
            )
        package = package_of(self._paths, obj)
        for each in candidates + self._class_attributes(edges):
            is_its_own = package in (None, each.module.partition(".")[0]) and each.module not in BORROWERS
            if is_its_own and snapshot.label(each.edges[-1]).name:
                return each.edges
        return None

    def _is_users(self, candidate: _Global) -> bool:
        return int(self._snapshot.edge_target[candidate.edges[0]]) in self._paths.modules.of_user

    def _definer(self, obj: int) -> str | None:
        """The module of a function or a class, and for any other object that of its class."""
        snapshot = self._snapshot
        if namespace := snapshot.referent(wrapped_by(snapshot, obj) or obj, Kind.ATTRIBUTE, "__globals__"):
            return self._paths.modules.names.get(int(self._paths.parent[namespace]))
        return dotted_name(self._paths, obj).rpartition(".")[0] or None

    def _globals(self, edges: Array) -> list[_Global]:
        """Those of the edges that are a module's globals. A module that others import from comes before them.

        An import moves its module to the end of sys.modules when it finishes, and the script never finishes.
        """
        paths, names = self._paths, self._paths.modules.names
        namespaces = self._snapshot.holder_of(edges)
        modules = paths.parent[namespaces]
        is_global = np.isin(modules, list(names)) & (paths.parent[modules] == ROOT)
        is_global[is_global] = follow(self._snapshot, modules[is_global], Kind.NAMESPACE) == namespaces[is_global]
        found = [
            _Global(names[module], [*paths.parent_edge[[module, namespace]].tolist(), edge])
            for module, namespace, edge in np.stack([modules, namespaces, edges], axis=1)[is_global].tolist()
        ]
        return sorted(found, key=lambda each: (each.module == "__main__", each.edges[0]))

    def _class_attributes(self, edges: Array) -> list[_Global]:
        """Those of the edges that are attributes of a class, each by way of the class's own module."""
        paths, snapshot = self._paths, self._snapshot
        namespaces = snapshot.holder_of(edges)
        is_of_class = np.isin(paths.parent[namespaces], list(snapshot.class_names))
        found = []
        for namespace, edge in np.stack([namespaces, edges], axis=1)[is_of_class][:1].tolist():
            cls = int(paths.parent[namespace])
            to_class = self._globals(snapshot.edges_to(np.array([cls])))
            rest = [int(paths.parent_edge[namespace]), edge]
            found += [_Global(name, way + rest) for name, way in to_class if name == self._definer(cls)]
        return found
