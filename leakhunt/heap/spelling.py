"""Writes a path as one line that reads like Python."""

from collections.abc import Sequence

import numpy as np

from leakhunt.heap.labels import Flag, Kind
from leakhunt.heap.paths import GARBAGE, UNOWNED, Paths
from leakhunt.heap.snapshot import Place, Snapshot

LONGEST_PERIOD = 8
FOLD_FROM = 3
HOP_LIMIT = 40


def spell_path(paths: Paths, obj: int, *, keys: bool = False, counts: bool = True) -> str:
    """The path to an object. `keys` shows the keys that --values recorded, and `counts` the lengths of chains."""
    chain = paths.ancestry(obj)
    edges = paths.parent_edge[chain].tolist()
    if not chain:
        return "<root>"
    path = _start(paths.snapshot, chain[0], edges[0]) + spell_hops(paths.snapshot, chain[0], edges[1:], keys, counts)
    return path.removeprefix("static data -> ")


def spell_edge(paths: Paths, edge: int) -> str:
    """The path that ends with this edge, which need not be the best way to its target."""
    chain = paths.ancestry(int(paths.snapshot.holder_of(np.array(edge))))
    edges = [*paths.parent_edge[chain].tolist(), edge]
    start = chain[0] if chain else int(paths.snapshot.edge_target[edge])
    return _start(paths.snapshot, start, edges[0]) + spell_hops(paths.snapshot, start, edges[1:])


def short_name(type_name: str) -> str:
    return type_name.rpartition(".")[2]


def _start(snapshot: Snapshot, obj: int, edge: int) -> str:
    if edge not in (UNOWNED, GARBAGE):
        return snapshot.label(edge).name or "?"
    owner = "no known owner" if edge == UNOWNED else "garbage"
    return snapshot.class_names.get(obj) or f"<{snapshot.type_name(obj)}, {owner}>"


def spell_hops(snapshot: Snapshot, start: int, edges: Sequence[int], keys: bool = False, counts: bool = True) -> str:
    """What follows `start` on a path that takes these edges."""
    hops = []
    holder, previous = start, Kind.ROOT
    # A chain may be millions long, but has only a few different hops.
    spelled: dict[tuple[int, int, int, Kind], tuple[str, Kind]] = {}
    labels, targets, types = snapshot.edge_label.data, snapshot.edge_target.data, snapshot.type.data
    for edge in edges:
        situation = (labels[edge], types[holder], types[targets[edge]], previous)
        if situation not in spelled or len(edges) <= HOP_LIMIT:
            spelled[situation] = _hop(snapshot, holder, edge, previous, keys), snapshot.label(edge).kind
        (hop, previous), holder = spelled[situation], targets[edge]
        if hop:
            hops.append(hop)
    if previous == Kind.NAMESPACE:
        hops.append(".__dict__")
    folded = _fold(hops, counts)
    if len(folded) > HOP_LIMIT:
        left_out = f" ... {len(folded) - HOP_LIMIT:,} more hops ... " if counts else " ... "
        folded[HOP_LIMIT // 2 : -HOP_LIMIT // 2] = [left_out]
    return "".join(folded).replace("  ", " ").rstrip()


def _hop(snapshot: Snapshot, holder: int, edge: int, previous: Kind, keys: bool) -> str:
    kind, flags, name = snapshot.label(edge)
    target = int(snapshot.edge_target[edge])
    if snapshot.place[target] == Place.NATIVE:
        # Where one native block points to another there is nothing to name.
        return (
            ""
            if snapshot.place[holder] == Place.NATIVE
            else f"{_holder_unless_named(snapshot, holder, previous, name)} -> native memory"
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
        case Kind.ATTRIBUTE if name in ("gi_frame", "cr_frame", "ag_frame"):
            return ""
        case Kind.ATTRIBUTE:
            return f".{name or '*'}"
        case Kind.CLASS:
            return ".__class__"
        case Kind.CODE:
            return ".__code__"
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
    return f"{_holder_unless_named(snapshot, holder, previous, name)} -> {probably}{_class_name(snapshot, target)}"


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


def _fold(hops: list[str], counts: bool) -> list[str]:
    """Writes `.previous` three or more times over as `.previous x 3`."""
    folded = []
    at = 0
    while at < len(hops):
        period, repeats = max(
            ((period, _repeats(hops, at, period)) for period in range(1, LONGEST_PERIOD + 1)),
            key=lambda option: (option[1] >= FOLD_FROM) * option[0] * option[1],
        )
        if repeats < FOLD_FROM:
            period = repeats = 1
        unit = "".join(hops[at : at + period])
        if repeats > 1:
            unit = (unit if period == 1 else f" ({unit.strip()})") + (f" x {repeats:,} " if counts else " x N ")
        folded.append(unit)
        at += period * repeats
    return folded


def _repeats(hops: list[str], start: int, period: int) -> int:
    end = start + period
    while end < len(hops) and hops[end] == hops[end - period]:
        end += 1
    return (end - start) // period
