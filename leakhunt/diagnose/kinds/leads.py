"""Picks the objects that say what a leak is. Most of its bytes are in dicts and strings, which say nothing."""

from collections import Counter

import numpy as np

from leakhunt.diagnose.finding import Lead
from leakhunt.heap.graph import kernels
from leakhunt.heap.graph.analysis import Heap
from leakhunt.heap.graph.following import follow
from leakhunt.heap.graph.spelling import qualified_name
from leakhunt.heap.labels import Kind
from leakhunt.heap.snapshot import ROOT, Array, Snapshot

# A report shows three names, and the last is left for where the bytes are.
LEAD_LIMIT = 2
# Objects that keep less than this share of the leak's bytes are a detail of it.
TELLING_SHARE = 0.1
# Where none keeps that much, those that are this share of its objects still say more than dicts and strings do.
NUMEROUS_SHARE = 0.01
# Naming takes a look at each code object, and code that is compiled at run time has a new one each time.
NAMES_TRIED = 2000
# Any program has these by the thousand.
COMMONPLACE = {
    *("object", "str", "bytes", "bytearray", "int", "float", "complex", "bool", "NoneType"),
    *("tuple", "list", "dict", "set", "frozenset", "cell", "code", "module", "builtin_function_or_method"),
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
    snapshot = heap.snapshot
    # Classes that are made at run time are each a type of its own, and types of one name count as one.
    names, by_name = np.unique(snapshot.type_names, return_inverse=True)
    objects, parent = _tree_of(heap, members)
    order, types = np.arange(len(objects), dtype=np.uint32), by_name.astype(np.uint32)[snapshot.type[objects]]
    kept = kernels.add_to_ancestors(order, parent, snapshot.size[objects])
    least, fewest = TELLING_SHARE * kept[0], max(NUMEROUS_SHARE * len(members), 2)
    counts, sums = kernels.count_and_sum(types, kept, len(names))
    weights: Counter[Lead] = Counter()
    for number in np.flatnonzero((sums > least) | (counts >= fewest)).tolist():
        if names[number] in COMMONPLACE or not (is_chosen := (types == number) & snapshot.is_object[objects]).any():
            continue
        # What a view's base or a chain's next link keeps has been counted for the one above it.
        is_topmost = kernels.inherit(order, parent, is_chosen)[parent[is_chosen]] == 0
        for name, count, weight in _named(snapshot, objects[is_chosen], kept[is_chosen] * is_topmost):
            weights[Lead(name, count, str(names[number]))] = weight
    heaviest = [lead for lead, weight in weights.most_common() if weight >= least and lead.objects > 1]
    # In a dead cycle, or in gc.garbage, no object is under another, and so none keeps much.
    numerous = [lead for lead, _ in weights.most_common() if lead.objects >= fewest]
    return heaviest[:LEAD_LIMIT] or numerous[:1]


def _tree_of(heap: Heap, members: Array) -> tuple[Array, Array]:
    """The root and the members, each after its parent, and the position of each one's parent among them."""
    paths, position = heap.paths, np.zeros(len(heap.snapshot), np.uint32)
    position[members] = position[ROOT] = 1
    objects = paths.order[position[paths.order] > 0]
    position[objects] = np.arange(len(objects), dtype=np.uint32)
    return objects, position[paths.parent[objects]]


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
    is_code = snapshot.are_of_types(objects, "code")
    return np.where(is_code, objects, np.where(codes != ROOT, codes, objects[firsts][which]))


def _name(snapshot: Snapshot, word: str, source: int) -> str | None:
    if source == ROOT:
        return None
    code = snapshot.code(int(source))
    name = qualified_name(code) if code else snapshot.class_names.get(int(source)) or snapshot.type_name(source)
    return f"{word} {name}"
