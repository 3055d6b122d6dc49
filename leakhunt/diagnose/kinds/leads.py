"""Picks the objects that say what a leak is. Most of its bytes are in dicts and strings, which say nothing."""

from collections import Counter

import numpy as np

from leakhunt.diagnose.finding import Lead
from leakhunt.heap.code import Code
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.following import follow
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Snapshot

# A report shows three names, and the last is left for where the bytes are.
LEAD_LIMIT = 2
# Objects that keep less than this share of the leak's bytes are a detail of it.
TELLING_SHARE = 0.1
# Naming takes a look at each code object, and code that is compiled at run time has a new one each time.
NAMES_TRIED = 2000
# Any program has these by the thousand.
COMMONPLACE = {
    *("object", "str", "bytes", "bytearray", "int", "float", "complex", "bool", "NoneType"),
    *("tuple", "list", "dict", "set", "frozenset", "cell", "code", "builtin_function_or_method"),
    *("collections.deque", "collections.OrderedDict", "collections.defaultdict", "functools._lru_list_elem"),
    *("weakref", "weakref.ReferenceType", "weakref.finalize", "_thread.lock", "managedbuffer"),
    *("hamt", "hamt_bitmap_node", "hamt_array_node"),
}
TO_CODE = (Kind.CODE, None)
# The types whose objects go by what they run or watch: the words for them, and the references that lead to that.
NAMED_AFTER: dict[str, tuple[str, list[tuple[Kind, str | None]]]] = {
    "function": ("function", [TO_CODE]),
    "generator": ("generator", [TO_CODE]),
    "coroutine": ("coroutine", [TO_CODE]),
    "async_generator": ("async generator", [TO_CODE]),
    "frame": ("frame of", [TO_CODE]),
    "method": ("method", [(Kind.ATTRIBUTE, "__func__"), TO_CODE]),
    "functools.partial": ("partial of", [(Kind.ATTRIBUTE, "func"), TO_CODE]),
    "weakref.finalize._Info": ("finalize of", [(Kind.ATTRIBUTE, "weakref"), (Kind.WEAK, None)]),
}


def leads_among(heap: Heap, members: Array) -> list[Lead]:
    """Those that keep the most come first, so a task comes before its coroutine, and that before its locals."""
    snapshot, paths = heap.snapshot, heap.paths
    is_telling = np.array([name not in COMMONPLACE for name in snapshot.type_names])
    telling = members[is_telling[snapshot.type[members]] & snapshot.is_object[members]]
    if not len(telling):
        return []
    sizes = np.zeros(len(snapshot), np.int64)
    sizes[members] = snapshot.size[members]
    least = TELLING_SHARE * sizes.sum()
    kept = kernels.add_to_ancestors(paths.order, paths.parent, sizes)
    counts: Counter[tuple[str, str]] = Counter()
    weights: Counter[tuple[str, str]] = Counter()
    for number in np.flatnonzero(np.bincount(snapshot.type[telling], kept[telling]) >= least / LEAD_LIMIT).tolist():
        objects = telling[snapshot.type[telling] == number]
        for name, count, weight in _named(snapshot, objects, kept[objects]) if len(objects) else ():
            counts[name, snapshot.type_names[number]] += count
            weights[name, snapshot.type_names[number]] += weight
    heaviest = [key for key, weight in weights.most_common(LEAD_LIMIT) if weight >= least]
    return [Lead(name, counts[name, type_name], type_name) for name, type_name in heaviest]


def _named(snapshot: Snapshot, objects: Array, weights: Array) -> list[tuple[str, int, int]]:
    """Names, counts and weights for objects of one type. They go by that type if they have no name in common."""
    type_name = snapshot.type_name(objects[0])
    whole = [(type_name, len(objects), int(weights.sum()))]
    if int(objects[0]) in snapshot.class_names:
        word, sources = "class", objects
    elif type_name in NAMED_AFTER:
        word, sources = NAMED_AFTER[type_name][0], _namesakes(snapshot, objects, NAMED_AFTER[type_name][1])
    else:
        return whole
    distinct, which = np.unique(sources, return_inverse=True)
    if len(distinct) > NAMES_TRIED and word != "class":
        return whole
    names, which_name = np.unique([_name(snapshot, word, each) or type_name for each in distinct], return_inverse=True)
    counts, sums = np.bincount(which_name[which]), np.bincount(which_name[which], weights)
    if sums.max() < TELLING_SHARE * sums.sum():
        return whole
    return list(zip(names.tolist(), counts.tolist(), map(int, sums), strict=True))


def _namesakes(snapshot: Snapshot, objects: Array, way: list[tuple[Kind, str | None]]) -> Array:
    """What each object is named after: a code object, a class, or one instance that stands for all of its type."""
    for kind, name in way:
        objects = follow(snapshot, objects, kind, name)
    codes = follow(snapshot, objects, Kind.CODE)
    _, firsts, which = np.unique(snapshot.type[objects], return_index=True, return_inverse=True)
    is_code = snapshot.of_types("code")[objects]
    return np.where(is_code, objects, np.where(codes != ROOT, codes, objects[firsts][which]))


def _name(snapshot: Snapshot, word: str, source: int) -> str | None:
    if source == ROOT:
        return None
    code = snapshot.code(int(source))
    return f"{word} {called(code) if code else snapshot.class_names.get(int(source)) or snapshot.type_name(source)}"


def called(code: Code) -> str:
    """A method has its class. An inner function has what it is inside only if it has no name of its own."""
    parts = code.qualname.split(".<locals>.")
    return ".".join(parts[-2:]) if code.name.startswith("<") else parts[-1]
