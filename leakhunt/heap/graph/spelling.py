"""Writes a path as one line that reads like Python."""

import re
from typing import NamedTuple

import numpy as np

from leakhunt.heap import roots
from leakhunt.heap.code import Code
from leakhunt.heap.graph.paths import GARBAGE, UNOWNED, Paths
from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.snapshot import Array, Place, Snapshot

LONGEST_PERIOD = 8
FOLD_FROM = 3
HOP_LIMIT, ENDING = 24, 6
LRU_CACHE = "functools._lru_cache_wrapper"
FRAMES_OF_GENERATORS = ("gi_frame", "cr_frame", "ag_frame")
FIXED_HOPS = {Kind.CLASS: ".__class__", Kind.CODE: ".__code__"}
ALL_GARBAGE = "<garbage>"


class Style(NamedTuple):
    keys: bool  # shows the keys that --values recorded
    counts: bool  # shows the lengths of chains
    names: bool  # shows a function's or a class's name where its variable has none. Fingerprints are made without.


def spell_path(paths: Paths, obj: int, *, keys: bool = False, counts: bool = True) -> str:
    """The path to an object. Without `counts` it is the same in every run and every release of leakhunt."""
    return _spell_path(paths, obj, Style(keys, counts, names=counts))


def spell_former_path(paths: Paths, obj: int) -> str:
    """As release 0.1.0 showed it, which is what an ignore rule may have."""
    return _spell_path(paths, obj, Style(keys=False, counts=True, names=False))


def _spell_path(paths: Paths, obj: int, style: Style) -> str:
    if not len(chain := paths.ancestry(obj)):
        return "<root>"
    return _spell(paths.snapshot, int(chain[0]), paths.parent_edge[chain], style)


def spell_edge(paths: Paths, edge: int) -> str:
    """The path that ends with this edge, which need not be the best way to its target."""
    chain = paths.ancestry(int(paths.snapshot.holder_of(np.array(edge))))
    start = chain[0] if len(chain) else paths.snapshot.edge_target[edge]
    return spell_way(paths.snapshot, int(start), np.concatenate([paths.parent_edge[chain], [edge]]))


def spell_way(snapshot: Snapshot, start: int, edges: Array) -> str:
    """The path that takes these edges from the root, the first of which leads to `start`."""
    return _spell(snapshot, start, edges, Style(keys=False, counts=True, names=True))


def _spell(snapshot: Snapshot, start: int, edges: Array, style: Style) -> str:
    path = spell_start(snapshot, start, int(edges[0])) + _spell_hops(snapshot, start, edges[1:], style)
    return path.removeprefix(f"{roots.STATIC_DATA} -> ")


def wrapped_by(snapshot: Snapshot, wrapper: int) -> int | None:
    """The function or class behind an lru_cache, or behind any wrapper that was made with functools.wraps."""
    attributes = snapshot.referent(wrapper, Kind.NAMESPACE)
    return snapshot.referent(attributes, Kind.VALUE, "__wrapped__") if attributes else None


def own_name(snapshot: Snapshot, obj: int | None) -> str | None:
    """The name that a function or a class was defined with."""
    if obj in snapshot.class_names:
        return short_name(snapshot.class_names[obj])
    code = snapshot.code(obj) if obj and snapshot.type_name(obj) == "function" else None
    return code.name if code else None


def qualified_name(code: Code) -> str:
    """A method has its class. An inner function has what it is inside only if it has no name of its own."""
    parts = code.qualname.split(".<locals>.")
    return ".".join(parts[-2:]) if code.name.startswith("<") else parts[-1]


def short_name(type_name: str) -> str:
    return type_name.rpartition(".")[2]


def spell_start(snapshot: Snapshot, obj: int, edge: int) -> str:
    if edge not in (UNOWNED, GARBAGE):
        return snapshot.label(edge).name or "?"
    owner = "no known owner" if edge == UNOWNED else "garbage"
    return snapshot.class_names.get(obj) or f"<{snapshot.type_name(obj)}, {owner}>"


def spell_hops(snapshot: Snapshot, start: int, edges: Array, keys: bool = False, counts: bool = True) -> str:
    """What follows `start` on a path that takes these edges."""
    return _spell_hops(snapshot, start, edges, Style(keys, counts, names=counts))


def spell_hop(
    snapshot: Snapshot, edge: int, previous: Kind, *, keys: bool, names: bool = True, holder: int | None = None
) -> str:
    """What one edge adds to a path whose last edge is of the kind `previous`. Giving its holder saves a search."""
    holder = int(snapshot.holder_of(np.array(edge))) if holder is None else holder
    return (_hop_with_names if names else _hop)(snapshot, holder, edge, previous, keys)


def _spell_hops(snapshot: Snapshot, start: int, edges: Array, style: Style) -> str:
    targets, kinds = snapshot.edge_target[edges], snapshot.kinds(edges)
    holders, previous = np.concatenate([[start], targets[:-1]]), np.concatenate([[Kind.ROOT], kinds[:-1]])
    # A chain may be millions long, but has only a few different hops. Each is spelled once.
    situations = np.arange(len(edges))
    if len(edges) > HOP_LIMIT:
        situations = (snapshot.edge_label[edges].astype(np.int64) * len(snapshot.types) + snapshot.type[holders]) * len(
            Kind
        ) + previous
        situations = situations * len(snapshot.types) + snapshot.type[targets]
    _, firsts, which = np.unique(situations, return_index=True, return_inverse=True)
    spell = _hop_with_names if style.names else _hop
    spelled = [spell(snapshot, int(holders[at]), int(edges[at]), Kind(previous[at]), style.keys) for at in firsts]
    numbers = {text: number for number, text in enumerate(dict.fromkeys(["", *spelled]))}
    hops = np.array([numbers[text] for text in spelled], np.int32)[which]
    ending = ".__dict__" if len(kinds) and kinds[-1] == Kind.NAMESPACE else ""
    return (_fold(hops[hops != 0], list(numbers), style) + ending).replace("  ", " ").rstrip()


def _hop_with_names(snapshot: Snapshot, holder: int, edge: int, previous: Kind, keys: bool) -> str:
    """A variable's name is withheld where no loaded code uses it, but a function or a class has a name of its own."""
    hop, target = _hop(snapshot, holder, edge, previous, keys), int(snapshot.edge_target[edge])
    is_cache = snapshot.type_name(target) == LRU_CACHE
    if not (is_cache or hop == ".*"):
        return hop
    if not (name := own_name(snapshot, wrapped_by(snapshot, target) if is_cache else target)):
        return hop
    if hop == ".*":
        edges = snapshot.edges_of(np.array([holder]))
        aliases = (snapshot.label(each).name for each in edges[snapshot.edge_target[edges] == target][:HOP_LIMIT])
        hop = f".{next(filter(None, aliases), '*')}"
    if name in re.findall(r"\w+", hop):
        return hop
    if hop == ".*":
        what = "lru_cache of" if is_cache else "class" if target in snapshot.class_names else "function"
        return f".<{what} {name}>"
    return f"{hop.removesuffix(f' -> {short_name(LRU_CACHE)}')} -> lru_cache of {name}" if is_cache else hop


def _hop(snapshot: Snapshot, holder: int, edge: int, previous: Kind, keys: bool) -> str:
    kind, flags, name = snapshot.label(edge)
    target, variable = int(snapshot.edge_target[edge]), name if kind == Kind.STATIC else None
    if snapshot.place[target] == Place.NATIVE:
        # Where one native block points to another there is nothing to name.
        return (
            ""
            if snapshot.place[holder] == Place.NATIVE
            else f"{_holder_unless_named(snapshot, holder, previous, variable)} -> native memory"
        )
    match kind:
        case Kind.VALUE if previous == Kind.NAMESPACE:
            key = _key(snapshot, edge) if keys and not name else None
            return f".__dict__[{key}]" if key else f".{name or '*'}"
        case Kind.VALUE:
            return f"[{name!r}]" if name else f"[{(keys and _key(snapshot, edge)) or '*'}]"
        case Kind.ITEM | Kind.INTERNED:
            return "[*]"
        case Kind.KEY:
            return ".keys()[*]"
        case Kind.ATTRIBUTE if name in FRAMES_OF_GENERATORS:
            return ""
        case Kind.ATTRIBUTE:
            return f".{name or '*'}"
        case Kind.CLASS | Kind.CODE:
            return FIXED_HOPS[kind]
        case Kind.LOCAL:
            return f" -> {_function_name(snapshot, holder)}() -> local {name!r}"
        case Kind.CELL:
            return f" -> closure of {_function_name(snapshot, holder)} -> cell {name!r}"
        case Kind.DEFAULT:
            return f" -> default of argument {name!r}"
        case Kind.CONTENTS:
            return "" if previous in (Kind.CELL, Kind.LOCAL) else ".cell_contents"
        case Kind.NAMESPACE | Kind.FRAME:
            return ""
        case Kind.ROOT:
            return f" -> {name}"
    if previous == Kind.FRAME:
        return f" -> {snapshot.type_name(target)} in use by {_function_name(snapshot, holder)}()"
    probably = "probably " if flags & Flag.POSSIBLE else ""
    return f"{_holder_unless_named(snapshot, holder, previous, variable)} -> {probably}{_class_name(snapshot, target)}"


def _holder_unless_named(snapshot: Snapshot, holder: int, previous: Kind, variable: str | None) -> str:
    """A hop that has no name says what is at both ends of it, unless the hop before has said the first."""
    if variable:
        return f" -> {variable}"
    return (
        "" if previous in (Kind.OPAQUE, Kind.ROOT, Kind.STATIC, Kind.FRAME) else f" -> {_class_name(snapshot, holder)}"
    )


def _key(snapshot: Snapshot, edge: int) -> str | None:
    has_key = edge + 1 < len(snapshot.edge_target)
    return snapshot.value(int(snapshot.edge_target[edge + 1])) if has_key else None


def _class_name(snapshot: Snapshot, obj: int) -> str:
    return short_name(snapshot.type_name(obj))


def _function_name(snapshot: Snapshot, holder: int) -> str:
    code = snapshot.code(holder)
    return code.name if code else "?"


def _fold(hops: Array, texts: list[str], style: Style) -> str:
    """Writes `.previous` three or more times over as `.previous x 3`, and shortens what is still long."""
    # For each period, where a hop differs from the one that many before.
    breaks = {
        period: np.concatenate([np.flatnonzero(hops[period:] != hops[:-period]) + period, [len(hops)]])
        for period in range(1, LONGEST_PERIOD + 1)
    }
    units: list[str] = []
    at = 0
    while at < len(hops):
        if len(units) == HOP_LIMIT and (left_out := len(hops) - at - ENDING) > 0:
            units.append(f" ... {left_out:,} more hops ... " if style.counts else " ... ")
            at += left_out
        runs = [
            (period, (ends[min(int(ends.searchsorted(at + period)), len(ends) - 1)] - at) // period)
            for period, ends in breaks.items()
        ]
        repeated = [(period, int(repeats)) for period, repeats in runs if repeats >= FOLD_FROM]
        period, repeats = max([(1, 1), *repeated], key=lambda run: run[0] * run[1])
        unit = "".join(texts[hop] for hop in hops[at : at + period])
        if style.names and unit == "[*]" and repeats == FOLD_FROM:
            unit *= repeats  # a dict of lists of tuples is no chain
        elif repeats > 1:
            unit = (unit if period == 1 else f" ({unit.strip()})") + (f" x {repeats:,} " if style.counts else " x N ")
        units.append(unit)
        at += period * repeats
    return "".join(units)
