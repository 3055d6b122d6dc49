"""Whose code keeps a leak: the user's, who can change it, or a library's, which can only be upgraded or avoided."""

import sys
from collections.abc import Iterator

from leakhunt.diagnose.situation import Custody, Hop, Situation
from leakhunt.heap.graph.packages import dotted_name, package_of
from leakhunt.heap.graph.paths import Paths
from leakhunt.heap.graph.spelling import own_name, short_name
from leakhunt.heap.graph.tiers import INCIDENTAL_ATTRIBUTES
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import NO_TEXT

# From an entry of the standard library's to the function that was registered: a record, a partial, a method.
CALLBACK_HOPS = 3
REFERENCES_TRIED = 16


def custody_of(situation: Situation) -> Custody:
    """By the nearest owner above the holder. Where that is the standard library, its entries decide."""
    paths = situation.heap.paths
    # Whoever puts an ever larger object in a variable keeps what is in it.
    above = situation.above[: situation.above.index(situation.replaced)] if situation.replaced else situation.above
    owners = [hop for hop in above if package_of(paths, hop.obj)]
    if owners and _is_collection(situation, owners[-1]):
        owners.pop()
    if not owners or package_of(paths, owners[-1].obj) in sys.stdlib_module_names:
        return _of_entries(situation)
    owner, name = owners[-1].obj, _variable_in(situation, owners[-1])
    is_named = not name or situation.is_users_name(name)
    if library := library_of(paths, owner):
        is_code = bool(paths.snapshot.code(owner))
        return Custody(library=library) if is_code or not name or not is_named else Custody()
    if is_named:
        return Custody(is_users=True)
    # The user's class may have inherited the attribute.
    bases = paths.snapshot.bases(paths.snapshot.class_of(owner))
    return Custody(library=next(filter(None, (library_of(paths, base) for base in bases)), None))


def is_users(paths: Paths, obj: int) -> bool:
    names = (paths.modules.names.get(module, "__main__") for module in paths.modules.of_user)
    return package_of(paths, obj) in {name.partition(".")[0] for name in names}


def library_of(paths: Paths, obj: int) -> str | None:
    """The installed package that an object is of. A namespace, such as google, is named with the package inside it."""
    package, snapshot = package_of(paths, obj), paths.snapshot
    if not package or package in sys.stdlib_module_names or is_users(paths, obj):
        return None
    has_no_file = snapshot.modules["object"][snapshot.modules["file_text"] == NO_TEXT].tolist()
    parts = dotted_name(paths, obj).split(".")
    is_namespace = package in map(paths.modules.names.get, has_no_file) and len(parts) > 2
    return ".".join(parts[:2]) if is_namespace and not parts[1].startswith("_") else package


def _variable_in(situation: Situation, owner: Hop) -> str | None:
    """The owner's attribute or variable that leads on to the holder."""
    return next((hop.name for hop in situation.above[situation.above.index(owner) + 1 :] if hop.name), None)


def _is_collection(situation: Situation, hop: Hop) -> bool:
    """A library's sorted list or cache has no say in what is put in it, so it is its own owner's."""
    snapshot = situation.heap.snapshot
    namespaces = filter(
        None, (snapshot.referent(cls, Kind.NAMESPACE) for cls in snapshot.bases(snapshot.class_of(hop.obj)))
    )
    has_items = any(snapshot.referent(each, Kind.VALUE, "__setitem__") for each in namespaces)
    return has_items and hop.obj not in snapshot.class_names and bool(library_of(situation.heap.paths, hop.obj))


def _of_entries(situation: Situation) -> Custody:
    """A library's function or class that the user's code never names was not put there by the user's code."""
    paths = situation.heap.paths
    for obj in _near_an_entry(situation):
        if is_users(paths, obj):
            return Custody()
        if library := library_of(paths, obj):
            name = own_name(paths.snapshot, obj) or short_name(paths.snapshot.type_name(obj))
            is_callback = paths.snapshot.type_name(obj) == "function"
            return Custody(library=library) if is_callback and not situation.is_users_name(name) else Custody()
    return Custody()


def _near_an_entry(situation: Situation) -> Iterator[int]:
    """One of the holder's entries and what that refers to, nearest first, and functions before other objects."""
    snapshot, level = situation.heap.snapshot, [hop.obj for hop in situation.below[:1]]
    for _ in range(CALLBACK_HOPS + 1):
        yield from sorted(level, key=lambda obj: snapshot.type_name(obj) != "function")
        edges = [edge for obj in level[:REFERENCES_TRIED] for edge in snapshot.edges(obj)[:REFERENCES_TRIED]]
        level = [
            int(snapshot.edge_target[edge])
            for edge, (kind, flags, name) in zip(edges, map(snapshot.label, edges), strict=True)
            if flags & Flag.OWNS and kind not in (Kind.CLASS, Kind.CODE, Kind.KEY) and name not in INCIDENTAL_ATTRIBUTES
        ]


def entrance(situation: Situation) -> Hop | None:
    """The first of a library's objects on the way to the holder, which is the one that the user is likely to know."""
    paths = situation.heap.paths
    return next((hop for hop in situation.above if hop.type != "module" and library_of(paths, hop.obj)), None)


def call_it_differently(library: str) -> str:
    """No heap shows whether the library or its caller is at fault, and the caller is the quicker to look at."""
    return (
        f"Call {library} differently: make its objects once and reuse them, and close, clear or remove what you add."
        f" If it adds these by itself, upgrade {library}."
    )
